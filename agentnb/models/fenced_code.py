"""Lets a model without native calls use a code tool by writing a fenced block."""

from collections.abc import Sequence
from dataclasses import replace

from agentnb.engine.messages import Message, ToolCall
from agentnb.engine.model import Reply, Request
from agentnb.engine.tool import ToolDef
from agentnb.models.call_markup import recover_calls
from agentnb.models.signatures import read_calls, signature, source_of
from agentnb.models.text_history import BLOCK, Complete, as_output, as_plain, exchanges

_INSTRUCTIONS = (
    "To run code, reply with one ```python block that prints what you need. You then get its output. "
    "Once you have it, answer in words, with no code."
)
_EXAMPLE = exchanges(
    "Variables:\npets: DataFrame, 9 rows; columns: "
    "'kind' (text), 'age' (int), 'weight kg' (float)\n\nHow heavy is the heaviest cat?",
    "```python\ncats = pets[pets['kind'] == 'cat']\nprint('heaviest cat:', cats['weight kg'].max())\n```",
    "Output:\nheaviest cat: 6.5",
    "The heaviest cat weighs 6.5 kg.",
    "Test if age and weight are correlated. Reply as r=VALUE, significant=yes or no",
    "```python\nrows = pets.dropna(subset=['age', 'weight kg'])\n"
    "r, p = stats.pearsonr(rows['age'], rows['weight kg'])\nprint('r:', round(r, 2), 'p:', round(p, 4))\n```",
    "Output:\nr: 0.31 p: 0.4168",
    "r=0.31, significant=no",
)
# A closing fence is followed by a blank line, and an opening one is not.
_STOP = "```\n\n"


def ask(request: Request, tool: ToolDef, complete: Complete) -> Reply:
    [field] = tool.parameters["properties"]
    others = {other.name: other for other in request.tools if other is not tool}

    def write_calls(calls: Sequence[ToolCall]) -> str:
        codes = [call.arguments.get(field) for call in calls if call.name == tool.name]
        blocks = [f"```python\n{code}\n```" if code else "I wrote too much." for code in codes]
        rest = [call for call in calls if call.name != tool.name]
        return "\n".join([*blocks, *([source_of(rest)] if rest else [])])

    listed = "\n".join(map(signature, others.values()))
    instructions = _INSTRUCTIONS + (listed and f"\n\nYou can also call these, in a block of their own:\n{listed}")
    plain = as_plain(
        replace(request, messages=_out_of_a_rut(request.messages)), instructions, write_calls, _write_result
    )
    plain.messages = [*_EXAMPLE, *plain.messages]
    if not request.may_call:
        reply, live = complete(plain, hold_calls=False)
        live.finish(reply.text)
        return reply
    reply, live = complete(replace(plain, stop=[_STOP]), hold_calls=True, fence="```")
    if not BLOCK.search(reply.text) and reply.text.count("```") % 2 and reply.finish == "stop":
        # The stop sequence ended some other block, in the middle of an answer.
        reply, _ = complete(plain, hold_calls=False, silent=True)
    if block := BLOCK.search(reply.text):
        code, reply.text = block[1].rstrip(), reply.text[: block.start()].strip()
        if not block[2] and reply.finish != "stop":
            reply.calls = [ToolCall(tool.name, code)]
        elif calls := read_calls(code, others, alone=True):
            reply.calls = calls
        else:
            reply.calls = [ToolCall(tool.name, {field: tool.mend(code) if tool.mend else code})]
    else:
        reply.text, reply.calls = recover_calls(reply.text, {tool.name: tool, **others})
    live.finish(reply.text)
    return reply


def _write_result(message: Message) -> str:
    if message.key == "unreadable":
        return "That was cut off, and not run. Write much shorter code, with no comments."
    if message.key == "":
        return f"{message.text} If I asked for a value, write code that prints it. If not, say what you did."
    return f"{message.text}\nWrite the corrected code." if message.status == "error" else as_output(message)


def _out_of_a_rut(messages: Sequence[Message]) -> list[Message]:
    """A small model copies its own failed code without end. After two failures running, it no longer sees that code."""
    kept: list[Message] = []
    for message in messages:
        kept.append(message)
        tail = kept[-4:]
        if [(one.role, one.status) for one in tail] == [("assistant", "ok"), ("tool", "error")] * 2:
            kept[-4:] = [Message("user", "Use the simplest code that does this, in three lines at most.")]
    return kept
