"""Recovers tool calls that a model wrote as text, in the markup of any common family."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from agentnb.engine.messages import ToolCall
from agentnb.engine.tool import ToolDef

MARKERS = (
    "<tool_call>",
    "<function=",
    "<|python_tag|>",
    "[TOOL_CALLS]",
    "[TOOL_REQUEST]",
    "<|channel|>",
    "<|start|>",
    "<\uff5ctool\u2581call",
)
_MARKER = re.compile("|".join(map(re.escape, MARKERS)))
_NAME = r"([\w.-]+)"
_SPACE = re.compile(r"\s*")
# Each of these gives a name, and is followed by the arguments as JSON.
_NAME_THEN_JSON = re.compile(
    rf"<function={_NAME}>\s*(?=\{{)"
    rf"|\[TOOL_CALLS\]\s*{_NAME}(?:\[CALL_ID\]\w*)?(?:\[ARGS\])?"
    rf"|<\|(?:channel|start)\|>\w* ?to=(?:functions\.)?{_NAME}.{{0,80}}?<\|message\|>"
    rf"|<\uff5ctool\u2581call\u2581begin\uff5c>(?:function<\uff5ctool\u2581sep\uff5c>)?{_NAME}[^{{]{{0,40}}"
)
_QWEN = re.compile(rf"<function={_NAME}>(.*?)</function>", re.DOTALL)
_QWEN_ARGUMENT = re.compile(r"<parameter=([^>]+)>\n?(.*?)\n?</parameter>", re.DOTALL)
_GLM = re.compile(rf"<tool_call>{_NAME}\s*(<arg_key>.*?|)</tool_call>", re.DOTALL)
_GLM_ARGUMENT = re.compile(r"<arg_key>(.*?)</arg_key>\s*<arg_value>(.*?)</arg_value>", re.DOTALL)
_WHOLE_FENCE = re.compile(r"```(?:json|tool_call)?\s*\n(.*)\n\s*```", re.DOTALL)
_CLOSERS = re.compile(r"\s*(</tool_call>|</function>|\[END_TOOL_REQUEST\]|<\|\w+\|>|<\uff5c[^>]*end\uff5c>|```|;)*")
_decode: Callable[[str, int], tuple[Any, int]] = json.JSONDecoder(strict=False).raw_decode
_MAX_MARKERS = 200


def recover_calls(text: str, tools: Mapping[str, ToolDef]) -> tuple[str, list[ToolCall]]:
    """The text outside any calls, and the calls. Only the names of offered tools count."""
    bare = text.strip()
    if fenced := _WHOLE_FENCE.fullmatch(bare):
        bare = fenced[1].strip()
    if bare.startswith("{"):
        bare = f"[{bare}]"
    if bare.startswith("[") and (found := _json_calls(bare, 0)) and found[1] == len(bare):
        return ("", found[0]) if all(call.name in tools for call in found[0]) else (text, [])
    prose, calls, position = [], list[ToolCall](), 0
    for _, marker in zip(range(_MAX_MARKERS), _MARKER.finditer(text), strict=False):
        if marker.start() < position or text.count("`", position, marker.start()) % 2:
            continue
        found = _calls_at(text, marker)
        if found and any(call.name in tools for call in found[0]):
            prose.append(text[position : marker.start()])
            calls += found[0]
            position = _skip(_CLOSERS, text, _skip(_CLOSERS, text, found[1]))
    if not calls:
        return text, []
    # What follows the last call is the model guessing at its result.
    return _MARKER.split("".join(prose))[0].strip(), calls


def _skip(pattern: re.Pattern[str], text: str, position: int) -> int:
    found = pattern.match(text, position)
    return found.end() if found else position


def _calls_at(text: str, marker: re.Match[str]) -> tuple[list[ToolCall], int] | None:
    if named := _NAME_THEN_JSON.match(text, marker.start()):
        name = next(filter(None, named.groups()))
        try:
            arguments, end = _decode(text, _skip(_SPACE, text, named.end()))
        except (ValueError, RecursionError):
            arguments, end = text[named.end() :], len(text)
        return [ToolCall(name, arguments or "")], end
    for form, argument in ((_QWEN, _QWEN_ARGUMENT), (_GLM, _GLM_ARGUMENT)):
        if tagged := form.match(text, marker.start()):
            return [ToolCall(tagged[1], dict(argument.findall(tagged[2])))], tagged.end()
    start = _skip(_SPACE, text, marker.end())
    if found := _json_calls(text, start):
        return found
    # The markup is broken or cut off. The raw text goes on as arguments, so that the model is told what is wrong.
    broken = re.compile(rf'\[?\s*\{{\s*"name":\s*"{_NAME}"|<function={_NAME}>').match(text, min(start, len(text)))
    broken = broken or re.compile(rf"<function={_NAME}>").match(text, marker.start())
    if broken and text.find("</function>", start) < 0:
        return [ToolCall(next(filter(None, broken.groups())), text[start:] or "{")], len(text)
    return None


def _json_calls(text: str, start: int) -> tuple[list[ToolCall], int] | None:
    """A JSON object or list of calls. A decoder finds its end, since a closing tag may stand inside a string."""
    try:
        data, end = _decode(text, start)
    except (ValueError, RecursionError):
        return None
    calls = []
    for item in data if isinstance(data, list) else [data]:
        item = item.get("function", item) if isinstance(item, dict) else item
        if not isinstance(item, dict) or not isinstance(item.get("name"), str):
            return None
        if item.keys() - {"name", "arguments", "parameters", "id", "type"}:
            return None
        calls.append(ToolCall(item["name"], item.get("arguments", item.get("parameters", {}))))
    return (calls, end) if calls else None
