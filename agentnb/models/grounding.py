"""Finds arguments that nothing in the conversation gives. Small models invent them rather than decline."""

import math
import re
from collections.abc import Iterable
from typing import Any

from agentnb.engine.messages import ToolCall
from agentnb.engine.tool import ToolDef

_COUNTING = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen"
)
_WORDS: dict[str, float] = {word: value for value, word in enumerate(_COUNTING.split())}
_WORDS |= {"twenty": 20, "thirty": 30, "forty": 40, "fifty": 50, "hundred": 100, "thousand": 1000, "dozen": 12}
_WORDS |= {"week": 7, "fortnight": 14, "month": 30, "decade": 10, "century": 100}
_WORDS |= {"half": 0.5, "double": 2, "twice": 2, "triple": 3}
# A value may be restated as a fraction, or in other units.
_SCALES = (1, 1e-2, 1e-3, 1e-6, 1e-9, 1e2, 1e3, 1e6, 1e9, 12, 60, 3600, 24, 7, 365)
_TIMES_TEN_TO_THE = re.compile(r"(?<=\d) ?[x*\xd7] ?10(?:\^|\*\*)[({]?(?=-?\d)")
_COMPOSED = re.compile(
    r"command|code|query|express|sql|text|message|content|title|prompt|pattern|path|file|format"
    r"|input|body|purpose|descr|summary|name|key|tags|unit|zone|lang|curren|symbol|ticker|func|equat|action|oper"
)


def stems(text: str) -> set[str]:
    return {word[:4] for word in re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold())}


def _numbers(text: str) -> list[float]:
    as_python = _TIMES_TEN_TO_THE.sub("e", text.replace(",", ""))
    written = re.findall(r"\d*\.?\d+(?:e-?\d+)?", f"{text} {as_python}")
    return [*map(float, written), *(_WORDS[word] for word in re.findall(r"[a-z]+", text.lower()) if word in _WORDS)]


class Evidence:
    """What the user and the tools have said."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._text = "\n".join(texts).casefold()
        self._stems, self._numbers = stems(self._text), set(_numbers(self._text))

    def invented(self, call: ToolCall, tool: ToolDef) -> list[str]:
        fields, required = tool.parameters["properties"], tool.parameters.get("required", ())
        # A 0 or a 1 is often implied, but several of them and nothing else only fill the blanks.
        values = list(call.arguments.values())
        if len(values) > 1 and all(type(value) in (int, float) and value in (0, 1) for value in values):
            return [name for name, value in call.arguments.items() if value not in self._numbers]
        return [
            name
            for name, value in call.arguments.items()
            if not self._gives(value, name, fields.get(name), name in required)
        ]

    def _gives(self, value: Any, name: str, field: Any, is_required: bool) -> bool:
        field = field if isinstance(field, dict) else {}
        if isinstance(value, list | dict):
            items = value.values() if isinstance(value, dict) else value
            return 2 * sum(self._gives(item, name, field.get("items"), is_required) for item in items) >= len(value)
        if isinstance(value, bool) or value is None or value == field.get("default"):
            return True
        if value == name and name.casefold() not in self._text:
            return False
        if isinstance(value, str):
            # A model composes a query or a command, and picks from a list of choices. Neither is invention.
            if _COMPOSED.search(name.lower()) or (is_required and "enum" in field):
                return True
            if len(value) == 1 and value.isascii() and value.isalpha():
                return value.casefold() in self._stems
            if value.casefold() in self._text or (value.isupper() and len(value) < 6):
                return True
            return bool(stems(value) & self._stems or (set(_numbers(value)) - {0, 1}) & self._numbers)
        return value in (0, 1) or any(
            math.isclose(abs(value), number * scale) for number in self._numbers for scale in _SCALES
        )
