"""Rewrites a conversation that has tool calls as one of plain, alternating user and assistant messages."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Protocol

from agentnb.engine.messages import Message, ToolCall
from agentnb.engine.model import Reply, Request
from agentnb.models.reply_text import LiveText
from agentnb.models.signatures import source_of

BLOCK = re.compile(
    r"^[ \t]*```(?:python|py|python3)[ \t]*\n(.*?)(?:(^[ \t]*```)|\Z)", re.DOTALL | re.MULTILINE | re.IGNORECASE
)
"""A block of Python: its code, and its closing fence if that came."""


class Complete(Protocol):
    def __call__(
        self, request: Request, /, *, hold_calls: bool, fence: str | None = None, silent: bool = False
    ) -> tuple[Reply, LiveText]: ...


def exchanges(*texts: str) -> list[Message]:
    """A worked example. A small model follows one far better than a rule, and copies its brevity."""
    return [Message("assistant" if at % 2 else "user", text) for at, text in enumerate(texts)]


def as_output(message: Message) -> str:
    return f"Output:\n{message.text}"


def as_plain(
    request: Request,
    instructions: str = "",
    write_calls: Callable[[Sequence[ToolCall]], str] = source_of,
    write_result: Callable[[Message], str] = as_output,
) -> Request:
    messages: list[Message] = []
    for message in request.messages:
        if message.role == "tool":
            message = Message("user", write_result(message), message.images)
        elif message.calls:
            message = Message("assistant", f"{message.text}\n{write_calls(message.calls)}".strip())
        if messages and messages[-1].role == message.role:
            last = messages.pop()
            message = Message(message.role, f"{last.text}\n\n{message.text}", last.images + message.images)
        messages.append(message)
    return replace(request, system=f"{request.system}\n\n{instructions}".strip(), messages=messages, tools=())
