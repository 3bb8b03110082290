"""The form that an answer must take: a Pydantic model, a JSON Schema or a plain type."""

import json
import re
from typing import Any

from agentnb.engine.errors import InvalidAnswer, SetupError
from agentnb.engine.messages import Json
from agentnb.engine.model import Request
from agentnb.engine.schema import check, inline, list_problems, validator_for

_FENCED = re.compile(r"```(?:json)?\s*\n(.*?)\n?```", re.DOTALL)


def pydantic_problems(error: Any) -> str:
    return list_problems([(problem["loc"], problem["msg"]) for problem in error.errors()])


class Shape:
    """Holds the schema that is sent, and turns a reply into a checked value."""

    def __init__(self, kind: Any) -> None:
        self.kind = kind
        self._adapter = None
        if isinstance(kind, dict):
            validator_for(json.dumps(kind))
            self.value_schema = inline(kind)
        else:
            import pydantic

            try:
                self._adapter = pydantic.TypeAdapter(kind)
                self.value_schema = inline(self._adapter.json_schema())
            except (pydantic.PydanticUserError, NameError, TypeError):
                raise SetupError(
                    f"{kind!r} cannot describe an answer. "
                    "Use a Pydantic model, a JSON Schema, or a type like list[str]."
                ) from None
        self.identity: Any = self.value_schema
        # Servers constrain only objects, so any other value travels in one.
        self.is_boxed = "properties" not in self.value_schema
        self.schema: Json | None = self.value_schema
        if self.is_boxed:
            self.schema = {"type": "object", "properties": {"value": self.value_schema}, "required": ["value"]}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.kind,)

    def instructions(self) -> str:
        return f"Give the final answer as JSON alone, fitting this schema: {json.dumps(self.schema)}"

    def for_small_model(self, request: Request) -> Request:
        """The request as a model without native tool calls, which is most often a small one, should get it."""
        return request

    def parse(self, text: str) -> Any:
        """The value in a reply. Raises InvalidAnswer, saying what to mend."""
        data = self.decode(text)
        if self.is_boxed and isinstance(data, dict) and data.keys() == {"value"}:
            data = data["value"]
        return self.validate(data, text)

    def decode(self, text: str) -> Any:
        try:
            return json.loads(text, parse_constant=_refuse_constant)
        except (ValueError, RecursionError) as error:
            if len(blocks := _FENCED.findall(text)) == 1:
                return self.decode(blocks[0])
            if text.strip() in self.value_schema.get("enum", ()):
                return text.strip()
            raise InvalidAnswer(f"The answer is not JSON ({error}).", is_json=False, reply=text) from None

    def validate(self, data: Any, text: str) -> Any:
        try:
            if self._adapter is None:
                check(self.kind, data)
                return data
            return self._adapter.validate_json(json.dumps(data))
        except ValueError as error:
            problems = pydantic_problems(error) if hasattr(error, "errors") else error
            raise InvalidAnswer(f"The answer does not fit the schema: {problems}", reply=text) from None


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is no JSON value")
