"""Words a conversation about code so that a small model can follow it."""

import calendar
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from agentnb.engine.context import form_of, with_variables
from agentnb.engine.messages import Message
from agentnb.engine.tool import PLOT_SHOWN
from agentnb.models.grounding import stems
from agentnb.models.text_history import as_output

_MONTHS = {str(number): calendar.month_name[number] for number in range(1, 13)}
_SERIES_NAME = re.compile(r"^Name: (.+), dtype: float64$", re.MULTILINE)
_ROW = re.compile(r"^(\S+(?: \S+)*) {2,}(-?\d+(?:\.\d+)?(?:e[-+]\d+)?)$", re.MULTILINE)


def reworded(messages: Sequence[Message]) -> list[Message]:
    # Shown the form of the answer, a small model fills it in without running code. The loop asks for it afterwards.
    messages = [replace(one, text=one.text.removesuffix(form_of(one))) for one in messages]
    return _out_of_a_rut(_reminded(_without_self_correlation(messages)))


def write_result(message: Message) -> str:
    if message.key == "unreadable":
        return "That was cut off, and not run. Write three lines of code at most, with no comments and no functions."
    if message.key == "":
        return "That worked. If I asked for a value, write code that prints it. If not, say what you changed."
    if message.key == PLOT_SHOWN and not message.images:
        return 'The plot is shown. You cannot see it, so only say what you drew, starting with "I plotted".'
    return (
        f"{message.text}\nWrite the corrected code."
        if message.status == "error"
        else as_output(message) + _extremes(message.text)
    )


def _extremes(output: str) -> str:
    """A small model cannot pick the largest of a printed Series, whose first line names its index."""
    rows, lines = _ROW.findall(output), output.split("\n")
    if (
        len(rows) < 5
        or len(rows) != len(lines) - 2
        or _ROW.match(lines[0])
        or ":" in lines[0]
        or "dtype: " not in lines[-1]
    ):
        return ""
    values = [float(value) for _, value in rows]
    ends = [("highest", max(values)), ("lowest", min(values))]
    named = [(word, rows[values.index(value)]) for word, value in ends if values.count(value) == 1]
    months = _MONTHS if lines[0].lower() == "month" and {label for label, _ in rows} == _MONTHS.keys() else {}
    return "".join(
        f"\nThe {word} is {months.get(label, f'{lines[0]} {label}')}, with {value}." for word, (label, value) in named
    )


def _without_self_correlation(messages: Sequence[Message]) -> list[Message]:
    """From one column of a correlation matrix, a small model reports the 1.0 that the column has with itself."""
    result = list(messages)
    for at, (asked, answered) in enumerate(pairwise(messages), 1):
        if any(".corr(" in str(call.arguments) for call in asked.calls):
            for name in _SERIES_NAME.findall(answered.text):
                own_row = rf"(?:^|(?<=: )){re.escape(name)} {{2,}}1\.0+\n"
                result[at] = replace(answered, text=re.sub(own_row, "", result[at].text, flags=re.MULTILINE))
    return result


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
