"""What a pup may answer: a value of the shape that was asked for, or a reason for bailing."""

import json
import re
from dataclasses import dataclass, replace
from typing import Any

from agentnb.engine.errors import AgentnbError
from agentnb.engine.messages import Json
from agentnb.engine.model import Request
from agentnb.engine.schema import validator_for
from agentnb.engine.shape import Shape
from agentnb.models.text_history import exchanges

_BAIL = re.compile(r"[\W_]*BAIL(?:[*_`]*(?:\s*[:\u2014]|\s+-)|[*_`.]*$)[\s*_]*(.*)", re.DOTALL)
_NULL = {"type": "null"}
_STAND_INS = ("unknown", "n/a", "null", "not specified", "not given", "not mentioned", "not provided")
_JSON_RULE = "Do each task, and reply with JSON alone. Write null for whatever the input does not give. Never guess."
_JSON_EXAMPLES = exchanges(
    'Task: Get the book\'s title and its year.\nForm: {"title": string | null, "year": integer | null}\n'
    "Input: I loved Emma, but I forget when it came out.",
    '{"title": "Emma", "year": null}',
    'Task: Say which season is described.\nForm: {"value": "summer" | "winter" | null}\n'
    "Input: The printer is out of ink.",
    '{"value": null}',
    'Task: Say which season is described.\nForm: {"value": "summer" | "winter" | null}\nInput: Snow up to the knees.',
    '{"value": "winter"}',
)
_TEXT_RULE = "Do each task. If the input lacks what the task needs, reply BAIL: and why."
_TEXT_EXAMPLES = exchanges(
    "Task: Name the book's author.\nInput: The printer is out of ink.",
    "BAIL: no book is mentioned",
    "Task: Make the message polite.\nInput: Send the file.",
    "Could you please send the file?",
)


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
    """Any field may be null and a reason may be given, so that a constraint never forces an invented value."""

    def __init__(self, kind: Any) -> None:
        super().__init__(str if kind is None else kind)
        assert self.schema
        self.kind, self.identity = kind, ["pup", kind is not None and self.identity]
        self._fields: Json = self.schema["properties"]
        self._needed = [
            name for name in self.schema.get("required", ()) if not _allows(self._fields.get(name, {}), None)
        ]
        self._reason = "bail_reason" if "bail" in self._fields else "bail"
        fields = {
            name: {"anyOf": [field, _NULL]} if name in self._needed else field for name, field in self._fields.items()
        }
        fields[self._reason] = {"anyOf": [{"type": "string"}, _NULL], "default": None}
        self.schema = None if kind is None else self.schema | {"properties": fields}

    def instructions(self) -> str:
        if self.kind is None:
            return (
                "If the input does not give you what you need, or is not for this task, do not guess: "
                "reply BAIL: and the reason."
            )
        return (
            f"{super().instructions()}\nIf the input does not give you what you need, do not guess: "
            f'write null for it, and the reason in "{self._reason}".'
        )

    def for_small_model(self, request: Request) -> Request:
        """Given only a rule, a small model either never bails or always does. Worked examples fix that."""
        task = request.system.removesuffix(self.instructions()).strip()
        first, *rest = request.messages
        if self.kind is None:
            rule, examples, form = _TEXT_RULE, _TEXT_EXAMPLES, ""
        else:
            rule, examples = _JSON_RULE, _JSON_EXAMPLES
            parts = [f"{json.dumps(name)}: {_form(field)} | null" for name, field in self._fields.items()]
            form = f"Form: {{{', '.join(parts)}}}\n"
            form += "".join(
                f"{name}: {field['description']}\n" for name, field in self._fields.items() if "description" in field
            )
        first = replace(first, text=f"Task: {task}\n{form}Input: {first.text}")
        return replace(request, system=rule, messages=[*examples, first, *rest])

    def parse(self, text: str) -> Any:
        if found := _BAIL.match(text):
            return Bail(found[1].strip() or "The pup gave no reason.")
        if self.kind is None:
            return text.strip()
        data = self.decode(text)
        if self.is_boxed and not (isinstance(data, dict) and data and data.keys() <= {"value", self._reason}):
            data = {"value": data}
        if isinstance(data, dict):
            reason = data.pop(self._reason, None)
            lacking = [
                name for name in self._needed if name in data and _is_blank(data[name], self._fields.get(name, {}))
            ]
            if isinstance(reason, str) and reason.strip().lower() not in ("", "none", "no", "false", *_STAND_INS):
                return Bail(reason.strip())
            if lacking:
                return Bail(f"The input does not give {'an answer' if self.is_boxed else ' or '.join(lacking)}.")
        return self.validate(data.get("value") if self.is_boxed else data, text)


def _allows(field: Json, value: Any) -> bool:
    return bool(validator_for(json.dumps(field)).is_valid(value))


def _is_blank(value: Any, field: Json) -> bool:
    """Null, or a word that stands in for it and that the schema does not offer as a choice."""
    return value is None or (
        isinstance(value, str) and value.lower() in _STAND_INS and f'"{value}"' not in json.dumps(field)
    )


def _form(field: Any) -> str:
    if not isinstance(field, dict):
        return "any"
    if "enum" in field:
        return " | ".join(json.dumps(choice, ensure_ascii=False) for choice in field["enum"])
    if "anyOf" in field:
        return " | ".join(_form(option) for option in field["anyOf"] if option != _NULL)
    if "properties" in field:
        return (
            "{" + ", ".join(f"{json.dumps(name)}: {_form(inner)}" for name, inner in field["properties"].items()) + "}"
        )
    return (
        f"[{_form(field['items'])}, ...]" if "items" in field else str(field.get("format") or field.get("type", "any"))
    )
