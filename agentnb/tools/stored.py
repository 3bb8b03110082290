"""The `memory` and `notes` tools, which store and find entries in the active project."""

import json
from collections.abc import Iterable
from typing import Literal

from agentnb.engine.errors import SetupError, ToolError
from agentnb.engine.messages import Fact
from agentnb.engine.tool import ToolDef, ToolResult
from agentnb.store.memory import MemoryEntry, Shelf
from agentnb.tools.function import function_tool
from agentnb.tools.place import Place

MAX_LISTED = 100
_Type = Literal["approach", "learning", "key_step", "pattern", "preference", "decision", "context"]


def read_result(text: str, facts: Iterable[Fact]) -> ToolResult:
    """The tape compares such a read by what was read and who stored it, since its text grows from run to run."""
    return ToolResult(
        text, facts=tuple(Fact("stored", fact.id, "", fact.agent_stored_at) for fact in facts), key="read"
    )


def _listed(entries: list[MemoryEntry], total: int = 0) -> ToolResult:
    lines = [f"[{entry.id}] {entry.text}" for entry in entries] or ["Nothing was found."]
    more = [f"({total - len(entries)} older ones are left out.)"] if total > len(entries) else []
    return read_result("\n".join(lines + more), (entry.fact() for entry in entries))


def _store(shelf: Shelf, entry: MemoryEntry) -> ToolResult:
    try:
        return ToolResult(f"Stored, with the id {shelf.add(entry).id}.", key="stored")
    except SetupError as error:
        raise ToolError(str(error)) from None


def memory_tool(place: Place) -> ToolDef:
    def memory(
        action: Literal["store", "search", "list", "export", "set_project"],
        content: str = "",
        query: str = "",
        title: str = "",
        memory_type: _Type = "context",
        tags: list[str] | None = None,
        project_id: str = "",
        limit: int = 10,
    ) -> ToolResult:
        """Store a fact (content) for later sessions, or search stored facts (query)."""
        if project_id and project_id != place.project_id:
            raise ToolError("Only the user can switch project. Leave out project_id.")
        shelf, limit = place.shelf(), max(1, min(limit, MAX_LISTED))
        if action == "store":
            return _store(shelf, MemoryEntry(content, title, memory_type, tags or [], "agent"))
        if action == "search":
            return _listed(place.search(shelf, query or content or title, limit))
        if action == "list":
            return _listed(shelf.newest(limit), len(shelf))
        if action == "export":
            entries = shelf.newest(1000)
            rows = [{"title": entry.title, "content": entry.content, "tags": entry.tags} for entry in entries]
            text = json.dumps({"total": len(shelf), "newest": rows}, ensure_ascii=False)
            return read_result(text, (entry.fact() for entry in entries))
        return ToolResult(f"The active project is {place.project_id or 'none'}.")

    return function_tool(memory)


def notes_tool(place: Place) -> ToolDef:
    def notes(
        action: Literal["add", "list", "search", "get", "delete"],
        title: str = "",
        content: str = "",
        query: str = "",
        note_id: str = "",
        tags: list[str] | None = None,
    ) -> ToolResult:
        """Keep notes for the user: add one, list or search them, or get or delete one by note_id."""
        shelf = place.shelf("notes")
        if action == "add":
            return _store(shelf, MemoryEntry(content or title, title, tags=tags or [], source="agent"))
        if action == "list":
            return _listed(shelf.newest(MAX_LISTED), len(shelf))
        if action == "search":
            return _listed(place.search(shelf, query or title or content, 10))
        if action == "delete":
            existed = shelf.forget(note_id)
            return ToolResult("The note is deleted." if existed else f"There is no note {note_id!r}.", key="deleted")
        if note := shelf.get(note_id):
            return _listed([note])
        raise ToolError(f"There is no note {note_id!r}. List the notes to see their ids.")

    return function_tool(notes)
