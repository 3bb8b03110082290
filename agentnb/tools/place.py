"""Where a run's built-in tools work: its settings, its project and its workspace."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from agentnb.engine.settings import Settings
from agentnb.store.database import FILE_NAME, Database, open_database
from agentnb.store.memory import MemoryEntry, Shelf
from agentnb.store.projects import ProjectContext


@dataclass
class Place:
    settings: Settings
    project: ProjectContext | None = None

    @property
    def project_id(self) -> str | None:
        return self.project.project_id if self.project else None

    @cached_property
    def database(self) -> Database:
        return open_database(self.settings.home())

    @property
    def has_database(self) -> bool:
        return (self.settings.home() / FILE_NAME).exists()

    @property
    def workspace(self) -> Path:
        return Path(self.settings.get("workspace_root", self.settings.folder)).resolve()

    def shelf(self, kind: str = "memory") -> Shelf:
        return Shelf(self.database, self.project_id, kind)

    def search(self, shelf: Shelf, query: str, limit: int, *, or_common: bool = True) -> list[MemoryEntry]:
        if not len(shelf):
            return []
        from agentnb.store.search import search

        if not self.settings.get("semantic_memory"):
            return search(shelf, query, limit, or_common=or_common)
        from agentnb.models.embeddings import embed

        return search(shelf, query, limit, embed, or_common=or_common)
