"""Shows a run in its cell: steps folded, the answer as it streams, and a footer."""

import json
import time
from typing import Any

from agentnb.engine import events
from agentnb.engine.messages import ToolCall, clip
from agentnb.engine.model import Reply
from agentnb.engine.run import Run
from agentnb.engine.secrets import redact
from agentnb.engine.tool import ToolResult, as_text
from agentnb.notebook.markup import QUIET, block, code_block, escape, folded, markdown, plain
from agentnb.notebook.outputs import Outputs, TerminalOutputs

_UPDATE_SECONDS = 0.1
_SHOWN_SHARE = 0.96


class View:
    def __init__(self, outputs: Outputs) -> None:
        self.outputs = outputs
        self._is_terminal = isinstance(outputs, TerminalOutputs)
        self.is_proposing = False
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._size = self._size_shown = 0
        self._shown_at, self._step, self._printed = 0.0, "", ""
        self._unshown: Reply | None = None
        self._running: ToolCall | None = None

    def __call__(self, event: events.Event) -> None:
        match event:
            case events.ModelStarted(step):
                self._text, self._reasoning, self._size, self._size_shown, self._step = [], [], 0, 0, step
                self.outputs.open_slot()
            case events.RequestSent(dict()) if not self._size:
                self.outputs.live(block(escape(f"{self._step or 'Thinking'}..."), QUIET))
            case events.TextDelta(text) | events.ReasoningDelta(text):
                self._stream(text, isinstance(event, events.ReasoningDelta))
            case events.TextWasReasoning():
                self._text, self._reasoning = [], self._reasoning + self._text
            case events.Retrying(cause, seconds):
                self.outputs.progress(f"Trying again in {seconds:.0f} s. {cause}")
            case events.ModelFinished(reply, step, is_answer):
                self._model_finished(reply, step, is_answer)
            case events.ToolStarted() | events.ToolFinished() if self.is_proposing:
                pass
            case events.ToolStarted(call) if call.name == "python" and "code" in call.arguments:
                code = call.arguments["code"]
                self._show_step(f"python: {_gist(code)}", code_block(code), code)
                self._running = call
            case events.ToolStarted(call):
                self.outputs.progress(f"Running {call.name}...")
            case events.ToolFinished(call, result):
                self._tool_finished(call, result)

    def _stream(self, text: str, is_reasoning: bool) -> None:
        (self._reasoning if is_reasoning else self._text).append(text)
        self._size += len(text)
        if self._is_terminal and not is_reasoning and not self._step:
            print(plain(text), end="", flush=True)
            self._printed += text
        # Each update resends everything, so updates thin out as the text grows, and the total stays linear.
        elif time.monotonic() - self._shown_at >= _UPDATE_SECONDS and self._size_shown < self._size * _SHOWN_SHARE:
            thought, answer = "".join(self._reasoning), "".join(self._text)
            live = (thought and folded("Reasoning", code_block(thought[-1500:]), is_open=not answer)) + markdown(answer)
            self.outputs.live(
                block(folded(self._step, live, is_open=True) if self._step else live), plain(answer[-200:])
            )
            self._shown_at, self._size_shown = time.monotonic(), self._size

    def _model_finished(self, reply: Reply, step: str, is_answer: bool) -> None:
        self.outputs.live("")
        self._unshown = reply
        if self._printed:
            print()
            self._unshown, self._printed = Reply(), self._printed if is_answer else ""
        if is_answer and step:
            self._show_step(step, markdown(reply.text), reply.text)
        elif not is_answer and not reply.calls:
            self._show_step("a reply that could not be used", code_block(clip(reply.text or reply.rejection, 2000)), "")

    def _tool_finished(self, call: ToolCall, result: ToolResult) -> None:
        ending = "" if result.status == "ok" else f" ({result.status})"
        if call is not self._running:
            given = (
                call.arguments.get("code") if call.name == "python" else json.dumps(call.arguments, ensure_ascii=False)
            )
            # What a built-in read from the store grows between runs. It stays in the trace, out of the saved output.
            told = "" if result.key in ("read", "scheduled", "deleted", "cancelled") else clip(result.text, 4000)
            summary = f"{call.name}{ending}" + (f": {_gist(str(given))}" if call.arguments else "")
            self._show_step(
                summary,
                code_block(str(given)) * bool(call.arguments) + code_block(told),
                f"{given}\n{told}" if call.arguments else told,
            )
            for media_type, data in filter(None, (image.inline() for image in result.images)):
                self.outputs.show({media_type: data, "text/plain": "<image>"}, {media_type: {"height": 160}})
        elif ending:
            cause = (result.key or result.text).strip().splitlines()[-1]
            self._show_step(f"{result.status}: {_gist(cause)}", code_block(cause), "")
        self.outputs.open_slot()

    def _show_step(self, summary: str, content: str, text: str) -> None:
        reply, self._unshown = self._unshown or Reply(), None
        before = _reasoning(reply) + (markdown(reply.text) if reply.calls else "")
        said = f"{reply.text}\n" if reply.calls and reply.text else ""
        listing = "".join(f"\n    {line}" for line in text.splitlines())
        self.show(
            folded(summary, before + content), f"{said}[{summary.partition(':')[0] if text else summary}]{listing}"
        )

    def show(self, html: str, text: str) -> None:
        self.outputs.show({"text/html": redact(block(html)), "text/plain": redact(plain(text))})

    def show_answer(self, run: Run, *, is_typed: bool) -> None:
        thought = _reasoning(self._unshown or Reply())
        if is_typed and (frame := _as_frame(run.value)) is not None:
            self.show(thought + frame._repr_html_(), repr(frame))
        elif is_typed:
            self.show(thought + code_block(as_text(run.value)), as_text(run.value))
        elif run.text.strip() and not self._printed:
            self.show(f'{thought}<div style="margin-top:0.5em">{markdown(run.text)}</div>', run.text)

    def show_code(self, code: str, note: str) -> None:
        self.show(f'<div style="{QUIET}">{escape(note)}</div>{code_block(code)}', f"{note}\n{code}")

    def show_footer(self, run: Run, remarks: list[str]) -> None:
        """All that differs between a run and its replay stands in one marked element."""
        usage, turns = run.usage, len(run.replies)
        parts = [run.model, f"{turns} turn{'s' * (turns != 1)}", f"{usage.input_tokens + usage.output_tokens:,} tokens"]
        line = " \u00b7 ".join(filter(None, [*parts, f"${usage.cost:.4f}" if usage.cost else "", *remarks]))
        dates = [reply.recorded for reply in run.replies if reply.recorded]
        replay = dates and f"{'replayed' if len(dates) == turns else 'partly replayed'} from {min(dates)}"
        asked = run.tape_difference and f"asked anew, since the tape differs in {run.tape_difference}"
        varies = "".join(f" \u00b7 {note}" for note in [replay, asked, *dict.fromkeys(run.notices)] if note)
        html = f'<div style="{QUIET}">{escape(line)}<span class="agentnb-replay">{escape(varies)}</span></div>'
        text = line + (varies and f" [tape:{varies[2:]}]")
        if run.recalled:
            listed = "\n".join(f"{entry.id}  {clip(entry.text, 300)}" for entry in run.recalled)
            html = folded(f"recalled from memory: {len(run.recalled)}", code_block(listed)) + html
            text = f"[recalled]\n{listed}\n{text}"
        if run.learned:
            note = f"Remembered: {run.learned.content} (To take that back: %memory forget {run.learned.id})"
            html, text = f'<div style="{QUIET}">{escape(note)}</div>{html}', f"{note}\n{text}"
        self.show(html, text)

    def show_stopped(self, run: Run) -> None:
        """The text that had arrived, and the trace so far."""
        self.outputs.live("")
        if self._printed:
            print()
        elif (partial := "".join(self._text)) and run.steps and run.steps[-1].result != partial:
            self.show(markdown(partial), partial)
        if run.replies:
            trace: Any = run.trace[["step", "kind", "name", "result", "status"]]
            self.show(trace._repr_html_(), repr(trace))


def _reasoning(reply: Reply) -> str:
    return reply.reasoning and folded("Reasoning", code_block(reply.reasoning))


def _gist(text: str) -> str:
    """The first line that says something."""
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    first = next((line for line in lines if not line.startswith(("import ", "from ", "#"))), "".join(lines[:1]))
    return first[:90] + ("..." if len(first) > 90 or len(lines) > 1 else "")


def _as_frame(value: Any) -> Any:
    items = value if isinstance(value, list) else []
    if not items or not all(isinstance(item, dict) or hasattr(item, "model_dump") for item in items):
        return None
    from agentnb.engine.frame import Table

    return Table([item if isinstance(item, dict) else item.model_dump(mode="json") for item in value])
