"""Assembles Chat Completions tool calls from the fragments of a stream."""

import json
from contextlib import suppress

from agentnb.engine.messages import Json, ToolCall


class CallAssembler:
    """Copes with ids and indexes that are missing, repeated or all alike."""

    def __init__(self) -> None:
        self.found: list[Json] = []

    def add(self, fragment: Json, whole: bool) -> None:
        function = fragment.get("function") or {}
        call_id, index, name = fragment.get("id") or "", fragment.get("index"), function.get("name") or ""
        arguments = function.get("arguments")
        call = None if whole else self._continued(call_id, index, name)
        if call is None or (name and call["name"] and _starts_again(call, name, arguments)):
            call = {"id": call_id, "index": index, "name": "", "parts": [], "extra": None}
            self.found.append(call)
        call["name"] = name or call["name"]
        call["extra"] = fragment.get("extra_content") or call["extra"]
        if arguments:
            call["parts"].append(arguments)

    def _continued(self, call_id: str, index: int | None, name: str) -> Json | None:
        for call in reversed(self.found):
            if call_id and call["id"] == call_id and (index is None or call["index"] == index):
                return call
            if not call_id and (call["index"] == index if index is not None else not name):
                return call
        return None

    def finished(self) -> list[ToolCall]:
        return [ToolCall(call["name"], _arguments(call["parts"]), call["id"]) for call in self.found]


def _arguments(parts: list[object]) -> object:
    return parts[-1] if parts and not isinstance(parts[-1], str) else "".join(map(str, parts))


def _starts_again(call: Json, name: str, arguments: object) -> bool:
    """Whether a named fragment opens new arguments after finished ones, as a replayed or unnumbered call does."""
    if name != call["name"]:
        return True
    if not call["parts"] or (isinstance(arguments, str) and arguments and not arguments.lstrip().startswith("{")):
        return False
    so_far = _arguments(call["parts"])
    return bool(arguments) and (not isinstance(so_far, str) or _is_json(so_far))


def _is_json(text: str) -> bool:
    with suppress(ValueError):
        json.loads(text)
        return True
    return False
