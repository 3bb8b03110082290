"""Gets an answer in the quoted words that a prompt offers, which small models put in words of their own."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from agentnb.engine.context import form_of
from agentnb.engine.errors import ModelError
from agentnb.engine.messages import Message
from agentnb.engine.model import Reply, Request
from agentnb.models.text_history import Complete

_QUOTED = r"""(?<!\w)["'\u201c\u2018](\w[\w -]{0,40})["'\u201d\u2019](?!\w)"""
_CONDITION = r"""\s(?:if|when)\s(?:(?!\s['\u2018])[^."\u201c\n]|\.\d){1,120}?"""
# "a", "b" or "c"; and also: "a" if this, and "b" if that.
_OFFER = re.compile(
    rf"(?:{_QUOTED}(?:{_CONDITION})?,\s){{0,8}}{_QUOTED}(?:,?\sor|{_CONDITION},?\s(?:or|and|else|otherwise))\s{_QUOTED}"
)
_ASKS = re.compile(
    r"\b(answer|say|reply|respond|report|output)(:| with| either| only|.{1,40} as)? $"
    r"|\b(answer|response)\W? (is|must|should)|\ba string\b",
    re.IGNORECASE,
)
_DENIAL = re.compile(r"\b(?:not|non?)(?:\b|_)|n't", re.IGNORECASE)
_MAX_PROMPT = 5000


def add_choice(reply: Reply, turn: Sequence[Message], plain: Request, complete: Complete) -> None:
    """Ask which word a finished answer means. Asked before it has answered, a small model takes the first."""
    prompt, *steps = turn
    choices = _offered(prompt.text[-_MAX_PROMPT:]) if steps[-1].status == "ok" and not form_of(prompt) else []
    code = "\n".join(str(value) for step in steps for call in step.calls for value in call.arguments.values())
    # Words that the code selects by are names or values in the data.
    selects = any(re.search(rf"""(==|!=|\w\[|isin\([\[({{]|contains\() ?['"]{word}['"]""", code) for word in choices)
    if not choices or selects or _says_one(choices, reply.text):
        return
    quoted = [f'"{word}"' for word in choices]
    messages = [
        *plain.messages,
        Message("assistant", reply.text),
        Message("user", f"Which is it, {' or '.join(quoted)}?"),
    ]
    # The answer stands without it.
    with suppress(ModelError):
        again, _ = complete(replace(plain, messages=messages, schema={"enum": choices}), hold_calls=False, silent=True)
        reply.usage.output_tokens += again.usage.output_tokens
        if again.text.strip() in quoted:
            reply.text += f" The answer is {again.text.strip()}."


def _offered(prompt: str) -> list[str]:
    """The last list of alternatives that is given for the answer."""
    for found in reversed(list(_OFFER.finditer(prompt))):
        if _ASKS.search(re.split(r"[.?!]\s|\n", prompt[: found.start()])[-1]):
            return list(dict.fromkeys(re.findall(_QUOTED, found[0])))
    return []


def _says_one(choices: list[str], text: str) -> bool:
    """A text that denies something may hold a word without meaning it."""
    pattern = "|".join(sorted(choices, key=len, reverse=True))
    held = {word.casefold() for word in re.findall(rf"\b(?:{pattern})\b", text, re.IGNORECASE)}
    return len(held) == 1 and len(_DENIAL.findall(text)) == len(_DENIAL.findall(held.pop()))
