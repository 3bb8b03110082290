"""Lets a model without native calls use tools by writing Python calls, which small models do best and soonest."""

from collections.abc import Mapping
from dataclasses import replace

from agentnb.engine.messages import Json, Message, ToolCall
from agentnb.engine.model import Reply, Request
from agentnb.engine.schema import inline
from agentnb.engine.tool import ToolDef
from agentnb.models.call_markup import recover_calls
from agentnb.models.grounding import Evidence
from agentnb.models.signatures import read_calls, signature, source_of
from agentnb.models.text_history import BLOCK, Complete, as_plain, exchanges

_INSTRUCTIONS = (
    "When a function does what is asked, reply with Python function calls, one per line, with the values that the "
    "request gives. You then get the output. Otherwise, answer in words."
)
_EXAMPLE = exchanges(
    "def train_times(origin: str, destination: str, hour: "
    'int = None):\n    """List the departures between two stations.\n'
    '    hour: Earliest hour. Optional.\n    """\n\n'
    "Which trains go from Leeds to York after 9 and after 17, and from Hull to Derby?",
    '```python\ntrain_times(origin="Leeds", destination="York", hour=9)\ntrain_times(origin="Leeds", '
    'destination="York", hour=17)\n'
    'train_times(origin="Hull", destination="Derby")\n```',
    "Output:\n09:12\n\nOutput:\n17:40\n\nOutput:\n06:05",
    "Leeds to York leaves at 09:12 and 17:40, and Hull to Derby at 06:05.",
    "Who built the first railway engine?",
    "Richard Trevithick built it, in 1804.",
    "Trains from St Ives to Bath, please.",
    '```python\ntrain_times(origin="St Ives", destination="Bath")\n```',
    "Output:\nnone today",
    "No train goes from St Ives to Bath today.",
)


def ask(request: Request, can_constrain: bool, complete: Complete) -> Reply:
    tools = {tool.name: tool for tool in request.tools}
    plain = as_plain(request, _INSTRUCTIONS)
    first, *rest = plain.messages
    listed = "\n\n".join(map(signature, request.tools))
    plain.messages = [*_EXAMPLE, replace(first, text=f"{listed}\n\n{first.text}"), *rest]
    reply, live = complete(plain, hold_calls=request.may_call, fence="```" if request.may_call else None)
    if request.may_call:
        _read(reply, tools)
        if can_constrain and reply.finish == "stop" and not all(_is_valid(call, tools) for call in reply.calls):
            reply = _ask_again(plain, reply, complete, _constrained(reply.calls, tools), tools)
        reply = _check_evidence(request, plain, reply, complete, tools)
    live.finish(reply.text)
    return reply


def _read(reply: Reply, tools: Mapping[str, ToolDef]) -> None:
    block = BLOCK.search(reply.text)
    is_whole = reply.finish == "stop" or (block and block[2])
    if is_whole and (calls := read_calls(block[1] if block else reply.text, tools, alone=not block)):
        reply.text, reply.calls = reply.text[: block.start() if block else 0].strip(), calls
    else:
        reply.text, reply.calls = recover_calls(reply.text, tools)


def _is_valid(call: ToolCall, tools: Mapping[str, ToolDef]) -> bool:
    if call.problem or call.name not in tools or not isinstance(call.arguments, dict):
        return False
    try:
        tools[call.name].check(call.arguments)
    except ValueError:
        return False
    known = tools[call.name].parameters["properties"]
    return not known or call.arguments.keys() <= known.keys()


def _constrained(calls: list[ToolCall], tools: Mapping[str, ToolDef]) -> tuple[str, Json]:
    """A request for the same calls as JSON, in which the server allows nothing invalid."""
    named = [tools[name] for name in dict.fromkeys(call.name for call in calls) if name in tools] or list(
        tools.values()
    )
    forms = [
        {
            "type": "object",
            "properties": {"name": {"const": tool.name}, "arguments": inline(tool.parameters)},
            "required": ["name", "arguments"],
        }
        for tool in named
    ]
    schema = {"type": "array", "items": {"anyOf": forms}, "minItems": len(calls), "maxItems": len(calls)}
    return 'Write that again as a JSON list of {"name": ..., "arguments": {...}}, with valid arguments.', schema


def _ask_again(
    plain: Request, reply: Reply, complete: Complete, follow_up: tuple[str, Json | None], tools: Mapping[str, ToolDef]
) -> Reply:
    readable = [call for call in reply.calls if isinstance(call.arguments, dict)]
    messages = [*plain.messages, Message("assistant", source_of(readable)), Message("user", follow_up[0])]
    again, _ = complete(replace(plain, messages=messages, schema=follow_up[1]), hold_calls=True, silent=True)
    _read(again, tools)
    reply.usage.output_tokens += again.usage.output_tokens
    return replace(again, usage=reply.usage) if again.calls or follow_up[1] is None else reply


def _check_evidence(
    request: Request, plain: Request, reply: Reply, complete: Complete, tools: Mapping[str, ToolDef]
) -> Reply:
    calls = [call for call in reply.calls if _is_valid(call, tools)]
    if not calls or len(calls) < len(reply.calls):
        return reply
    evidence = Evidence([request.system, *(message.text for message in request.messages)])
    invented = list(dict.fromkeys(name for call in calls for name in evidence.invented(call, tools[call.name])))
    if not invented:
        return reply
    lacking = any(name in tools[call.name].parameters.get("required", ()) for call in calls for name in invented)
    sound = any(not evidence.invented(call, tools[call.name]) for call in calls)
    advice = (
        "Do not call a function that lacks its values. Answer in words."
        if lacking and not sound
        else "Write the calls again without that."
    )
    return _ask_again(
        plain, reply, complete, (f"My request gives no {' and no '.join(invented)}. {advice}", None), tools
    )
