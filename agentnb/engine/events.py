"""What the loop reports. Display, trace, callbacks, storage and telemetry all read these."""

from collections.abc import Callable
from dataclasses import dataclass

from agentnb.engine.messages import Json, ToolCall
from agentnb.engine.model import Reply, Request
from agentnb.engine.tool import ToolResult


@dataclass
class ModelStarted:
    step_name: str = ""


@dataclass
class RequestSent:
    """The request as the provider got it and, from an HTTP provider, again as the body that was posted."""

    body: Request | Json


@dataclass
class TextDelta:
    text: str


@dataclass
class ReasoningDelta:
    text: str


@dataclass
class TextWasReasoning:
    """A lone closing tag has shown that the text so far was reasoning."""


@dataclass
class Retrying:
    cause: str
    seconds: float
    rate_limited: bool


@dataclass
class ModelFinished:
    reply: Reply
    step_name: str = ""
    is_answer: bool = False


@dataclass
class ModelFailed:
    error: BaseException
    seconds: float
    step_name: str = ""


@dataclass
class Summarised:
    """A model call that made room in the window. It is billed, but it is no step of the run."""

    reply: Reply


@dataclass
class ToolStarted:
    call: ToolCall


@dataclass
class ToolFinished:
    call: ToolCall
    result: ToolResult
    seconds: float = 0.0
    replayed: bool = False


@dataclass
class Notice:
    """Something that the user should know, such as what was left out of a request."""

    text: str


Event = (
    ModelStarted
    | RequestSent
    | TextDelta
    | ReasoningDelta
    | TextWasReasoning
    | Retrying
    | ModelFinished
    | ModelFailed
    | Summarised
    | ToolStarted
    | ToolFinished
    | Notice
)
Listener = Callable[[Event], None]
