"""The record of one request: its answer, its steps and its guards."""

from collections.abc import Callable
from dataclasses import astuple, dataclass, fields
from typing import TYPE_CHECKING, Any

from agentnb.engine.events import (
    Event,
    ModelFailed,
    ModelFinished,
    Notice,
    RequestSent,
    Summarised,
    ToolFinished,
)
from agentnb.engine.guards import LoopGuards, Meter
from agentnb.engine.messages import Json, Message, Status
from agentnb.engine.model import Reply, Request, Usage
from agentnb.engine.table import table

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


@dataclass
class TraceRow:
    step: int
    kind: str
    name: str
    arguments: Json | None
    result: str
    status: Status
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    seconds: float = 0.0
    replayed: bool = False


class Run:
    """What came of one request. `stopped` is None, or says why there is no answer."""

    def __init__(self, meter: Meter | None = None) -> None:
        self.text = ""
        self.value: Any = None
        self.stopped: str | None = None
        self.proposal = ""
        self.needed_of_failed: dict[str, str] = {}
        """For code that failed, the first lines, if later code rests on them."""
        self.notices: list[str] = []
        self.steps: list[TraceRow] = []
        self.replies: list[Reply] = []
        self.summaries: list[Reply] = []
        self.transcript: list[Message] = []
        self.sent: Request | Json | None = None
        self.recalled: list[Any] = []
        """The memories that the model was given."""
        self.learned: Any = None
        """The memory that was captured from the answer, if any."""
        self.tape_difference: str | None = None
        """What differed, when the tape held this prompt but the model had to be asked."""
        self.on_undo: list[Callable[[], object]] = []
        self.replayed_needs: Json | None = None
        self.meter = meter or Meter(LoopGuards())

    def record(self, event: Event) -> None:
        number = len(self.steps) + 1
        match event:
            case RequestSent():
                self.sent = event.body
            case ModelFinished(reply):
                self.replies.append(reply)
                usage, usable = reply.usage, event.is_answer or bool(reply.calls)
                text = reply.text or reply.rejection or ", ".join([f"calls {call.name}" for call in reply.calls])
                row = TraceRow(number, "model", event.step_name or reply.model, None, text, "ok" if usable else "error")
                row.input_tokens, row.output_tokens = usage.input_tokens, usage.output_tokens
                row.cached_tokens, row.seconds, row.replayed = usage.cached_tokens, reply.seconds, bool(reply.recorded)
                self.steps.append(row)
            case ToolFinished(call, result):
                row = TraceRow(number, "tool", call.name, call.arguments, result.text, result.status)
                row.seconds, row.replayed = event.seconds, event.replayed
                self.steps.append(row)
            case ModelFailed(error):
                status: Status = "error" if isinstance(error, Exception) else "interrupted"
                name = event.step_name or self.model or "model"
                self.steps.append(TraceRow(number, "model", name, None, str(error), status, seconds=event.seconds))
            case Summarised(reply):
                self.summaries.append(reply)
            case Notice(text):
                self.notices.append(text)

    @property
    def model(self) -> str:
        return ", ".join(dict.fromkeys(reply.model for reply in self.replies))

    @property
    def code(self) -> str:
        """The Python that ran without an error or, after --propose, that was proposed."""
        if self.proposal:
            return self.proposal
        ran = [(row.status, (row.arguments or {}).get("code")) for row in self.steps if row.name == "python"]
        parts = [code if status == "ok" else self.needed_of_failed.get(str(code)) for status, code in ran]
        return "\n\n".join(filter(None, parts))

    @property
    def messages(self) -> list[Json]:
        """This run's messages, in OpenAI's format."""
        return [message.to_openai() for message in self.transcript]

    @property
    def usage(self) -> Usage:
        return Usage.total([reply.usage for reply in self.replies + self.summaries])

    @property
    def trace(self) -> "pd.DataFrame":
        """A row per model call or tool call."""
        counts = dict.fromkeys(["input_tokens", "output_tokens", "cached_tokens"], "Int64")
        columns = [column.name for column in fields(TraceRow)]
        return table(map(astuple, self.steps), columns, step="int64", seconds="float64", replayed="bool", **counts)

    @property
    def guards(self) -> "pd.DataFrame":
        """A row per guard."""
        return table(self.meter.rows(), ["guard", "used", "limit", "tripped"])

    def plot(self) -> "Figure":
        """Draw time and tokens by step."""
        from agentnb.engine.plot import plot_steps

        return plot_steps(self.steps)

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        outcome = f"stopped={self.stopped!r}" if self.stopped else f"text={self.text[:200]!r}"
        return f"Run({outcome}, steps={len(self.steps)})"
