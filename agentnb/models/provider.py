"""The interface that a source of replies implements."""

from abc import ABC, abstractmethod
from typing import Protocol

from agentnb.engine.messages import Json
from agentnb.engine.model import Capabilities, Reply, Request, Usage


class Stream(Protocol):
    """Where a provider reports a reply as it arrives. Using it is optional."""

    def text(self, piece: str) -> None: ...

    def reasoning(self, piece: str) -> None: ...

    def sent(self, body: Json) -> None: ...


class LLMProvider(ABC):
    """Subclass this to plug in a model. Retries, repairs, text tool calls and the tape are added around it."""

    name: str = "custom"
    host: str | None = None
    """The remote host that requests go to, or None if they stay on this machine."""

    def __init_subclass__(cls) -> None:
        # The tape tells models apart by name.
        if cls.name == "custom" or any(cls.name == base.__name__ for base in cls.__bases__):
            cls.name = cls.__name__

    @abstractmethod
    def complete(self, request: Request, stream: Stream) -> Reply:
        """Answer one request, or raise ModelError, with `temporary=True` if it is worth another try."""

    def capabilities(self) -> Capabilities:
        return Capabilities()

    def cost(self, usage: Usage) -> float | None:
        """The price in US dollars, or None if it is unknown."""
        return None
