"""A model that follows a script, for testing agents without a server."""

import re
import threading
from collections.abc import Callable, Iterable
from copy import deepcopy
from typing import Any

from agentnb.engine.errors import ModelUnavailable
from agentnb.engine.messages import ToolCall
from agentnb.engine.model import Capabilities, Reply, Request
from agentnb.models.provider import LLMProvider, Stream


class ScriptedModel(LLMProvider):
    """Gives its replies in order, and keeps each request in `requests`.

    A reply is a string, a ToolCall, a list of ToolCalls, a Reply, an exception to raise, or a function of the
    request that returns one of those. A single function in place of the list answers every request.
    """

    def __init__(self, replies: Iterable[Any] | Callable[[Request], Any], name: str = "scripted", **can: Any) -> None:
        self.name = name
        self.requests: list[Request] = []
        self._script = replies if callable(replies) else list(replies)
        self._capabilities = Capabilities(**can)
        self._lock = threading.Lock()

    def capabilities(self) -> Capabilities:
        return self._capabilities

    def complete(self, request: Request, stream: Stream) -> Reply:
        with self._lock:
            self.requests.append(request)
            number = len(self.requests)
        if not callable(self._script) and number > len(self._script):
            raise ModelUnavailable(f"The script has {len(self._script)} replies, and reply {number} was asked for.")
        step = self._script if callable(self._script) else self._script[number - 1]
        step = step(request) if callable(step) else step
        if isinstance(step, BaseException):
            raise step
        if isinstance(step, str):
            step = Reply(step)
        elif not isinstance(step, Reply):
            step = Reply(calls=[step] if isinstance(step, ToolCall) else list(step))
        for word in re.findall(r"\s*\S+|\s+", step.text):
            stream.text(word)
        reply: Reply = deepcopy(step)
        return reply
