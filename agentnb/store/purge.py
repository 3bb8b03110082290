"""Erases what is stored for a project or a folder."""

import shutil
from pathlib import Path

from agentnb.store.database import Database
from agentnb.store.folders import folder_key, private_folder
from agentnb.store.memory import Shelf


def session_owner(project: str | None, folder: str | Path) -> str:
    return f"project {project}" if project else f"folder {folder_key(folder)}"


def erase_project(database: Database, project: str) -> None:
    """Its memories, notes, jobs and named sessions, and the project itself."""
    with database.writing() as connection:
        _erase_shelves(database, "project = ?", project)
        connection.execute("DELETE FROM jobs WHERE project = ?", (project,))
        connection.execute("DELETE FROM session_records WHERE owner = ?", (session_owner(project, ""),))
        connection.execute("DELETE FROM projects WHERE id = ?", (project,))


def erase_folder(database: Database, homes: set[Path], folder: Path) -> None:
    """Its private tapes, approvals, jobs, named sessions and chain exchanges."""
    with database.writing() as connection:
        _erase_shelves(database, "folder = ?", folder_key(folder))
        connection.execute("DELETE FROM jobs WHERE folder = ?", (str(folder.resolve()),))
        connection.execute("DELETE FROM session_records WHERE owner = ?", (session_owner(None, folder),))
    for home in homes:
        shutil.rmtree(private_folder(home, folder))


def _erase_shelves(database: Database, condition: str, value: str) -> None:
    for project, kind, folder in database.query(f"SELECT project, kind, folder FROM shelves WHERE {condition}", value):
        Shelf(database, project or None, kind, folder).clear()
    database.query(f"DELETE FROM shelves WHERE {condition}", value)
    # The index keeps the words of deleted entries until it is merged.
    database.query("INSERT INTO entry_words (entry_words) VALUES ('optimize')")
