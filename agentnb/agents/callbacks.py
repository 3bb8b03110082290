"""Turns the loop's events into an Agent's callbacks."""

from collections.abc import Callable, Mapping
from typing import Any

from agentnb.engine import scope
from agentnb.engine.errors import SetupError
from agentnb.engine.events import Event, Listener, TextDelta, ToolFinished, ToolStarted

NAMES = ("on_token", "on_tool_start", "on_tool_end", "on_final_message", "on_tool_approval")
Callbacks = Mapping[str, Callable[..., Any] | None]


def checked(callbacks: Callbacks) -> Callbacks:
    for name in callbacks.keys() - set(NAMES):
        raise SetupError(f"There is no callback {name!r}. The callbacks are: {', '.join(NAMES)}.")
    return callbacks


def print_token(text: str) -> None:
    print(text, end="", flush=True)


def listener(callbacks: Callbacks, session_id: str, stream: bool) -> Listener:
    on_token = (callbacks.get("on_token") or print_token) if stream else None

    def listen(event: Event) -> None:
        match event:
            case TextDelta(text) if on_token:
                scope.call_back(on_token, text)
            case ToolStarted(call) if on_start := callbacks.get("on_tool_start"):
                scope.call_back(on_start, session_id, call.name, call.arguments)
            case ToolFinished(call, result) if result.status != "interrupted" and (
                on_end := callbacks.get("on_tool_end")
            ):
                scope.call_back(on_end, session_id, call.name, result.text)

    return listen
