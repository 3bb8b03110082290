"""The one loop: ask the model, run the tools that it calls, and repeat until it answers or a guard trips."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from agentnb.engine import scope
from agentnb.engine.approval import Approver
from agentnb.engine.context import Context
from agentnb.engine.errors import ApprovalNeeded, GuardTripped, InvalidAnswer, ModelError, SetupError
from agentnb.engine.events import Listener, ModelFailed, ModelFinished, ModelStarted, ToolFinished, ToolStarted
from agentnb.engine.guards import Meter
from agentnb.engine.messages import Message, ToolCall, digest
from agentnb.engine.model import Model, Reply, Request
from agentnb.engine.secrets import redact
from agentnb.engine.session import Session, Turn, unanswered
from agentnb.engine.shape import Shape
from agentnb.engine.tool import ToolDef, ToolResult

_REPEATED = "\n(You made this same call before. Do not make it again: use what you have, or try another way.)"
_CORRECTIONS = {"empty": 1, "rejected": 2, "invalid": 2, "format": 1}


class Recorder(Protocol):
    """The tape, as one turn sees it."""

    def replay(self) -> Reply | None:
        """The recorded reply to the turn as it stands."""

    def hold(self, reply: Reply) -> None:
        """Note a new reply. It is recorded only once it has proved usable."""

    def keep(self) -> None: ...

    def read_world(self, call: ToolCall, run: Callable[[], ToolResult]) -> tuple[ToolResult, bool]:
        """The result of a tool that reads the outside world, and whether it came from the tape."""


@dataclass
class Loop:
    """One turn, from its prompt to its answer."""

    model: Callable[[], Model]
    """Called only when the tape has no reply, so that a replay probes and loads nothing."""
    request: Request
    session: Session
    turn: Turn
    meter: Meter
    approver: Approver
    emit: Listener
    shape: Shape | None = None
    tape: Recorder | None = None
    step_name: str = ""
    may_be_empty: bool = False

    def __post_init__(self) -> None:
        self._tools = {tool.name: tool for tool in self.request.tools}
        self._context = Context(self.session, self.turn, self.emit)
        self._corrections: list[str] = []
        self._ended = False
        self._stop = scope.current().stop
        # A schema constraint would suppress tool calls, so with tools it is applied only to the last word.
        if self.shape and not self._tools:
            self.request.schema, self.request.for_small_model = self.shape.schema, self.shape.for_small_model

    def run(self) -> tuple[str, Any]:
        """The answer's text and value. However this ends, every call has a result."""
        try:
            while True:
                self.meter.before_model()
                if answer := self._step():
                    return answer
        except BaseException as error:
            why = ["Not run: a guard stopped the run."] if isinstance(error, GuardTripped) else []
            for call in self.turn.open_calls():
                self._finish(call, ToolResult(unanswered(call, *why).text, "interrupted", key="interrupted"))
            raise

    def _step(self) -> tuple[str, Any] | None:
        reply = self._ask()
        if reply.rejection:
            rejected = ModelError(f"The server kept refusing the model's tool call: {reply.rejection}")
            self._correct("rejected", rejected, reply, f"Your tool call was refused: {reply.rejection}")
            return None
        if reply.calls:
            self._accept(reply)
            self._run_calls(self.turn.messages[-1].calls)
            if not self._ended:
                return None
            self.session.add(self.turn, Message("assistant", "That is my proposal.", key="ended"))
            return reply.text, None
        if reply.finish != "stop":
            self._accept(reply, usable=False)
            raise ModelError(_why_unfinished(reply))
        if not reply.text.strip() and not self.may_be_empty:
            empty = ModelError("The model gave an empty reply twice. Reword the request, or try another model.")
            self._correct("empty", empty, reply, "Your reply was empty. Answer now, or call a tool.")
            return None
        try:
            value = self.shape.parse(reply.text) if self.shape else None
        except InvalidAnswer as error:
            assert self.shape
            kind = "format" if self.request.may_call and self._tools else "invalid"
            self.request.may_call, self.request.schema = False, self.shape.schema
            advice = self.shape.instructions() if kind == "format" else f"{error} Answer again, with that mended."
            self._correct(kind, error, reply, advice)
            return None
        self._accept(reply, is_answer=True)
        return reply.text, value

    def _ask(self) -> Reply:
        self._stop.check()
        self.emit(ModelStarted(self.step_name))
        start = time.perf_counter()
        try:
            if self.tape and (reply := self.tape.replay()):
                return reply
            reply = self._context.ask(self.model(), self.request)
        except BaseException as error:
            self.emit(ModelFailed(error, time.perf_counter() - start, self.step_name))
            raise
        if self.tape:
            self.tape.hold(reply)
        return reply

    def _accept(self, reply: Reply, *, usable: bool = True, is_answer: bool = False) -> None:
        """Count a reply, and add it to the turn."""
        if usable and self.tape:
            self.tape.keep()
        self._count(reply)
        calls = tuple([self._with_unique_id(call) for call in reply.calls])
        text = reply.text if calls or reply.text.strip() else "(no reply)"
        self.session.add(self.turn, Message("assistant", text, calls=calls, opaque=reply.opaque))
        self.emit(ModelFinished(replace(reply, calls=list(calls)), self.step_name, is_answer))

    def _count(self, reply: Reply) -> None:
        """Each token counts once: what the last request already held is not new."""
        usage, position = reply.usage, self.session.position(self.turn.id)
        resent = self.turn.context or (self.session.turns[position - 1].context if position else 0)
        new = usage.input_tokens - resent
        if new < 0:
            new = min(usage.input_tokens, self.turn.messages[-1].tokens)
        spent, self._context.uncounted = new + usage.output_tokens + self._context.uncounted, 0
        self.meter.turns += 1
        self.meter.tokens += spent
        context = usage.input_tokens + usage.output_tokens
        self.session.count(self.turn, spent, context, len(reply.calls), reply.endpoint)

    def _with_unique_id(self, call: ToolCall) -> ToolCall:
        call_id, taken = call.id, self.session.call_ids
        while not call_id or call_id in taken:
            call_id = f"call_{digest(call_id, len(taken), call.arguments)[:12]}"
        taken.add(call_id)
        return ToolCall(call.name, call.arguments, call_id, call.problem)

    def _correct(self, kind: str, error: Exception, reply: Reply, advice: str) -> None:
        """Tell the model what was wrong with its reply, a bounded number of times."""
        self._accept(reply, usable=False)
        self._corrections.append(kind)
        if self._corrections.count(kind) > _CORRECTIONS[kind]:
            raise error
        self.session.add(self.turn, Message("user", advice, key=kind))

    def _run_calls(self, calls: Sequence[ToolCall]) -> None:
        for call, times in zip(calls, self.meter.count_calls(calls), strict=True):
            self._stop.check()
            try:
                allowed = self._admit(call)
            except ApprovalNeeded:
                self._finish(call, ToolResult("Not run: there was nobody to approve it.", "denied", key="denied"))
                raise
            if isinstance(allowed, ToolResult):
                self._finish(call, allowed, repeated=times > 1)
                continue
            tool, call, arguments = allowed
            self.emit(ToolStarted(call))
            start = time.perf_counter()
            if tool.reads_world and self.tape:
                result, replayed = self.tape.read_world(call, lambda: tool.run(arguments))  # noqa: B023
            else:
                result, replayed = tool.run(arguments), False
            self._finish(call, result, time.perf_counter() - start, replayed, times > 1)

    def _admit(self, call: ToolCall) -> ToolResult | tuple[ToolDef, ToolCall, dict[str, Any]]:
        """The call as it may run, or the result that says why it may not."""
        tool = self._tools.get(call.name)
        if tool is None:
            names = ", ".join(self._tools) or "none"
            return ToolResult(f"There is no tool named {call.name}. The tools are: {names}.", "error", key="unknown")
        if call.problem:
            return ToolResult(call.problem, "error", key="unreadable")
        try:
            arguments = tool.check(call.arguments)
        except ValueError as error:
            return ToolResult(f"Not run, because the arguments are wrong: {error}", "error", key="invalid")
        if tool.requires_confirmation:
            decision = self.approver.decide(tool, call)
            if not decision.allowed:
                text = f"The user did not allow this call, so it was not run. {decision.reason}".strip()
                return ToolResult(text, "denied", key=f"denied {decision.reason}")
            if decision.arguments is not None:
                call = replace(call, arguments=decision.arguments)
                try:
                    arguments = tool.check(call.arguments)
                except ValueError as error:
                    raise SetupError(f"The approval callback gave {call.name} wrong arguments: {error}") from None
        return tool, call, arguments

    def _finish(
        self, call: ToolCall, result: ToolResult, seconds: float = 0.0, replayed: bool = False, repeated: bool = False
    ) -> None:
        result.text = text = redact(result.text)
        key, self._ended = result.key and redact(result.key), self._ended or result.ends_run
        if repeated:
            text, key = text + _REPEATED, key or text
        message = Message("tool", text, result.images, (), call.id, call.name, result.status, result.facts, key)
        self.session.add(self.turn, message)
        self.emit(ToolFinished(call, result, seconds, replayed))


def _why_unfinished(reply: Reply) -> str:
    if reply.finish == "filtered":
        return "The provider's content filter, or the model itself, refused to answer. Reword the request."
    return (
        f"The reply was cut off after {reply.usage.output_tokens:,} tokens, before it was finished. "
        "Raise max_tokens_per_response (AGENTNB_MAX_TOKENS_PER_RESPONSE), or ask for less."
    )
