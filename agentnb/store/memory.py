"""Memories and notes, each kind on its own shelf in each project."""

import json
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from agentnb.engine.errors import SetupError
from agentnb.engine.messages import Fact, clip, digest
from agentnb.engine.secrets import redact
from agentnb.store.database import Database
from agentnb.store.words import index_text

MEMORY_TYPES = ("approach", "learning", "key_step", "pattern", "preference", "decision", "context")
MAX_ENTRY_CHARACTERS = 200_000
SHELF_BITS = 32
"""An entry's place is its shelf's number above its own, so a shelf is one range of the index, in the order stored."""


@dataclass
class MemoryEntry:
    """The id is a hash of the project and the text. Storing twice is harmless, and every machine agrees on it."""

    content: str
    title: str = ""
    memory_type: str = "context"
    tags: list[str] = field(default_factory=list)
    source: str = "user"
    """Who stored it: user or agent."""
    created: float = 0.0
    id: str = ""
    project_id: str | None = None
    relevance: float = 0.0

    @property
    def text(self) -> str:
        return (
            self.content if self.content.startswith(self.title.removesuffix("...")) else f"{self.title}: {self.content}"
        )

    def fact(self) -> Fact:
        limit = 600 * len(self.text) // len(self.text.encode(errors="replace"))
        return Fact("stored", self.id, f"- {clip(self.text, limit)}", self.created if self.source == "agent" else None)


def check_entry(entry: MemoryEntry) -> MemoryEntry:
    """The entry, tidied for storing."""
    if not isinstance(entry.content, str) or not entry.content.strip():
        raise SetupError("A memory needs some text as its content.")
    entry.title = str(entry.title or "")
    if len(entry.content) + len(entry.title) > MAX_ENTRY_CHARACTERS:
        raise SetupError(f"A memory holds at most {MAX_ENTRY_CHARACTERS:,} characters. Split it into several.")
    entry.memory_type = str(entry.memory_type).strip().lower().replace(" ", "_")
    if entry.memory_type not in MEMORY_TYPES:
        raise SetupError(f"{entry.memory_type!r} is no type of memory. The types are: {', '.join(MEMORY_TYPES)}.")
    entry.content, entry.title = redact(entry.content.strip()), redact(entry.title.strip())
    tags = [tag.strip(" []'\"") for tag in entry.tags.split(",")] if isinstance(entry.tags, str) else entry.tags
    entry.tags = [redact(str(tag).strip()) for tag in tags if str(tag).strip()]
    return entry


