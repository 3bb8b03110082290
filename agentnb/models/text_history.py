"""Rewrites a conversation that has tool calls as one of plain, alternating user and assistant messages."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Protocol

from agentnb.engine.messages import Message, ToolCall
from agentnb.engine.model import Reply, Request
from agentnb.models.reply_text import LiveText


class Complete(Protocol):
    def __call__(
        self, request: Request, /, *, hold_calls: bool, fence: str | None = None, silent: bool = False
    ) -> tuple[Reply, LiveText]: ...


def calls_as_text(calls: Sequence[ToolCall]) -> str:
    listed = [{"name": call.name, "arguments": call.arguments} for call in calls]
    return f"<tool_call>{json.dumps(listed, ensure_ascii=False)}</tool_call>"


def result_as_text(message: Message) -> str:
    return f"Result of {message.name}:\n{message.text}"


def as_plain(
    request: Request,
    instructions: str = "",
    write_calls: Callable[[Sequence[ToolCall]], str] = calls_as_text,
    write_result: Callable[[Message], str] = result_as_text,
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
