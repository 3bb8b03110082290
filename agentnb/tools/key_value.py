"""A pup's `memory` tool: values under keys, in a JSON file if one is named, and in the database otherwise."""

import json
from pathlib import Path
from typing import Literal

from agentnb.engine import scope
from agentnb.engine.errors import ToolError
from agentnb.engine.messages import Json
from agentnb.engine.secrets import redact
from agentnb.engine.settings import Settings
from agentnb.engine.tool import ToolDef, as_text
from agentnb.store.drafts import write_draft
from agentnb.store.memory import MemoryEntry
from agentnb.tools.function import function_tool
from agentnb.tools.place import Place


def memory(action: Literal["remember", "recall", "forget", "list"], key: str = "", value: str = "") -> str:
    """Remember a value under a key, recall or forget it, or list the keys."""
    if action != "list" and not key.strip():
        raise ToolError("Give a key.")
    if action == "remember" and not value.strip():
        raise ToolError("Give the value to remember.")
    settings = scope.current().settings or Settings()
    change = {"remember": (key.strip(), redact(value)), "forget": (key.strip(), None)}.get(action)
    values = _in_file(Path(file), change) if (file := settings.get("memory_file")) else _in_database(settings, change)
    if action == "list":
        return ", ".join(sorted(values)) or "Nothing is remembered."
    if action == "recall":
        return as_text(values.get(key.strip(), f"Nothing is remembered under {key!r}. The keys: {sorted(values)[:50]}"))
    return f"Remembered {key!r}." if action == "remember" else f"Forgot {key!r}."


def _in_file(path: Path, change: tuple[str, str | None] | None) -> Json:
    import filelock

    path.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(path.with_name(f".{path.name}.lock")):
        try:
            values: Json = dict(json.loads(path.read_bytes().strip() or b"{}").items()) if path.exists() else {}
        except (ValueError, AttributeError):
            raise ToolError(f"The memory file {path.name} is not a JSON object. It is left as it is.") from None
        if change:
            values = {key: value for key, value in (values | dict([change])).items() if key != change[0] or change[1]}
            write_draft(path, json.dumps(values, ensure_ascii=False, indent=2).encode()).replace(path)
    return values


def _in_database(settings: Settings, change: tuple[str, str | None] | None) -> Json:
    shelf = Place(settings).shelf("values")
    with shelf.database.writing():
        entries = {json.loads(entry.content)[0]: entry for entry in shelf.all()}
        if change and change[0] in entries:
            shelf.forget(entries.pop(change[0]).id)
        if change and change[1]:
            entries[change[0]] = shelf.add(MemoryEntry(json.dumps(change), source="agent"))
    return {key: json.loads(entry.content)[1] for key, entry in entries.items()}


def key_value_tool() -> ToolDef:
    return function_tool(memory)
