"""Lets a model without native calls use a code tool by writing a fenced block."""

import re
from collections.abc import Sequence
from dataclasses import replace

from agentnb.engine.context import form_of, with_variables
from agentnb.engine.messages import Message, ToolCall
from agentnb.engine.model import Reply, Request
from agentnb.engine.tool import ADDED, PLOT_SHOWN, ToolDef
from agentnb.models.call_markup import recover_calls
from agentnb.models.choices import add_choice
from agentnb.models.grounding import stems
from agentnb.models.rounding import rounded_rightly
from agentnb.models.signatures import read_calls, signature, source_of
from agentnb.models.text_history import BLOCK, Complete, as_output, as_plain, exchanges

_INSTRUCTIONS = (
    "To run code, reply with one ```python block that prints what you need. You then get its output. "
    "Once you have it, answer in words, with no code."
)
_EXAMPLE = exchanges(
    "Variables:\npets: DataFrame, 9 rows; columns: 'kind' (text), 'age' (int), 'weight kg' (float)\n\n"
    "How heavy is the heaviest cat?",
    "```python\ncats = pets[pets['kind'] == 'cat']\nprint('heaviest cat:', cats['weight kg'].max())\n```",
    "Output:\nheaviest cat: 6.5",
    "The heaviest cat weighs 6.5 kg.",
    "Test if age and weight are correlated.",
    "```python\nrows = pets.dropna(subset=['age', 'weight kg'])\n"
    "r, p = stats.pearsonr(rows['age'], rows['weight kg'])\nprint('r:', round(r, 2), 'p:', round(p, 4))\n```",
    "Output:\nr: 0.31 p: 0.4168",
    "The correlation is 0.31, and the p-value is 0.4168.",
)
_WITHOUT_A_TABLE = exchanges("What is 17% of 240?", "```python\nprint(240 * 0.17)\n```", "Output:\n40.8", "It is 40.8.")
_FROM_MEMORY = exchanges("From memory:\n- The vet is at Elm Road.\n\nWhere is the vet?", "The vet is at Elm Road.")
_ANSWER_NOW = "That is done. Now answer in one sentence, with no code."
_ADDED_LINE = re.compile(f".*{ADDED}\n")
# A closing fence is followed by a blank line, and an opening one is not.
_STOP = "```\n\n"


def ask(request: Request, tool: ToolDef, can_constrain: bool, complete: Complete) -> Reply:
    [field] = tool.parameters["properties"]
    others = {other.name: other for other in request.tools if other is not tool}

    def write_calls(calls: Sequence[ToolCall]) -> str:
        codes = [call.arguments.get(field) for call in calls if call.name == tool.name]
        blocks = [f"```python\n{_ADDED_LINE.sub('', code)}\n```" if code else "I wrote too much." for code in codes]
        rest = [call for call in calls if call.name != tool.name]
        return "\n".join([*blocks, *([source_of(rest)] if rest else [])])

    listed = "\n".join(map(signature, others.values()))
    instructions = _INSTRUCTIONS + (listed and f"\n\nYou can also call these, in a block of their own:\n{listed}")
    # Shown the form of the answer, a small model fills it in without running code. The loop asks for it afterwards.
    messages = [replace(one, text=one.text.removesuffix(form_of(one))) for one in request.messages]
    plain = as_plain(
        replace(request, messages=_out_of_a_rut(_reminded(messages))), instructions, write_calls, _write_result
    )
    # With no variables of its own to use, a small model would reach for the example's table.
    has_variables = any(fact.kind == "variable" for message in request.messages for fact in message.facts)
    example = (_EXAMPLE if has_variables else _WITHOUT_A_TABLE) + (_FROM_MEMORY if "memory" in others else [])
    plain.messages = [*example, *plain.messages]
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
    if _has_just_run(reply.calls, request.messages):
        reply.calls = []
        if not reply.text:
            last = plain.messages[-1]
            nudged = [*plain.messages[:-1], replace(last, text=f"{last.text}\n\n{_ANSWER_NOW}")]
            reply, live = complete(replace(plain, messages=nudged, stop=["```"]), hold_calls=False)
    if not reply.calls and reply.text and reply.finish == "stop" and request.messages[-1].role == "tool":
        reply.text = rounded_rightly(reply.text, "\n".join(one.text for one in request.messages))
        if can_constrain:
            add_choice(reply, request, plain, complete)
    live.finish(reply.text)
    return reply


def _has_just_run(calls: Sequence[ToolCall], messages: Sequence[Message]) -> bool:
    """Small models quote the code that has just worked, in place of an answer. That is no wish to run it again."""
    if not calls or messages[-1].role != "tool" or messages[-1].status != "ok":
        return False
    return [call.arguments for call in calls] == [call.arguments for call in messages[-2].calls]


def _write_result(message: Message) -> str:
    if message.key == "unreadable":
        return "That was cut off, and not run. Write three lines of code at most, with no comments and no functions."
    if message.key == "":
        return "That worked. If I asked for a value, write code that prints it. If not, say what you changed."
    if message.key == PLOT_SHOWN and not message.images:
        return 'The plot is shown. You cannot see it, so only say what you drew, starting with "I plotted".'
    return f"{message.text}\nWrite the corrected code." if message.status == "error" else as_output(message)


def _reminded(messages: Sequence[Message]) -> list[Message]:
    """A small model uses the variable that it last read of. So name again the table that a prompt is about, and
    leave out the leftovers of its own code."""
    result, users, code = list(messages), set[str](), ""
    for at, message in enumerate(messages):
        code += "".join(f"\n{value}" for call in message.calls for value in call.arguments.values())
        if not (facts := [fact for fact in message.facts if fact.kind == "variable"]):
            continue
        users |= {fact.id for fact in facts if not re.search(rf"\b{re.escape(fact.id)}\b", code)}
        prompt = with_variables(message, []).text
        words, named = stems(prompt), re.findall(r"\w+", prompt)
        tables = [fact for fact in facts if fact.id in users and "columns: " in fact.text]
        about = max(tables, key=lambda fact: len(stems(fact.text) & words), default=None)
        news = [fact for fact in facts if fact.id in users and fact.text in message.text]
        lines = [fact.text for fact in facts if fact is about or fact.id in named or fact in news]
        result[at] = with_variables(message, lines) if at else message
    return result


def _out_of_a_rut(messages: Sequence[Message]) -> list[Message]:
    """A small model copies its own failed code without end. After two alike failures, that code is hidden."""
    kept: list[Message] = []
    for message in messages:
        kept.append(message)
        if message.status == "interrupted" and len(kept[-2].calls) == 1:
            del kept[-2:]
        tail = kept[-4:]
        if [(one.role, one.status) for one in tail] == [("assistant", "ok"), ("tool", "error")] * 2 and _alike(
            tail[1], tail[3]
        ):
            kept[-4:] = [Message("user", "Use the simplest pandas code that does this, in three lines at most.")]
    return kept


def _alike(one: Message, other: Message) -> bool:
    """Whether two failures are of one kind. If not, the model is getting somewhere."""
    kinds = [re.findall(r"^(\w+): ", failure.key or "", re.MULTILINE)[-1:] for failure in (one, other)]
    return kinds[0] == kinds[1] or not all(kinds)
