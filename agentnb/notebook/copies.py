"""Copies what an object holds, so that a change to it can be seen and put back."""

import operator
import sys
import types
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from agentnb.notebook.variables import is_a

MAX_BYTES, MAX_MEMBERS, MAX_OBJECTS = 200_000_000, 5_000_000, 200_000
_CONTAINERS = (list, dict, set, bytearray)
_CODE = (type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType)
_IMMUTABLE = (int, float, complex, str, bytes, frozenset, range, type(None), *_CODE)


@dataclass(slots=True)
class Copy:
    """One object. A container's copy holds the very same members, each of which has a copy of its own."""

    value: Any
    contents: Any
    is_whole: bool
    """If not, `contents` can only show some changes."""

    @classmethod
    def of(cls, value: Any) -> "Copy":
        contents = _contents(value)
        return cls(value, _signs_of_change(value) if contents is None else contents, contents is not None)

    def again(self) -> "Copy":
        return Copy.of(self.value) if self.is_whole else Copy(self.value, _signs_of_change(self.value), False)

    def same_as(self, other: "Copy") -> bool:
        one, two = self.contents, other.contents
        if type(one) is not type(two):
            return False
        if isinstance(one, list):
            return len(one) == len(two) and all(map(operator.is_, one, two))
        if isinstance(one, int | set | bytes):
            return bool(one == two)
        if is_a(one, "numpy", "ndarray"):
            return bool((one.shape, one.dtype) == (two.shape, two.dtype) and one.tobytes() == two.tobytes())
        return bool(_labels(one) == _labels(two) and one.equals(two))

    def put_back(self) -> None:
        """Restore in place, so that other names for the same object see it too."""
        value, contents = self.value, self.contents
        if isinstance(value, list | bytearray):
            value[:] = contents
        elif isinstance(value, dict | set):
            half = len(contents) // 2
            whole: Any = (
                contents if isinstance(value, set) else dict(zip(contents[:half], contents[half:], strict=True))
            )
            value.clear()
            value.update(whole)
        elif is_a(value, "numpy", "ndarray"):
            if value.shape != contents.shape:
                value.resize(contents.shape, refcheck=False)
            value[...] = contents
        elif is_a(value, "pandas", "DataFrame", "Series"):
            value._update_inplace(contents)
            value.attrs = contents.attrs
            if value.ndim == 1:
                value.name = contents.name
        else:
            # Polars keeps all of a table's state in one attribute.
            vars(value).update(vars(contents))


def copies_of(value: Any) -> dict[int, Copy]:
    """A copy of the value and of each changeable thing in it, by id. Past the limits, there is only a sign of it."""
    copies, waiting, members = dict[int, Copy](), _changeable([value]), 0
    while waiting:
        if id(one := waiting.pop()) in copies:
            continue
        if not isinstance(one, tuple):
            copies[id(one)] = Copy.of(one)
        inside = _members(one)
        members += len(inside)
        waiting += _changeable(inside)
        if members > MAX_MEMBERS or len(copies) + len(waiting) > MAX_OBJECTS:
            return {id(value): Copy(value, _signs_of_change(value), False)}
    return copies


def _changeable(values: Any) -> list[Any]:
    kinds = {kind for kind in set(map(type, values)) if not _is_inert(kind)}
    return [value for value in values if type(value) in kinds] if kinds else []


@lru_cache(maxsize=1024)
def _is_inert(kind: type) -> bool:
    is_array = any(base.__name__ == "ndarray" for base in kind.__mro__)
    is_scalar = kind.__module__.startswith(("numpy", "datetime", "decimal", "pandas._libs")) and not is_array
    return is_scalar or issubclass(kind, _IMMUTABLE) or kind.__name__ in ("Timestamp", "Timedelta")


def _members(value: Any) -> Any:
    if isinstance(value, list | tuple | dict):
        return value.values() if isinstance(value, dict) else value
    if not is_a(value, "pandas", "DataFrame", "Series") or value.empty:
        return ()
    # A copy of a table shares the lists and dicts in its cells.
    table = value.to_frame() if value.ndim == 1 else value
    nested = [at for at, dtype in enumerate(table.dtypes) if dtype == "O" and isinstance(table.iat[0, at], _CONTAINERS)]
    return [cell for at in nested for cell in table.iloc[:, at]]


def _contents(value: Any) -> Any:
    if isinstance(value, _CONTAINERS):
        if isinstance(value, dict):
            return [*value, *value.values()]
        return list(value) if isinstance(value, list) else set(value) if isinstance(value, set) else bytes(value)
    if is_a(value, "pandas", "DataFrame", "Series"):
        # From pandas 3 on, a shallow copy is free until one side changes.
        if not sys.modules["pandas"].__version__.startswith("2."):
            return value.copy(deep=False)
        return value.copy() if value.size * 8 <= MAX_BYTES else None
    if is_a(value, "polars", "DataFrame", "Series"):
        return value.clone()
    if is_a(value, "numpy", "ndarray") and value.flags.writeable and value.nbytes <= MAX_BYTES:
        return value.copy()
    return None


def _signs_of_change(value: Any) -> Any:
    """The size of a container, or the attributes of an object: fitting a model, for one, sets some."""
    if isinstance(value, (*_CONTAINERS, tuple)):
        return len(value)
    attributes = getattr(value, "__dict__", {})
    return [*attributes, *attributes.values()]


def _labels(table: Any) -> list[Any]:
    """What `equals` does not compare."""
    names = [list(axis.names) for axis in getattr(table, "axes", ())]
    own = [table.name, table.dtype] if len(table.shape) == 1 else list(table.dtypes)
    return [names, own, repr(getattr(table, "attrs", None))]
