"""Remembers variables before the agent's code runs, and puts them back."""

import io
import pickle
import sys
import types
from dataclasses import dataclass
from typing import Any

from agentnb.engine.messages import Json
from agentnb.notebook import python_code
from agentnb.notebook.variables import is_a

MAX_COPY_BYTES = 200_000_000
_ABSENT: Any = object()
_IMMUTABLE = (
    int,
    float,
    complex,
    str,
    bytes,
    frozenset,
    range,
    type,
    type(None),
    types.ModuleType,
    types.FunctionType,
    types.BuiltinFunctionType,
)


class _Limited(io.BytesIO):
    def write(self, data: Any) -> int:
        if self.tell() + memoryview(data).nbytes > MAX_COPY_BYTES // 10:
            raise OverflowError
        return super().write(data)


def _copy(value: Any) -> Any:
    """The value's contents, or None if they are too big to copy or of a kind that cannot be put back."""
    if is_a(value, "pandas", "DataFrame", "Series"):
        # From pandas 3 on, a shallow copy is free until one side changes.
        if not sys.modules["pandas"].__version__.startswith("2."):
            return value.copy(deep=False)
        return value.copy() if value.size * 8 <= MAX_COPY_BYTES else None
    if is_a(value, "polars", "DataFrame", "Series"):
        return value.clone()
    if is_a(value, "numpy", "ndarray"):
        return value.copy() if value.nbytes <= MAX_COPY_BYTES else None
    if isinstance(value, list | dict | set | bytearray):
        pickler = pickle.Pickler(buffer := _Limited(), pickle.HIGHEST_PROTOCOL)
        # Without its memo, a pickle depends on the contents alone, and can be compared.
        pickler.fast = True
        try:
            pickler.dump(value)
        except Exception:
            return None
        return buffer.getvalue()
    return None


def _same(one: Any, other: Any) -> bool:
    if one is None or other is None or isinstance(one, bytes):
        return bool(one is other or (isinstance(one, bytes) and one == other))
    if is_a(one, "numpy", "ndarray"):
        return bool(one.shape == other.shape and one.tobytes() == other.tobytes())
    return bool(_labels(one) == _labels(other) and one.equals(other))


def _labels(table: Any) -> list[Any]:
    """The names of a Series and of an index, which `equals` does not compare."""
    return [table.name if len(table.shape) == 1 else None, *(table.index.names if hasattr(table, "index") else ())]


def _put_back(value: Any, contents: Any) -> Any:
    """Restore in place, so that other names for the same object see it too."""
    if isinstance(contents, bytes):
        value.clear()
        (value.update if isinstance(value, dict | set) else value.extend)(pickle.loads(contents))
    elif is_a(value, "pandas", "DataFrame", "Series"):
        value._update_inplace(contents)
        if value.ndim == 1:
            value.name = contents.name
    elif is_a(value, "numpy", "ndarray") and value.shape == contents.shape and value.flags.writeable:
        value[...] = contents
    else:
        return contents
    return value


@dataclass
class _State:
    value: Any
    contents: Any

    @classmethod
    def of(cls, namespace: Json, name: str) -> "_State":
        value = namespace.get(name, _ABSENT)
        return cls(value, _copy(value))

    def matches(self, other: "_State") -> bool:
        return self.value is other.value and _same(self.contents, other.contents)


class Snapshot:
    """The variables that one run's code named, from before it and after it."""

    def __init__(self, namespace: Json) -> None:
        self._namespace = namespace
        self._before: dict[str, _State] = {}
        self._after: dict[str, _State] = {}
        self._assigned: set[str] = set()
        self.wrote_outside = False

    def before(self, code: str) -> None:
        for name in python_code.names(code) - self._before.keys():
            self._before[name] = _State.of(self._namespace, name)
        self.wrote_outside = self.wrote_outside or python_code.visibly_writes(code)

    def after(self, code: str) -> None:
        self._after |= {name: _State.of(self._namespace, name) for name in python_code.names(code)}
        self._assigned |= python_code.changed(code)

    def overwritten(self) -> set[str]:
        """The variables that were there before, and that the code has visibly changed."""
        states = {name: (self._before[name], self._after[name]) for name in self._assigned}
        return {
            name
            for name, (before, after) in states.items()
            if before.value is not _ABSENT and not before.matches(after)
        }

    def created(self) -> dict[str, int]:
        """The new variables, each with its object's id."""
        return {name: id(state.value) for name, state in self._after.items() if self._before[name].value is _ABSENT}

    def restore(self) -> list[str]:
        """Put back what can be, and say what was done and what was left."""
        done: dict[str, list[str]] = {
            "Restored": [],
            "Removed": [],
            "Left, because you changed them since": [],
            "Left, because they could not be copied": [],
        }
        restored, removed, touched, uncopied = done.values()
        now = {name: _State.of(self._namespace, name) for name in self._after}
        # An object that the user has changed since is left alone under every one of its names.
        edited = {
            id(state.value)
            for name, state in self._after.items()
            if now[name].value is state.value and not now[name].matches(state)
        }
        for name, after in sorted(self._after.items()):
            before = self._before[name]
            if before.value is after.value and before.contents is None and not _is_inert(before.value):
                uncopied.append(name)
            elif before.matches(after) or (isinstance(after.value, types.ModuleType) and before.value is _ABSENT):
                continue
            elif not now[name].matches(after):
                touched.append(name)
            elif before.value is _ABSENT:
                del self._namespace[name]
                removed.append(name)
            else:
                as_it_is = before.contents is None or id(before.value) in edited
                intact = as_it_is or _same(before.contents, _copy(before.value))
                self._namespace[name] = before.value if intact else _put_back(before.value, before.contents)
                restored.append(name)
        lines = [f"{heading}: {', '.join(names)}." for heading, names in done.items() if names]
        return lines + ["What the code wrote to files, databases or the network is not undone."] * self.wrote_outside


def _is_inert(value: Any) -> bool:
    is_scalar = type(value).__module__ in ("numpy", "datetime") and not is_a(value, "numpy", "ndarray")
    return value is _ABSENT or isinstance(value, _IMMUTABLE) or is_scalar
