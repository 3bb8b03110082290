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
_EXAMPLE = [
    Message(
        "user",
        "Variables:\npets: DataFrame, 9 rows; columns: "
        "'kind' (text), 'weight kg' (float)\n\nHow heavy is the heaviest cat?",
    ),
    Message(
        "assistant",
        "```python\ncats = pets[pets['kind'] == 'cat']\nprint('heaviest cat:', cats['weight kg'].max())\n```",
    ),
    Message("user", "Output:\nheaviest cat: 6.5"),
    Message("assistant", "The heaviest cat weighs 6.5 kg."),
]
_STOP = "```\n\n"
_BLOCK = re.compile(
    r"^[ \t]*```(?:python|py|python3)[ \t]*\n(.*?)(?:(^[ \t]*```)|\Z)", re.DOTALL | re.MULTILINE | re.IGNORECASE
)


def ask(request: Request, tool: ToolDef, complete: Complete) -> Reply:
    [field] = tool.parameters["properties"]
    others = {other.name: other for other in request.tools if other is not tool}

    def write_calls(calls: Sequence[ToolCall]) -> str:
        blocks = [f"```python\n{call.arguments.get(field, '')}\n```" for call in calls if call.name == tool.name]
        rest = [call for call in calls if call.name != tool.name]
        return "\n".join([*blocks, *([calls_as_text(rest)] if rest else [])])

    def write_result(message: Message) -> str:
        if message.name != tool.name:
            return result_as_text(message)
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
