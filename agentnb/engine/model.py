"""What the engine asks of a model, and what it gets back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, Protocol

from agentnb.engine.messages import Json, Message, ToolCall
from agentnb.engine.tool import ToolDef

if TYPE_CHECKING:
    from agentnb.engine.events import Event


@dataclass(frozen=True)
class Capabilities:
    """What a model and its server can do. A window of None is learnt from the server's first overflow error."""

    tools: bool = True
    vision: bool = False
    schema: bool = False
    window: int | None = None


@dataclass
class Request:
    system: str
    messages: Sequence[Message]
    tools: Sequence[ToolDef] = ()
    may_call: bool = True
    """False when the tools stay listed, for the sake of the cache, but an answer is due."""
    schema: Json | None = None
    temperature: float = 0.0
    max_tokens: int | None = None
    stop: Sequence[str] = ()
    for_small_model: "Callable[[Request], Request] | None" = field(default=None, repr=False)


@dataclass
class Usage:
    """Input tokens include the cached ones. A cost of None is unknown."""

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cost: float | None = None

    @classmethod
    def total(cls, parts: Sequence["Usage"]) -> "Usage":
        """The cost is known only if every part's is."""
        costs = [part.cost for part in parts if part.cost is not None]
        return cls(
            sum(part.input_tokens for part in parts),
            sum(part.output_tokens for part in parts),
            sum(part.cached_tokens for part in parts),
            sum(costs) if parts and len(costs) == len(parts) else None,
        )


@dataclass
class Reply:
    text: str = ""
    calls: list[ToolCall] = field(default_factory=list)
    reasoning: str = ""
    finish: Literal["stop", "length", "filtered"] = "stop"
    usage: Usage = field(default_factory=Usage)
    opaque: Json | None = None
    rejection: str = ""
    """Why the server refused the tool call that the model wrote."""
    model: str = ""
    endpoint: str = ""
    """A hash of the remote host that served the reply, or empty for this machine."""
    saw_images: bool = False
    seconds: float = 0.0
    recorded: str | None = None
    """The date of the recording, when the reply comes from a tape."""


class Model(Protocol):
    """A model as the loop sees it: one that takes tools and returns whole, checked replies."""

    window: int | None

    def ask(self, request: Request, emit: "Callable[[Event], None]") -> Reply: ...
