"""Lets a model without native calls use tools by writing Python calls, which small models do best and soonest."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations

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
_AS_JSON = 'Write that again as a JSON list of {"name": ..., "arguments": {...}}, with valid arguments.'
_EXAMPLE = exchanges(
    "def train_times(origin: str, destination: str, hour: int = None):\n"
    '    """List the departures between two stations.\n    hour: Earliest hour. Optional.\n    """\n\n'
    "Which trains go from Leeds to York after 9 and after 17, and from Hull to Derby?",
    '```python\ntrain_times(origin="Leeds", destination="York", hour=9)\n'
    'train_times(origin="Leeds", destination="York", hour=17)\n'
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
            reply = _ask_again(plain, reply, complete, tools, _AS_JSON, _constraint(reply.calls, tools))
        are_valid = reply.calls and all(_is_valid(call, tools) for call in reply.calls)
        if are_valid:
            evidence = Evidence([request.system, *(message.text for message in request.messages)])
            reply.calls = _without_afterthoughts(reply.calls, evidence, tools)
            if doubt := _doubt(reply.calls, evidence, tools):
                reply = _ask_again(plain, reply, complete, tools, doubt)
    live.finish(reply.text)
    return reply


def _read(reply: Reply, tools: Mapping[str, ToolDef]) -> None:
    block = BLOCK.search(reply.text)
    is_whole = reply.finish == "stop" or (block and block[2])
    if is_whole and (calls := read_calls(block[1] if block else reply.text, tools, alone=not block)):
        reply.text, reply.calls = reply.text[: block.start() if block else 0].strip(), _without_drafts(calls)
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


def _constraint(calls: list[ToolCall], tools: Mapping[str, ToolDef]) -> Json:
    """A schema for as many calls of the same tools, in which the server allows nothing invalid."""
    named = [tools[name] for name in dict.fromkeys(call.name for call in calls) if name in tools]
    forms = [
        {
            "type": "object",
            "properties": {"name": {"const": tool.name}, "arguments": inline(tool.parameters)},
            "required": ["name", "arguments"],
        }
        for tool in named or tools.values()
    ]
    return {"type": "array", "items": {"anyOf": forms}, "minItems": len(calls), "maxItems": len(calls)}


def _ask_again(
    plain: Request,
    reply: Reply,
    complete: Complete,
    tools: Mapping[str, ToolDef],
    text: str,
    schema: Json | None = None,
) -> Reply:
    """The model's second try, unless that is an invalid call."""
    readable = [call for call in reply.calls if isinstance(call.arguments, dict)]
    messages = [*plain.messages, Message("assistant", source_of(readable)), Message("user", text)]
    again, _ = complete(replace(plain, messages=messages, schema=schema), hold_calls=True, silent=True)
    _read(again, tools)
    reply.usage.output_tokens += again.usage.output_tokens
    is_usable = all(_is_valid(call, tools) for call in again.calls) if again.calls else schema is None
    return replace(again, usage=reply.usage) if is_usable else reply


def _lacks_values(call: ToolCall, evidence: Evidence, tool: ToolDef) -> bool:
    return not set(evidence.invented(call, tool)).isdisjoint(tool.parameters.get("required", ()))


def _without_afterthoughts(calls: list[ToolCall], evidence: Evidence, tools: Mapping[str, ToolDef]) -> list[ToolCall]:
    """After a sound call they try another tool with made-up values. If it is needed, it can wait for the result."""
    sound = {call.name for call in calls if not _lacks_values(call, evidence, tools[call.name])}
    return [call for call in calls if call.name in sound] or calls


def _doubt(calls: list[ToolCall], evidence: Evidence, tools: Mapping[str, ToolDef]) -> str | None:
    """What to say to a model whose calls rest on values that nobody gave. If it insists, the calls go ahead."""
    if not (names := list(dict.fromkeys(name for call in calls for name in evidence.invented(call, tools[call.name])))):
        return None
    lacking = [call for call in calls if _lacks_values(call, evidence, tools[call.name])]
    if len(lacking) == len(calls):
        advice = "Do not call a function that lacks its values. Answer in words."
    elif lacking:
        advice = "Write the calls again, leaving out those that lack their values."
    else:
        advice = f"Write the calls again, leaving out {' and '.join(names)}."
    return f"My request gives no {' and no '.join(names)}. {advice}"


def _without_drafts(calls: list[ToolCall]) -> list[ToolCall]:
    """A call was a draft if the next repeats it with more arguments, or a later one with more switches.

    Running both would book the ticket twice.
    """
    drafts = set()
    for (at, one), (later, other) in combinations(enumerate(calls), 2):
        if one.name == other.name and one.arguments.items() < other.arguments.items():
            added = [value for name, value in other.arguments.items() if name not in one.arguments]
            if later == at + 1 or all(isinstance(value, bool) for value in added):
                drafts.add(at)
    return [call for at, call in enumerate(calls) if at not in drafts]
