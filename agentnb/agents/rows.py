"""The two ends of `pup.map`: a table's rows as prompts, and the answers as a table."""

import dataclasses
import enum
import mimetypes
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from agentnb.agents.pup_answer import Bailable
from agentnb.engine.errors import SetupError
from agentnb.engine.frame import Table
from agentnb.engine.messages import IMAGE_TYPES, Image, Json

Row = str | tuple[Any, ...]
"""A row's text, and its images if it has any."""
_DTYPES = {"integer": "Int64", "number": "Float64", "boolean": "boolean", "string": "string"}


@dataclass(slots=True)
class Answer:
    status: str
    values: tuple[Any, ...] = ()
    error: str | None = None


def read_rows(data: Any) -> tuple["pd.Index[Any]", list[Row | None]]:
    """The index, and a prompt for each row, or None where the input is missing."""
    if hasattr(data, "to_dicts"):
        data = pd.DataFrame(data.to_dicts(), dtype=object)
    elif not isinstance(data, pd.Series | pd.DataFrame):
        if isinstance(data, str | bytes | dict) or not hasattr(data, "__len__") or hasattr(data, "compute"):
            raise SetupError(f"map() takes a Series, a DataFrame or a list, not a {type(data).__name__}.")
        data = pd.Series(list(data), dtype=object)
    if isinstance(data, pd.Series):
        return data.index, [_prompt([""], [value]) for value in data]
    labels = [f"{name}: " for name in data.columns]
    prompts = [_prompt(labels, row) for row in data.itertuples(index=False, name=None)]
    return data.index, prompts or [None] * len(data)


def _prompt(labels: list[str], cells: Sequence[Any]) -> Row | None:
    lines, images = list[str](), list[Any]()
    for label, cell in zip(labels, cells, strict=True):
        parts = cell if isinstance(cell, list | tuple) and any(map(_is_image, cell)) else [cell]
        images += filter(_is_image, parts)
        lines += [label + text for part in parts if not _is_image(part) and (text := _text(part)).strip()]
    return ("\n".join(lines), *images) if images else "\n".join(lines) or None


def _is_image(value: Any) -> bool:
    return isinstance(value, Image) or (isinstance(value, Path) and mimetypes.guess_type(value.name)[0] in IMAGE_TYPES)


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if pd.api.types.is_scalar(value):
        # pandas makes floats of a column of whole numbers as soon as one is missing.
        is_whole = isinstance(value, float) and value.is_integer() and abs(value) < 2**53
        return "" if pd.isna(value) else str(int(value) if is_whole else value)
    # The repr of an array or a table leaves out its middle.
    return str(value.to_csv() if hasattr(value, "to_csv") else value.tolist() if hasattr(value, "tolist") else value)


class Columns:
    """A column for each field of the schema, or one named `value` if the answer has no fields."""

    def __init__(self, shape: Bailable) -> None:
        fields: Json = shape.value_schema.get("properties") or {}
        self._whole = not fields
        names = list(getattr(shape.kind, "model_fields", None) or getattr(shape.kind, "__dataclass_fields__", fields))
        self.schemas = dict(zip(names if len(names) == len(fields) else fields, fields.values(), strict=True)) or {
            "value": shape.value_schema
        }

    def values(self, value: Any) -> tuple[Any, ...]:
        if self._whole:
            return (_plain(value),)
        return tuple(
            _plain(value.get(name) if isinstance(value, dict) else getattr(value, name)) for name in self.schemas
        )

    def table(self, index: "pd.Index[Any]", answers: Sequence[Answer]) -> Table:
        columns = {
            name: _column([answer.values[at] if answer.values else None for answer in answers], schema)
            for at, (name, schema) in enumerate(self.schemas.items())
        }
        prefix = ""
        while {f"{prefix}status", f"{prefix}error"} & columns.keys():
            prefix += "pup_"
        columns[f"{prefix}status"] = pd.Series([answer.status for answer in answers], dtype="string")
        columns[f"{prefix}error"] = pd.Series([answer.error for answer in answers], dtype="string")
        return Table(pd.DataFrame(columns).set_axis(index))


def _plain(value: Any) -> Any:
    if isinstance(value, enum.Enum):
        return value.value
    if hasattr(value, "model_dump"):
        return value.model_dump()
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    return [_plain(item) for item in value] if isinstance(value, list) else value


def _column(values: list[Any], schema: Any) -> "pd.Series[Any]":
    schema = schema if isinstance(schema, dict) else {}
    options = [option for option in schema.get("anyOf", [schema]) if option.get("type") != "null"]
    schema = options[0] if len(options) == 1 else {}
    kinds = (
        [kind for kind in schema["type"] if kind != "null"]
        if isinstance(schema.get("type"), list)
        else [schema.get("type")]
    )
    column = pd.Series(values, dtype=object)
    # A value that its dtype cannot hold, such as a 30-digit number, keeps the column as objects.
    with suppress(ValueError, TypeError, OverflowError):
        choices = schema.get("enum", ())
        # A validator may have made a value that is none of the choices.
        if choices and all(isinstance(choice, str | None) for choice in choices) and set(values) <= {*choices, None}:
            return column.astype(pd.CategoricalDtype([choice for choice in choices if choice is not None]))
        if schema.get("format") in ("date", "date-time"):
            return pd.to_datetime(column, format="ISO8601")
        if len(kinds) == 1 and kinds[0] in _DTYPES:
            return column.astype(pd.api.types.pandas_dtype(_DTYPES[kinds[0]]))
    return column
