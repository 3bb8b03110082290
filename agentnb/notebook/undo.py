"""Remembers variables before the agent's code runs, and puts them back."""

import types
from dataclasses import dataclass, field
from typing import Any

from agentnb.engine.messages import Json
from agentnb.notebook import python_code
from agentnb.notebook.copies import Copy, copies_of

_ABSENT = types.ModuleType("absent")
_HEADINGS = ("Restored", "Removed", "Left, because you changed them since", "Left, because they could not be copied")


@dataclass
class _State:
    value: Any
    copies: dict[int, Copy]


@dataclass
class _Variable:
    before: _State
    after: _State
    left_as: dict[int, Copy] = field(default_factory=dict)
    """How the code left the objects that the variable held before it."""

    def altered(self) -> list[Copy]:
        return [copy for key, copy in self.before.copies.items() if not copy.same_as(self.left_as.get(key, copy))]

    @property
    def is_changed(self) -> bool:
        return self.before.value is not self.after.value or bool(self.altered())


class Snapshot:
    """The variables that one run's code named, from before it and after it."""

    def __init__(self, namespace: Json) -> None:
        self._namespace = namespace
        self._variables: dict[str, _Variable] = {}
        self._assigned: set[str] = set()
        self.wrote_outside = False

    def _state(self, name: str) -> _State:
        value = self._namespace.get(name, _ABSENT)
        return _State(value, copies_of(value))

    def before(self, code: str) -> None:
        for name in python_code.names(code) - self._variables.keys():
            self._variables[name] = _Variable(state := self._state(name), state)
        self.wrote_outside = self.wrote_outside or python_code.visibly_writes(code)

    def after(self, code: str) -> None:
        self._assigned |= python_code.changed(code)
        for name, variable in self._variables.items():
            variable.after = after = self._state(name)
            variable.left_as = {
                key: after.copies.get(key) or copy.again() for key, copy in variable.before.copies.items()
            }

    def overwritten(self) -> set[str]:
        """The variables that were there before, and that the code has visibly changed."""
        assigned = {name: self._variables[name] for name in self._assigned}
        return {name for name, one in assigned.items() if one.before.value is not _ABSENT and one.is_changed}

    def created(self) -> dict[str, int]:
        """The new variables, each with its object's id."""
        return {name: id(one.after.value) for name, one in self._variables.items() if one.before.value is _ABSENT}

    def restore(self) -> list[str]:
        """Put back what can be, and say what was done and what was left."""
        restored, removed, touched, uncopied = lists = [list[str]() for _ in _HEADINGS]
        left = [copy for one in self._variables.values() for copy in (one.left_as | one.after.copies).values()]
        # An object that the user has changed since is left alone under every one of its names.
        edited = {id(copy.value) for copy in left if not copy.same_as(copy.again())}
        for name, variable in sorted(self._variables.items()):
            before, after, altered = variable.before, variable.after, variable.altered()
            is_rebound = before.value is not after.value
            if any(not copy.is_whole for copy in (altered if is_rebound else before.copies.values())):
                uncopied.append(name)
            fixable = [copy for copy in altered if copy.is_whole and id(copy.value) not in edited]
            if not (is_rebound or altered) or (before.value is _ABSENT and isinstance(after.value, types.ModuleType)):
                continue
            if self._namespace.get(name, _ABSENT) is not after.value or not edited.isdisjoint(after.copies):
                touched.append(name)
            elif before.value is _ABSENT:
                del self._namespace[name]
                removed.append(name)
            elif is_rebound or fixable:
                for copy in fixable:
                    copy.put_back()
                self._namespace[name] = before.value
                restored.append(name)
        self._variables = {}
        lines = [f"{heading}: {', '.join(names)}." for heading, names in zip(_HEADINGS, lists, strict=True) if names]
        return lines + ["What the code wrote to files, databases or the network is not undone."] * self.wrote_outside
