"""Lets a model without native calls use a code tool by writing a fenced block."""

import re
from collections.abc import Sequence
from dataclasses import replace

from agentnb.engine.context import with_variables
from agentnb.engine.messages import Message, ToolCall
from agentnb.engine.model import Reply, Request
from agentnb.engine.tool import ADDED, ToolDef
from agentnb.models.call_markup import recover_calls
from agentnb.models.choices import add_choice
from agentnb.models.code_history import reworded, write_result
from agentnb.models.rounding import rounded_rightly, with_places_asked
from agentnb.models.signatures import read_calls, signature, source_of
from agentnb.models.text_history import BLOCK, Complete, as_plain, exchanges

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
_YEAR = re.compile(r"\b(?:in|for|during|since|year) ((?:19|20)\d\d)\b(?![.,]\d)", re.IGNORECASE)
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
    plain = as_plain(replace(request, messages=reworded(request.messages)), instructions, write_calls, write_result)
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
    block = BLOCK.search(reply.text)
    if block and has_variables and (years := _ignored_years(block[1], request.messages)):
        doubt = [
            Message("assistant", reply.text),
            Message("user", f"That does not select {years}. Write the corrected code."),
        ]
        again, _ = complete(replace(plain, messages=plain.messages + doubt, stop=[_STOP]), hold_calls=True, silent=True)
        reply.usage.output_tokens += again.usage.output_tokens
        if (
            again.finish == "stop"
            and (better := BLOCK.search(again.text))
            and not _ignored_years(better[1], request.messages)
        ):
            reply.text, reply.finish = reply.text[: block.start()] + better[0], "stop"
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
        turn = request.messages[max(at for at, one in enumerate(request.messages) if one.role == "user") :]
        reply.text = rounded_rightly(reply.text, "\n".join(one.text for one in turn))
        reply.text = with_places_asked(reply.text, turn[0].text, turn[-1].text)
        if can_constrain:
            add_choice(reply, turn, plain, complete)
    live.finish(reply.text)
    return reply


def _has_just_run(calls: Sequence[ToolCall], messages: Sequence[Message]) -> bool:
    """Small models quote the code that has just worked, in place of an answer. That is no wish to run it again."""
    if not calls or messages[-1].role != "tool" or messages[-1].status != "ok":
        return False
    return [call.arguments for call in calls] == [call.arguments for call in messages[-2].calls]


def _ignored_years(code: str, messages: Sequence[Message]) -> str:
    """The years that a new prompt asks about, if the code has none of them. Small models copy their last code."""
    prompt = with_variables(messages[-1], []).text if messages[-1].role == "user" else ""
    years = dict.fromkeys(_YEAR.findall(prompt))
    return "" if any(year in code for year in years) else " and ".join(years)
