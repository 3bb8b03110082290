"""Lets a model without native calls use a code tool by writing a fenced block."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace

from agentnb.engine.messages import Message, ToolCall
from agentnb.engine.model import Reply, Request
from agentnb.engine.tool import ToolDef
from agentnb.models.call_markup import recover_calls
from agentnb.models.text_history import Complete, as_plain, calls_as_text, result_as_text

_INSTRUCTIONS = (
    "To run code, reply with one ```python block that prints what you need. You then get its output. "
    "Once you have it, answer in words, with no code."
)
# A small model follows a worked exchange far better than a rule, and copies its brevity.
_EXCHANGES = (
    "Variables:\npets: DataFrame, 9 rows; columns: 'kind' (text), 'age' (int), 'weight kg' (float)\n\n"
    "How heavy is the heaviest cat?",
    "```python\nprint('heaviest:', pets.loc[pets['kind'] == 'cat', 'weight kg'].max())\n```",
    "Output:\nheaviest: 6.5",
    "The heaviest cat weighs 6.5 kg.",
    "Is age linked to weight? Reply as r=VALUE; verdict=linked or not linked",
    "```python\nrows = pets.dropna(subset=['age', 'weight kg'])\nr, p = stats.pearsonr(rows['age'], "
    "rows['weight kg'])\n"
    "print('r:', round(r, 2), 'p:', p, 'verdict:', 'linked' if p < 0.05 else 'not linked')\n```",
    "Output:\nr: 0.31 p: 0.42 verdict: not linked",
    "r=0.31; verdict=not linked",
)
_EXAMPLE = [Message("assistant" if at % 2 else "user", text) for at, text in enumerate(_EXCHANGES)]
_STOP = "```\n\n"
_BLOCK = re.compile(
    r"^[ \t]*```(?:python|py|python3)[ \t]*\n(.*?)(?:(^[ \t]*```)|\Z)", re.DOTALL | re.MULTILINE | re.IGNORECASE
)


def ask(request: Request, tool: ToolDef, complete: Complete) -> Reply:
    [field] = tool.parameters["properties"]
    others = {other.name: other for other in request.tools if other is not tool}

    def write_calls(calls: Sequence[ToolCall]) -> str:
        codes = [call.arguments.get(field) for call in calls if call.name == tool.name]
        blocks = [f"```python\n{code}\n```" if code else "I wrote too much." for code in codes]
        rest = [call for call in calls if call.name != tool.name]
        return "\n".join([*blocks, *([calls_as_text(rest)] if rest else [])])

    def write_result(message: Message) -> str:
        if message.name != tool.name:
            return result_as_text(message)
        if message.key == "unreadable":
            return "That was cut off, and not run. Write much shorter code, with no comments."
        return f"{message.text}\nWrite the corrected code." if message.status == "error" else f"Output:\n{message.text}"

    plain = as_plain(request, _INSTRUCTIONS + _other_tools(others), write_calls, write_result)
    plain = replace(plain, messages=[*_EXAMPLE, *plain.messages])
    if not request.may_call:
        reply, live = complete(plain, hold_calls=False)
        live.finish(reply.text)
        return reply
    reply, live = complete(replace(plain, stop=[_STOP]), hold_calls=bool(others), fence="```")
    if not _BLOCK.search(reply.text) and reply.text.count("```") % 2 and reply.finish == "stop":
        # The stop sequence ended some other block, in the middle of an answer.
        rest, _ = complete(plain, hold_calls=False, silent=True)
        reply = rest
    if block := _BLOCK.search(reply.text):
        whole = block[2] or reply.finish == "stop"
        code = block[1].rstrip()
        reply.calls = [ToolCall(tool.name, {field: code} if whole else code)]
        reply.text = reply.text[: block.start()].strip()
    else:
        reply.text, reply.calls = recover_calls(reply.text, {tool.name: tool, **others})
    live.finish(reply.text)
    return reply


def _other_tools(tools: dict[str, ToolDef]) -> str:
    if not tools:
        return ""
    listed = "\n".join(
        f"{name}: {tool.description} {json.dumps(tool.parameters['properties'])}" for name, tool in tools.items()
    )
    return (
        "\nTo use one of these tools, reply with "
        f'<tool_call>{{"name": "...", "arguments": {{...}}}}</tool_call>\n{listed}'
    )
