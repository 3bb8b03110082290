"""The memory table: search, add, edit and delete in the active project."""

from typing import Any

import ipywidgets as ui

from agentnb.notebook.widgets.base import Part, button
from agentnb.store.memory import MemoryEntry

ROWS = 12


class MemoryTable(Part):
    def __init__(self) -> None:
        super().__init__()
        self.query = ui.Text(placeholder="Search memories", layout={"width": "auto"})
        self.query.observe(lambda _: self.refresh(), "value")
        self.new = ui.Text(placeholder="A new memory", layout={"flex": "1", "width": "auto"})
        self.rows = ui.VBox()
        self._listed: list[MemoryEntry] | None = None
        self.children = [self.query, self.rows, ui.HBox([self.new, button("Add", self._add)]), self.note]
        self.watch()

    def refresh(self) -> None:
        with self.reporting():
            place = self.notebook.agent.place()
            shelf = place.shelf()
            entries = place.search(shelf, self.query.value, ROWS) if self.query.value.strip() else shelf.newest(ROWS)
            # Redrawing an unchanged list would throw away an edit in progress.
            if entries != self._listed:
                old, self._listed = self.rows.children, entries
                self.rows.children = [self._row(entry) for entry in entries]
                for widget in [part for row in old for part in (*row.children, row)]:
                    widget.close()
            self.say(f"{len(entries)} of {len(shelf):,} memories in {place.project_id or 'solo mode'}")

    def _row(self, entry: MemoryEntry) -> Any:
        text = ui.Textarea(
            entry.content, rows=1 + min(3, len(entry.content) // 90), layout={"flex": "1", "width": "auto"}
        )

        def change(content: str | None) -> None:
            with self.reporting():
                shelf = self.notebook.agent.place().shelf()
                if content is None:
                    shelf.forget(entry.id)
                else:
                    shelf.edit(entry.id, content)
                self.notebook.announce()

        source = ui.Label(entry.source, layout={"width": "3.5em"})
        return ui.HBox(
            [text, source, button("Save", lambda: change(text.value)), button("Delete", lambda: change(None))]
        )

    def _add(self) -> None:
        with self.reporting():
            self.notebook.agent.place().shelf().add(MemoryEntry(self.new.value))
            self.new.value = ""
            self.notebook.announce()
