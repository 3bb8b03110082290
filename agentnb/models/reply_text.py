"""Separates a reply's text from inline reasoning, and holds back what may be the start of a tool call."""

import re

from agentnb.engine.events import Listener, ReasoningDelta, RequestSent, TextDelta, TextWasReasoning
from agentnb.engine.messages import Json
from agentnb.engine.secrets import redact, unfinished_key
from agentnb.models.call_markup import MARKERS

_OPEN, _CLOSE = "<think>", "</think>"
# A closing tag that the answer quotes as code is no end of reasoning.
_LONE_CLOSE = re.compile(r"(?<![`'\"])</think>")
_HARMONY = re.compile(r"<\|channel\|>(analysis|final)<\|message\|>(.*?)(?:<\|(?:end|return)\|>|\Z)", re.DOTALL)


def split_reasoning(text: str) -> tuple[str, str]:
    """The reasoning and the answer. An opening tag counts only at the very start."""
    if text.lstrip().startswith(_OPEN):
        reasoning, _, answer = text.lstrip().removeprefix(_OPEN).partition(_CLOSE)
        return reasoning.strip(), answer.lstrip()
    if _CLOSE in text and (found := _lone_close(text)):
        return text[: found.start()].strip(), text[found.end() :].lstrip()
    if text.lstrip().startswith(("<|channel|>", "<|start|>")):
        thoughts = [body for channel, body in _HARMONY.findall(text) if channel == "analysis"]
        answer = _HARMONY.sub(lambda found: found[2] if found[1] == "final" else "", text)
        return "\n".join(thoughts), answer.replace("<|start|>assistant", "").strip()
    return "", text


def _lone_close(text: str) -> re.Match[str] | None:
    found = _LONE_CLOSE.search(text)
    before = text[: found.start()] if found else ""
    is_quoted = _OPEN in before or before.count("```") % 2 or before.lstrip().startswith(("{", "["))
    return None if is_quoted else found


class LiveText:
    """The stream that a provider writes to. What it holds back is released, if it is text, by `finish`."""

    def __init__(self, emit: Listener, *, hold_calls: bool, fence: str | None = None, silent: bool = False) -> None:
        self._emit = emit
        self._markers = (*(MARKERS if hold_calls else ("<|channel|>",)), *([fence] if fence else []))
        self._openers = ("{", "[", "```json") if hold_calls else ()
        self._state = "held" if silent else "start"
        self._waiting = ""
        self._shown: list[str] = []
        self._may_reason = True

    @property
    def has_shown(self) -> bool:
        return bool(self._shown)

    def sent(self, body: Json) -> None:
        self._emit(RequestSent(body))

    def reasoning(self, piece: str) -> None:
        if piece:
            self._emit(ReasoningDelta(redact(piece)))

    def text(self, piece: str) -> None:
        if self._state != "held":
            self._waiting += piece
            while getattr(self, f"_in_{self._state}")():
                pass

    def _in_start(self) -> bool:
        self._waiting = start = self._waiting.lstrip()
        if self._may_reason and start.startswith(_OPEN):
            self._state, self._waiting, self._may_reason = "thought", start.removeprefix(_OPEN), False
        elif start.startswith(self._openers):
            self._state = "held"
        elif any(opener.startswith(start) for opener in (_OPEN, *self._openers)):
            return False
        else:
            self._state = "answer"
        return True

    def _in_thought(self) -> bool:
        thought, closed, rest = self._waiting.partition(_CLOSE)
        if closed:
            self._state, self._waiting = "start", rest
            self.reasoning(thought)
        else:
            self.reasoning(self._release((_CLOSE,)))
        return bool(closed)

    def _in_answer(self) -> bool:
        if self._may_reason and _CLOSE in self._waiting:
            shown = "".join(self._shown)
            if close := _lone_close(shown + self._waiting):
                self._show(self._waiting[: close.start() - len(shown)])
                self._emit(TextWasReasoning())
                self._waiting = self._waiting[close.end() - len(shown) :]
                self._state, self._shown, self._may_reason = "start", [], False
                return True
        if starts := [at for marker in self._markers if (at := self._waiting.find(marker)) >= 0]:
            self._show(self._waiting[: min(starts)])
            self._state = "held"
        else:
            self._show(self._release((_CLOSE, *self._markers)))
        return False

    def _in_held(self) -> bool:
        return False

    def _release(self, markers: tuple[str, ...]) -> str:
        """Take the waiting text, less an ending that could grow into a marker or a key."""
        text = redact(self._waiting, cut_ones=False)
        keep = unfinished_key(text)
        for marker in markers:
            if (at := text.find(marker[0], -len(marker))) >= 0:
                keep = max([keep, *[len(text) - i for i in range(at, len(text)) if marker.startswith(text[i:])]])
        self._waiting = text[len(text) - keep :]
        return text[: len(text) - keep]

    def _show(self, text: str) -> None:
        if text:
            self._shown.append(text := redact(text))
            self._emit(TextDelta(text))

    def finish(self, text: str) -> None:
        """Show whatever of the final text has not been shown."""
        shown = "".join(self._shown)
        if text.startswith(shown):
            self._show(text[len(shown) :])