class Shelf:
    """One project's memories, its notes, or a chain's exchanges. None is the project of solo mode."""

    def __init__(self, database: Database, project: str | None, kind: str = "memory", folder: str = "") -> None:
        self.database, self.project, self.kind = database, project, kind
        self._name = (project or "", kind, folder)

    def extent(self) -> tuple[int, int, int]:
        """The place before the first entry, the number of the last one, and how many there are."""
        rows = self.database.query(
            "SELECT number, last, size FROM shelves WHERE (project, kind, folder) = (?, ?, ?)", *self._name
        )
        number, last, size = rows[0] if rows else (0, 0, 0)
        return number << SHELF_BITS, last, size

    def __len__(self) -> int:
        return self.extent()[2]

    def add(self, entry: MemoryEntry) -> MemoryEntry:
        """The entry as it is stored. The same text again adds its tags and its type to the one that is there."""
        with self.database.writing():
            self.add_all([entry])
            held = self.get(entry.id) or entry
            kind = held.memory_type if entry.memory_type == "context" else entry.memory_type
            merged = replace(held, memory_type=kind, tags=list(dict.fromkeys(held.tags + entry.tags)))
            if merged != held:
                self.forget(held.id)
                self.add_all([merged])
        return merged

    def add_all(self, entries: Iterable[MemoryEntry]) -> None:
        """Store all of the entries or none."""
        checked = [check_entry(entry) for entry in entries]
        with self.database.writing() as connection:
            connection.execute("INSERT OR IGNORE INTO shelves (project, kind, folder) VALUES (?, ?, ?)", self._name)
            base, first, _ = self.extent()
            last = first
            for entry in checked:
                entry.id = digest(self.project, self.kind, " ".join(entry.text.split()))[:12]
                entry.project_id, entry.created = self.project, entry.created or time.time()
                values = (entry.memory_type, entry.title, entry.content, json.dumps(entry.tags), entry.source)
                row = (base + last + 1, entry.id, *values, entry.created)
                if connection.execute("INSERT OR IGNORE INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row).rowcount:
                    last += 1
                    connection.execute(
                        "INSERT INTO entry_words (rowid, words) VALUES (?, ?)", (base + last, _words(entry))
                    )
            self._resize(last - first, last)

    def select(self, condition: str = "1", *values: Any, order: str = "place") -> dict[int, MemoryEntry]:
        base, last, _ = self.extent()
        rows = self.database.query(
            f"SELECT * FROM entries WHERE {condition} AND +place BETWEEN ? AND ? ORDER BY {order}"
            if values
            else f"SELECT * FROM entries WHERE place BETWEEN ? AND ? ORDER BY {order}",
            *(*values, base, base + last),
        )
        return {
            place: MemoryEntry(content, title, kind, json.loads(tags), source, created, entry_id, self.project)
            for place, entry_id, kind, title, content, tags, source, created in rows
        }

    def all(self) -> list[MemoryEntry]:
        return list(self.select().values())

    def newest(self, limit: int) -> list[MemoryEntry]:
        return list(self.select(order=f"place DESC LIMIT {int(limit)}").values())

    def at(self, places: Sequence[int]) -> dict[int, MemoryEntry]:
        return self.select("place IN (SELECT value FROM json_each(?))", json.dumps(list(places)))

    def get(self, entry_id: str) -> MemoryEntry | None:
        return next(iter(self.select("id = ?", entry_id.strip().lower()).values()), None)

    def forget(self, entry_id: str) -> bool:
        with self.database.writing():
            return self._remove(self.select("id = ?", entry_id.strip().lower())) > 0

    def clear(self) -> int:
        with self.database.writing():
            return self._remove(self.select())

    def edit(self, entry_id: str, content: str) -> MemoryEntry:
        """Replace an entry's text. Its id changes with it."""
        with self.database.writing():
            if (old := self.get(entry_id)) is None:
                raise SetupError(f"There is no memory {entry_id!r} here. `%memory` lists them.")
            self.forget(old.id)
            title = old.title if old.text != old.content else ""
            return self.add(MemoryEntry(content, title, old.memory_type, old.tags))

    def _remove(self, entries: dict[int, MemoryEntry]) -> int:
        with self.database.writing() as connection:
            for place, entry in entries.items():
                connection.execute("DELETE FROM entries WHERE place = ?", (place,))
                connection.execute(
                    "INSERT INTO entry_words (entry_words, rowid, words) VALUES ('delete', ?, ?)",
                    (place, _words(entry)),
                )
            self._resize(-len(entries), 0)
        return len(entries)

    def _resize(self, change: int, last: int) -> None:
        self.database.query(
            "UPDATE shelves SET size = size + ?, last = max(last, ?) WHERE (project, kind, folder) = (?, ?, ?)",
            *(change, last, *self._name),
        )


def _words(entry: MemoryEntry) -> str:
    return index_text(" ".join([entry.text, *entry.tags]))


def exchange_shelves(database: Database, project: str | None, folder: str) -> list[Shelf]:
    """Where chains have stored their exchanges: in the project or, without one, for the folder with this key."""
    where = (project or "", "" if project else folder)
    kinds = database.query("SELECT kind FROM shelves WHERE (project, folder) = (?, ?) AND kind LIKE 'chain %'", *where)
    return [Shelf(database, project, kind, where[1]) for (kind,) in kinds]


def projects_with_memories(database: Database) -> list[str | None]:
    return [project or None for (project,) in database.query("SELECT project FROM shelves WHERE kind = 'memory'")]


def is_stored(database: Database, stored_id: str) -> bool:
    """Whether a memory, note or job still exists, unedited."""
    return bool(
        database.query("SELECT 1 FROM entries WHERE id = ? UNION SELECT 1 FROM jobs WHERE id = ?", stored_id, stored_id)
    )
