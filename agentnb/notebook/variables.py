"""Describes the kernel's variables by name, type, shape and columns. No value is read, and no repr is called."""

import re
import sys
import types
from collections.abc import Collection, Mapping, Sequence
from itertools import islice
from typing import Any

from agentnb.engine.messages import Fact, Message, digest
from agentnb.notebook import python_code

MAX_LISTED, MAX_COLUMNS, MAX_CHARACTERS = 40, 80, 6000
_KINDS = {"i": "int", "u": "int", "f": "float", "b": "bool", "M": "datetime", "m": "timedelta", "c": "complex"}
_SIZED = (list, tuple, dict, set, frozenset, range)
_MORE = "..."


def is_a(value: Any, module: str, *names: str) -> bool:
    """isinstance, without importing the library or touching a proxy's attributes."""
    loaded = sys.modules.get(module)
    return loaded is not None and issubclass(type(value), tuple(getattr(loaded, name) for name in names))


def _is_data(value: Any) -> bool:
    kind = type(value)
    if issubclass(kind, type | types.FunctionType):
        return bool(value.__module__ == "__main__")
    own = kind.__module__.startswith(("agentnb.", "typing")) and kind.__name__ != "Table"
    return not own and not issubclass(kind, types.ModuleType | types.BuiltinFunctionType | types.MethodType)


def _kind(dtype: Any) -> str:
    """A word that does not change with the version of pandas."""
    return "category" if dtype.name == "category" else _KINDS.get(dtype.kind, "text")


def _columns(names: Sequence[Any], kinds: Sequence[str], words: Collection[str]) -> str:
    shown = list(range(len(names)))
    if len(names) > MAX_COLUMNS:
        asked = [at for at, name in enumerate(names) if str(name) in words][: MAX_COLUMNS // 2]
        shown = sorted({*asked, *range(MAX_COLUMNS - len(asked))})
    listed = ", ".join(f"{_label(names[at])} ({kinds[at]})" for at in shown)
    return f"columns: {listed}" + (f", and {len(names) - len(shown):,} more" if len(shown) < len(names) else "")


def _label(name: Any) -> str:
    return repr(name if isinstance(name, str | int | tuple) else str(name))[:120]


def describe(value: Any, words: Collection[str] = ()) -> str:
    """`words` are the prompt's, and decide which columns of a very wide table are named."""
    kind = type(value)
    if is_a(value, "pandas", "DataFrame"):
        dtypes = value.dtypes.tolist()
        kinds = {id(dtype): dtype for dtype in dtypes}
        words_of = {key: _kind(dtype) for key, dtype in kinds.items()}
        columns = _columns(value.columns.tolist(), [words_of[id(dtype)] for dtype in dtypes], words)
        return f"DataFrame, {len(value)} rows{_index(value)}; {columns}"
    if is_a(value, "pandas", "Series"):
        # Its name is left out, since a row's name is a value of its table's index.
        return f"Series, {len(value)} rows ({_kind(value.dtype)}){_index(value)}"
    if is_a(value, "polars", "DataFrame"):
        columns = _columns(value.columns, [str(dtype.base_type()) for dtype in value.dtypes], words)
        return f"polars DataFrame, {value.height} rows; {columns}"
    if is_a(value, "polars", "Series"):
        return f"polars Series named {_label(value.name)}, {len(value)} rows ({value.dtype.base_type()})"
    if is_a(value, "numpy", "ndarray"):
        return f"numpy array of shape {value.shape} ({_kind(value.dtype)})"
    if is_a(value, "numpy", "generic"):
        return _kind(value.dtype)
    if kind is types.FunctionType:
        code = value.__code__
        return f"function({', '.join(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])})"
    if kind in _SIZED:
        return f"{kind.__name__} of {len(value)} items" if kind is not range else "range"
    if issubclass(kind, type):
        return "class"
    library = kind.__module__.partition(".")[0]
    return kind.__name__ if library in ("builtins", "__main__") else f"{library} {kind.__name__}"


def _index(table: Any) -> str:
    names = [_label(name) for name in table.index.names if name is not None]
    return f"; index: {', '.join(names)}" if names else "; indexed by date" if table.index.dtype.kind == "M" else ""


class Variables:
    """The variables at the start of one turn. It is also the tape's condition that the ones that matter still match."""

    name = "variables"

    def __init__(self, namespace: Mapping[str, Any], hidden: Collection[str], prompt: str) -> None:
        self._words = set(re.findall(r"\w+", prompt)) - {"a", "A", "I"}
        self._values = {
            name: value
            for name, value in list(namespace.items())
            if isinstance(name, str) and not name.startswith("_") and name not in hidden and _is_data(value)
        }
        self._lines: dict[str, str] = {}
        self.named = sorted(self._words & self._values.keys())
        newest = list(reversed(self._values))
        tables = [name for name in newest if type(self._values[name]).__name__.endswith(("Frame", "Table"))]
        room, listed = MAX_CHARACTERS, list[str]()
        for name in islice(dict.fromkeys([*self.named, *tables, *newest]), MAX_LISTED):
            if len(self.line(name)) <= room or not listed:
                room -= len(self.line(name))
                listed.append(name)
        self.listed = sorted(listed)

    def line(self, name: str) -> str:
        if name not in self._lines:
            self._lines[name] = f"{name}: {describe(self._values[name], self._words)}" if name in self._values else ""
        return self._lines[name]

    def facts(self, told_before: Collection[Fact], namespace: Collection[str]) -> tuple[Fact, ...]:
        """The list for the model, which also says what has gone since the last turn and what was left out."""
        facts = [Fact("variable", name, self.line(name)) for name in self.listed]
        gone = [
            fact.id for fact in told_before if fact.kind == "variable" and fact.id != _MORE and fact.id not in namespace
        ]
        facts += [Fact("variable", name, f"{name}: deleted") for name in gone]
        if left_out := len(self._values) - len(self.listed):
            facts.append(Fact("variable", _MORE, f"({left_out} more variables are not listed)"))
        return tuple(facts)

    def key(self) -> str:
        return digest([self.line(name) for name in self.named])

    def _whole_list(self) -> str:
        return digest([self.line(name) for name in self.listed])[:8]

    def capture(self, asked: Sequence[Message], whole: Sequence[Message]) -> dict[str, str]:
        calls = [call for message in whole for call in message.calls if call.name == "python"]
        if not calls:
            return {} if whole[-1].calls else {_MORE: self._whole_list()}
        needed, made = set[str](), set[str]()
        for code in (str(call.arguments.get("code", "")) for call in calls):
            needed |= python_code.read_first(code) - made
            made |= python_code.bound(code)
        return {name: digest(self.line(name))[:8] for name in sorted(needed.intersection(self.listed))}

    def differs(self, recorded: Any, when: float, asked: Sequence[Message]) -> str | None:
        for name, then in (recorded or {}).items():
            if then != (self._whole_list() if name == _MORE else digest(self.line(name))[:8]):
                return "the list of variables" if name == _MORE else f"the variable {name}"
        return None
