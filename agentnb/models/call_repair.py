"""Makes a reply's tool calls safe to store: legal names, decoded arguments, and no twins from a replayed stream."""

import json
import re
from collections.abc import Mapping
from typing import Any

from agentnb.engine.messages import ToolCall, clip
from agentnb.engine.secrets import redact_all
from agentnb.engine.tool import ToolDef

MAX_DEPTH = 64
_CUT_OFF = "Not run: your reply reached its length limit before this call was complete. Make the call shorter."


def repair_calls(calls: list[ToolCall], tools: Mapping[str, ToolDef], cut_off: bool) -> list[ToolCall]:
    repaired: list[ToolCall] = []
    for call in calls:
        arguments, problem = _arguments(call.arguments)
        # A call that stops before its first argument would otherwise pass for one that needs none.
        if cut_off and call is calls[-1] and (problem or not arguments):
            problem = f"{_CUT_OFF} You wrote: {clip(str(call.arguments), 200)}"
        whole = ToolCall(_name(call.name, tools), redact_all(arguments), call.id, call.problem or problem)
        if not (whole.id and whole in repaired):
            repaired.append(whole)
    return repaired


def _name(name: str, tools: Mapping[str, ToolDef]) -> str:
    if name in tools:
        return name
    name = re.split(r"<\||\[ARGS\]", name)[0].strip().removeprefix("functions.")
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64] or "unnamed"


def _arguments(raw: Any) -> tuple[dict[str, Any], str | None]:
    """Arguments that cannot be read are stored as {}, since bad JSON in the history fails every later request."""
    value = raw
    try:
        for _ in range(2):
            if isinstance(value, str):
                value = json.loads(value, strict=False, parse_constant=str) if value.strip() else None
    except (ValueError, RecursionError) as error:
        return {}, f"Not run: the arguments are not valid JSON ({error}). You wrote: {clip(raw, 300)}"
    if _too_deep(value, MAX_DEPTH):
        return {}, f"Not run: the arguments are nested more than {MAX_DEPTH} deep."
    if value is None or isinstance(value, dict):
        return value or {}, None
    return {}, f"Not run: the arguments must be a JSON object. You wrote: {clip(str(raw), 300)}"


def _too_deep(value: Any, room: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    return room == 0 or any(
        _too_deep(item, room - 1) for item in (value.values() if isinstance(value, dict) else value)
    )
