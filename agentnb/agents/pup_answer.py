"""What a pup may answer: a value of the shape that was asked for, or a reason for bailing."""

import json
import re
from dataclasses import dataclass
from typing import Any

from agentnb.engine.errors import AgentnbError, InvalidAnswer
from agentnb.engine.messages import Json
from agentnb.engine.shape import Shape

_BAIL = re.compile(r"[\W_]*BAIL(?:[*_`]*\s*[:\u2014-]|[*_`.]*$)[\s*_]*(.*)", re.DOTALL | re.IGNORECASE)


class PupError(AgentnbError):
    """Why a pup gave no value. `type` is TECHNICAL or COGNITIVE, and `subtype` is the cause."""

    TECHNICAL = "technical"
    COGNITIVE = "cognitive"
    INVALID_JSON = "invalid_json"
    SCHEMA_VIOLATION = "schema_violation"
    MISSING_REQUIREMENTS = "missing_requirements"
    MODEL_ERROR = "model_error"
    GUARD_TRIPPED = "guard_tripped"
    UNCERTAIN = "uncertain"

    def __init__(self, message: str = "", subtype: str = MODEL_ERROR, details: Json | None = None) -> None:
        super().__init__(message)
        self.type = self.COGNITIVE if subtype == self.UNCERTAIN else self.TECHNICAL
        self.subtype, self.message, self.details = subtype, str(self), details


@dataclass
class Bail:
    reason: str


class Bailable(Shape):
    """The schema that is sent always leaves a way out, so that a constraint never forces an invented value."""

    def __init__(self, kind: Any) -> None:
        super().__init__(str if kind is None else kind)
        self.kind, self.identity = kind, ["pup", kind is not None and self.identity]
        way_out = {"type": "object", "properties": {"bail": {"type": "string"}}, "required": ["bail"]}
        result = {"anyOf": [self.value_schema, way_out]}
        self.schema = (
            None if kind is None else {"type": "object", "properties": {"result": result}, "required": ["result"]}
        )

    def instructions(self) -> str:
        if self.kind is None:
            return (
                "If the input does not give you what you need, or is not for this task, do not guess: "
                "reply BAIL: and the reason."
            )
        return (
            f'Reply with JSON alone: {{"result": VALUE}}, where VALUE fits this schema: '
            f"{json.dumps(self.value_schema)}\n"
            'If the input does not give you what you need, do not guess: reply {"result": {"bail": "the reason"}}.'
        )

    def parse(self, text: str) -> Any:
        if found := _BAIL.match(text):
            return Bail(found[1].strip() or "The pup gave no reason.")
        if self.kind is None:
            return text.strip()
        data, fields = self.decode(text), self.value_schema.get("properties", {})
        if isinstance(data, dict) and data.keys() == {"result"}:
            try:
                return self._value(data["result"], text)
            except InvalidAnswer:
                # A server without constraints may send the value bare, and it may have a field of that name.
                if "result" not in fields:
                    raise
        return self._value(data, text)

    def _value(self, data: Any, text: str) -> Any:
        is_way_out = isinstance(data, dict) and data.keys() == {"bail"} and isinstance(data["bail"], str)
        if is_way_out and "bail" not in self.value_schema.get("properties", {}):
            return Bail(data["bail"].strip() or "The pup gave no reason.")
        if isinstance(data, str) and data.startswith("BAIL:"):
            return Bail(data.removeprefix("BAIL:").strip())
        return self.validate(data, text)
