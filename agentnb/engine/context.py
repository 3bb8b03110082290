"""Fits a conversation into a model's window: old results shrink first, then old turns become a summary."""

import json
from collections.abc import Sequence
from dataclasses import replace

from agentnb.engine.errors import ContextOverflow
from agentnb.engine.events import Event, Listener, Notice, Retrying, Summarised
from agentnb.engine.messages import Message, ToolCall, clip, estimate_tokens
from agentnb.engine.model import Model, Reply, Request
from agentnb.engine.session import Compaction, Session, Turn

MAX_RESULT_TOKENS = 8000
_BRIEF_TOKENS = 40
_OVERFLOW_TRIES, _LEAST_WINDOW = 5, 1024
_HEADINGS = {"variable": "Variables:", "stored": "From memory:"}
_SUMMARISE = (
    "You keep notes on a conversation, so that it can go on without its older part. Write the updated notes: "
    "the user's aims and wishes, names, figures, decisions and open questions. Be brief, and add nothing."
)


class Context:
    """Builds the requests of one turn. Each extends the one before it until room has to be made."""

    def __init__(self, session: Session, turn: Turn, emit: Listener) -> None:
        self.session, self.turn, self.emit = session, turn, emit
        self._caution = 1.0
        self._clipped: set[str] = set()
        self.uncounted = 0
        """Tokens spent on summaries, which the loop has yet to count."""

    def ask(self, model: Model, request: Request) -> Reply:
        guess = None
        for _ in range(_OVERFLOW_TRIES):
            fitted = self._fit(model, request, model.window or guess)
            try:
                reply = model.ask(fitted, self.emit)
            except ContextOverflow as error:
                overflow, size = error, _overhead(request) + _size(fitted.messages)
                if error.window and error.window != model.window:
                    model.window = error.window
                elif model.window:
                    # The estimate was too low for this text, so trust it less.
                    self._caution = max(self._caution * 1.2, model.window / max(size, _LEAST_WINDOW))
                else:
                    guess = max(size * 3 // 4, _LEAST_WINDOW)
            else:
                if guess and guess > _LEAST_WINDOW:
                    model.window = model.window or guess
                return reply
        raise overflow

    def _fit(self, model: Model, request: Request, whole_window: int | None) -> Request:
        if whole_window is None:
            return replace(request, messages=self._messages(MAX_RESULT_TOKENS))
        window = int(whole_window / self._caution)
        cap, overhead = min(window // 8, MAX_RESULT_TOKENS), _overhead(request)
        room, least = (
            window - overhead - min(request.max_tokens or window, window // 4),
            min(request.max_tokens or 128, 128),
        )
        messages = self._messages(cap)
        # No summary is paid for if the prompt could not fit even alone.
        if _size(messages) > room and overhead + self.turn.messages[0].tokens + least <= window:
            messages = self._make_room(model, room, cap)
            while _size(messages) > room and cap > _BRIEF_TOKENS:
                messages = self._messages(cap := cap // 2)
        free = window - overhead - _size(messages)
        if free < least:
            raise ContextOverflow(
                f"The prompt needs about {window - free:,} tokens, and the model's window holds {window:,}. "
                "Shorten it, attach less, or use a model with a larger window."
            )
        return replace(request, messages=messages, max_tokens=request.max_tokens and min(request.max_tokens, free))

    def _make_room(self, model: Model, room: int, cap: int) -> list[Message]:
        """Free about half the room at once, so that the server's cache is lost seldom."""
        state, messages = self.session.compaction, self._messages(cap)
        newest = max((index for index, message in enumerate(messages) if message.calls), default=0)
        newest = max(newest, len(messages) - len(self.turn.messages))
        old = [message for message in messages[:newest] if message.role == "tool"]
        steps = [message for message in messages[:newest] if message.calls or message.role == "tool"]
        if len(old) > state.shrunk and any(message.tokens > 2 * _BRIEF_TOKENS for message in steps):
            self.session.compact(state := replace(state, shrunk=len(old)))
            self.emit(Notice("Older tool results were shortened to fit the model's window."))
            messages = self._messages(cap)
        end, size = state.turns, _size(messages)
        position = self.session.position(self.turn.id)
        if size <= room * 3 // 4 or end == position:
            return messages
        gone: list[Message] = []
        while end < position and size > room // 2:
            count = len(self.session.turns[end].closed())
            part = messages[len(gone) : len(gone) + count]
            gone, size, end = gone + part, size - _size(part), end + 1
        shrunk = max(0, state.shrunk - sum(message.role == "tool" for message in gone))
        self.session.compact(Compaction(self._summarise(model, gone, room), end, shrunk))
        self.emit(Notice(f"The first {end} turns were summarised to fit the model's window. All are still stored."))
        return self._messages(cap)

    def _summarise(self, model: Model, messages: list[Message], room: int) -> str:
        """The first message already carries the earlier summary. A long backlog is folded in piece by piece."""
        pieces, size = [""], 0
        for message in messages:
            calls = "".join(f" [called {call.name} {call.arguments}]" for call in message.calls)
            line = _within(f"{message.role}: {message.text}{calls}\n", room // 3)
            if size > room // 2:
                pieces, size = [*pieces, ""], 0
            pieces[-1] += line
            size += estimate_tokens(line)
        summary = ""
        for piece in pieces:
            prompt = Message("user", f"Notes so far:\n{summary}\n\n{piece}" if summary else piece)
            reply = model.ask(Request(_SUMMARISE, [prompt], max_tokens=min(room // 6, 1000)), self._quietly)
            self.uncounted += reply.usage.input_tokens + reply.usage.output_tokens
            self.emit(Summarised(reply))
            summary = _within(reply.text.strip() or summary or "(They were left out.)", room // 5)
        return summary

    def _quietly(self, event: Event) -> None:
        if isinstance(event, Retrying):
            self.emit(event)

    def _messages(self, cap: int) -> list[Message]:
        state, position = self.session.compaction, self.session.position(self.turn.id)
        earlier = [message for turn in self.session.turns[state.turns : position] for message in turn.closed()]
        messages, told, results = earlier + self.turn.messages, dict[str, str](), 0
        for index, message in enumerate(messages):
            if message.role == "tool":
                results += 1
                limit = _BRIEF_TOKENS if results <= state.shrunk else cap
                if message.tokens > limit + _BRIEF_TOKENS:
                    images = () if results <= state.shrunk else message.images
                    messages[index] = replace(message, text=_within(message.text, limit), images=images)
                    if index >= len(earlier) and limit == cap and messages[index].text != message.text:
                        self._say_clipped(message)
            elif message.calls and results < state.shrunk and message.tokens > 4 * _BRIEF_TOKENS:
                messages[index] = replace(message, calls=tuple(map(_brief, message.calls)))
            elif message.facts:
                messages[index] = _with_news(message, told)
        if state.summary:
            text = f"Notes on the earlier conversation:\n{state.summary}\n\n{messages[0].text}"
            messages[0] = replace(messages[0], text=text)
        return messages

    def _say_clipped(self, message: Message) -> None:
        if message.call_id not in self._clipped:
            self._clipped.add(message.call_id)
            self.emit(Notice(f"The model saw only the start and the end of a long result from {message.name}."))


def _with_news(message: Message, told: dict[str, str]) -> Message:
    """Put before a prompt the variables and memories that the model has not yet been told of, and after it its form."""
    sections = []
    for kind, heading in _HEADINGS.items():
        if lines := [
            fact.text for fact in message.facts if fact.kind == kind and fact.text and told.get(fact.id) != fact.text
        ]:
            sections.append("\n".join([heading, *lines]))
    told.update((fact.id, fact.text) for fact in message.facts)
    return replace(message, text="\n\n".join([*sections, message.text]) + form_of(message))


def form_of(message: Message) -> str:
    return "".join(f"\n\n{fact.text}" for fact in message.facts if fact.kind == "form")


def with_variables(message: Message, lines: list[str]) -> Message:
    """A fitted prompt, with these lines in place of the variables that it was to tell of."""
    heading, known = _HEADINGS["variable"], {fact.text for fact in message.facts}
    first, _, rest = message.text.partition("\n\n")
    prompt = rest if first.startswith(heading) and known.issuperset(first.split("\n")[1:]) else message.text
    return replace(message, text="\n".join([heading, *lines, "", prompt]) if lines else prompt)


def _brief(call: ToolCall) -> ToolCall:
    """An old call with its long texts, such as a file that it wrote, cut short."""
    short = {name: _within(value, _BRIEF_TOKENS) for name, value in call.arguments.items() if isinstance(value, str)}
    return replace(call, arguments=call.arguments | short)


def _within(text: str, tokens: int) -> str:
    estimate = estimate_tokens(text)
    return text if estimate <= tokens else clip(text, len(text) * tokens // estimate)


def _size(messages: Sequence[Message]) -> int:
    return sum([message.tokens for message in messages])


def _overhead(request: Request) -> int:
    tools = json.dumps([[tool.name, tool.description, tool.parameters] for tool in request.tools])
    return estimate_tokens(request.system + tools) + (150 if request.tools else 10)
