"""Exports memories as JSON Lines, and imports them from that or from a DataFrame."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from agentnb.engine.errors import SetupError
from agentnb.engine.messages import Json
from agentnb.store.drafts import write_draft
from agentnb.store.memory import MemoryEntry, Shelf, check_entry

_ALIASES = {"memory": "content", "text": "content", "type": "memory_type"}


def export_memories(shelf: Shelf, path: Path) -> int:
    """Write every memory. Only an earlier export of the same project is overwritten."""
    entries = shelf.all()
    lines = "".join(json.dumps(_record(entry), ensure_ascii=False) + "\n" for entry in entries)
    try:
        if path.exists() and not _is_export(path, shelf.project):
            raise SetupError(
                f"{path} exists and is no export of these memories, so it is left alone. Choose another name."
            )
        write_draft(path, lines.encode()).replace(path)
    except OSError as error:
        raise SetupError(f"{path} cannot be written: {error.strerror}.") from None
    return len(entries)


def _is_export(path: Path, project: str | None) -> bool:
    with suppress(SetupError):
        return all("memory_type" in row and row.get("project_id", "") == project for _, row in _file_rows(path))
    return False


def _record(entry: MemoryEntry) -> Json:
    fields = {
        name: getattr(entry, name) for name in ("content", "title", "memory_type", "tags", "source", "project_id")
    }
    return fields | {"created": datetime.fromtimestamp(entry.created, UTC).isoformat()}


def import_memories(shelf: Shelf, source: Any) -> int:
    """Add the rows of a file or a DataFrame, all or none, and return their number. None is stored twice."""
    rows = _file_rows(Path(source).expanduser()) if isinstance(source, str | Path) else _frame_rows(source)
    entries = []
    for where, row in rows:
        named = {str(name).strip().lower().replace(" ", "_"): value for name, value in row.items()}
        aliased = {real: named[alias] for alias, real in _ALIASES.items() if alias in named}
        fields = {name: value for name, value in (aliased | named).items() if value not in (None, "")}
        try:
            if fields:
                entries.append(check_entry(_entry(fields)))
        except (SetupError, TypeError) as error:
            raise SetupError(f"{where}: {error} Nothing was imported.") from None
    shelf.add_all(entries)
    return len({entry.id for entry in entries})


def _entry(fields: Json) -> MemoryEntry:
    if "content" not in fields:
        raise SetupError(f"There is no `content`, only: {', '.join(fields)}.")
    entry = MemoryEntry(
        fields["content"], str(fields.get("title", "")), fields.get("memory_type", "context"), fields.get("tags", [])
    )
    entry.source = "agent" if fields.get("source") == "agent" else "user"
    if "created" in fields:
        try:
            created = datetime.fromisoformat(str(fields["created"]).strip())
        except ValueError:
            raise SetupError(f"`created` must be a date like 2027-01-31, not {fields['created']!r}.") from None
        entry.created = created.replace(tzinfo=created.tzinfo or UTC).timestamp()
    return entry


def _file_rows(path: Path) -> Iterator[tuple[str, Json]]:
    try:
        text = path.read_text("utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise SetupError(f"{path} cannot be read as UTF-8 text ({error}). Nothing was imported.") from None
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            row = json.loads(line)
        except (ValueError, RecursionError):
            row = None
        if not isinstance(row, dict):
            raise SetupError(
                f'{path}, line {number}: each line must be one JSON object, like {{"content": "..."}}. Nothing was '
                "imported. For a CSV file or a spreadsheet, load it with pandas and import the DataFrame."
            )
        yield f"{path}, line {number}", row


def _frame_rows(frame: Any) -> Iterable[tuple[str, Mapping[Any, Any]]]:
    if hasattr(frame, "to_dicts"):
        rows = frame.to_dicts()
    elif hasattr(frame, "columns") and hasattr(frame, "notna"):
        rows = frame.astype(object).where(frame.notna(), None).to_dict("records")
    else:
        raise SetupError(f"Memories come from a JSON Lines file or a DataFrame, not from a {type(frame).__name__}.")
    plain = [
        {name: value.tolist() if hasattr(value, "tolist") else value for name, value in row.items()} for row in rows
    ]
    return [(f"Row {number}", row) for number, row in enumerate(plain, 1)]
