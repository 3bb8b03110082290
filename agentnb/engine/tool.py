"""A tool, and the result of running one."""

import json
import re
import sys
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

from agentnb.engine.errors import SetupError, ToolError
from agentnb.engine.messages import Fact, Image, Json, Status, clip
from agentnb.engine.schema import check_arguments, validator_for
from agentnb.engine.scope import resolve

MAX_RESULT_CHARACTERS = 200_000
ADDED = "  # added by agentnb"
"""Ends a line that mending adds, and that the model is not shown, since it would copy it."""
PLOT_SHOWN = "[A plot is now shown to the user.]"
_LEGAL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


@dataclass
class ToolResult:
    """What the model is told. `facts` and `key` are for the tape, as in a Message."""

    text: str
    status: Status = "ok"
    images: tuple[Image, ...] = ()
    facts: tuple[Fact, ...] = ()
    key: str | None = None
    ends_run: bool = False


@dataclass
class ToolDef:
    """A function that the model may call. `parameters` is the JSON Schema of its keyword arguments."""

    name: str
    description: str
    parameters: Json
    handler: Callable[..., Any]
    requires_confirmation: bool = False
    _: KW_ONLY
    reads_world: bool = False
    """It reads the clock, the web or the like, so replay mode serves its result from the tape."""
    warning: str | None = None
    """Why each call must be asked about, even under auto-approval."""
    language: str | None = None
    """Its one argument is code in this language, which a model without native calls writes as a fenced block."""
    convert: Callable[[Json], Json] | None = None
    """Checks the arguments and builds Python values from them, in place of a check against `parameters`."""
    mend: Callable[[str], str] | None = None
    """Mends the usual slips in such a block. A model with native calls never has its code changed."""

    def __post_init__(self) -> None:
        if not _LEGAL_NAME.fullmatch(self.name):
            raise SetupError(f"A tool's name is 1 to 64 letters, digits, '_' or '-', which {self.name!r} is not.")
        if not callable(self.handler):
            raise SetupError(f"The handler of the tool {self.name!r} is not a function.")
        self.parameters = {"type": "object", "properties": {}, **self.parameters}
        if self.convert is None:
            validator_for(json.dumps(self.parameters))

    def describe(self) -> Json:
        return {"name": self.name, "description": self.description, "parameters": self.parameters}

    def check(self, arguments: Json) -> Json:
        """The keyword arguments for the handler. Raises ValueError, saying what is wrong."""
        return self.convert(arguments) if self.convert else check_arguments(self.parameters, arguments)

    def run(self, arguments: Json) -> ToolResult:
        """Call the handler. Whatever it raises, short of an interrupt, becomes the result."""
        try:
            value = resolve(self.handler(**arguments))
            return value if isinstance(value, ToolResult) else ToolResult(as_text(value))
        except ToolError as error:
            return ToolResult(str(error), "error")
        except (Exception, SystemExit) as error:
            return ToolResult(f"{type(error).__name__}: {error}", "error")


def as_text(value: Any) -> str:
    """What the model reads for a value: JSON where that works, and a summary of a large table."""
    if isinstance(value, str):
        return clip(value, MAX_RESULT_CHARACTERS)
    if (pandas := sys.modules.get("pandas")) and isinstance(value, pandas.DataFrame | pandas.Series):
        return _table_text(value)
    if hasattr(value, "shape") and value.shape != ():
        return clip(f"{type(value).__name__} of shape {value.shape}\n{value}", 4000)
    try:
        text = json.dumps(value, ensure_ascii=False, default=_plain)
    except (TypeError, ValueError):
        text = repr(value)
    return clip(text, MAX_RESULT_CHARACTERS)


def _plain(value: Any) -> Any:
    if hasattr(value, "shape"):
        return value.item() if value.shape == () else as_text(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    from pydantic_core import to_jsonable_python

    return to_jsonable_python(value, fallback=str)


def _table_text(table: Any) -> str:
    frame = table.to_frame("" if table.name is None else table.name) if table.ndim == 1 else table
    rows, columns = frame.shape
    text: str = frame.to_string(max_rows=40, min_rows=10, max_cols=30, max_colwidth=100)
    if rows > 40 or columns > 30:
        text += f"\n[{rows:,} rows x {columns:,} columns; the middle is left out]"
    return text
