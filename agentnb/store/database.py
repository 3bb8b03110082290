"""The SQLite database in AGENTNB_HOME, and its numbered migrations."""

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from agentnb.engine.errors import StoreError

MIGRATIONS = [
    """
    CREATE TABLE projects (
        id TEXT PRIMARY KEY, title TEXT NOT NULL, goal TEXT NOT NULL, environment TEXT NOT NULL, key_files TEXT NOT NULL
    );
    CREATE TABLE shelves (
        number INTEGER PRIMARY KEY AUTOINCREMENT, project TEXT NOT NULL, kind TEXT NOT NULL, folder TEXT NOT NULL,
        last INTEGER NOT NULL DEFAULT 0, size INTEGER NOT NULL DEFAULT 0, UNIQUE (project, kind, folder)
    );
    CREATE TABLE entries (
        place INTEGER PRIMARY KEY, id TEXT NOT NULL, memory_type TEXT NOT NULL, title TEXT NOT NULL,
        content TEXT NOT NULL, tags TEXT NOT NULL, source TEXT NOT NULL, created REAL NOT NULL
    );
    CREATE UNIQUE INDEX entries_by_id ON entries (id, place >> 32);
    CREATE VIRTUAL TABLE entry_words USING fts5(
        words, content='', columnsize=0, tokenize="porter unicode61 remove_diacritics 2 categories 'L* N* M*'"
    );
    CREATE TABLE entry_vectors (place INTEGER PRIMARY KEY REFERENCES entries ON DELETE CASCADE, vector BLOB NOT NULL);
    CREATE TABLE jobs (
        id TEXT PRIMARY KEY, project TEXT NOT NULL, name TEXT NOT NULL, message TEXT NOT NULL, cron TEXT NOT NULL,
        timezone TEXT NOT NULL, setup TEXT NOT NULL, folder TEXT NOT NULL, source TEXT NOT NULL, created REAL NOT NULL,
        next_run REAL
    );
    CREATE TABLE job_runs (
        number INTEGER PRIMARY KEY, job TEXT NOT NULL REFERENCES jobs ON DELETE CASCADE, runner TEXT NOT NULL,
        started REAL NOT NULL, status TEXT NOT NULL, result TEXT NOT NULL
    );
    CREATE INDEX runs_by_job ON job_runs (job);
    CREATE TABLE runners (id TEXT PRIMARY KEY, seen REAL NOT NULL);
    CREATE TABLE session_records (
        owner TEXT NOT NULL, session TEXT NOT NULL, number INTEGER NOT NULL, record TEXT NOT NULL,
        PRIMARY KEY (owner, session, number)
    );
    """,
]
BUSY_SECONDS = 60
FILE_NAME = "agentnb.db"


class Database:
    """One connection per process. It keeps SQLite's rollback journal, because WAL is not safe on NFS."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.RLock()
        with self._failures():
            if not path.exists():
                path.touch(0o600)
            self.inode = path.stat().st_ino
            self._connection = sqlite3.connect(path, BUSY_SECONDS, isolation_level=None, check_same_thread=False)
            try:
                self._connection.executescript("PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON")
                if self._version() < len(MIGRATIONS):
                    self._migrate()
            except BaseException:
                self._connection.close()
                raise

    def _version(self) -> int:
        version: int = self._connection.execute("PRAGMA user_version").fetchone()[0]
        if version > len(MIGRATIONS):
            raise StoreError(f"{self.path} was written by a newer agentnb. It is left as it is: upgrade to open it.")
        return version

    def _migrate(self) -> None:
        with self.writing() as connection:
            for migration in MIGRATIONS[self._version() :]:
                for statement in migration.split(";"):
                    connection.execute(statement)
            connection.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")

    def query(self, sql: str, *values: Any) -> list[Any]:
        with self._lock, self._failures():
            return self._connection.execute(sql, values).fetchall()

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """A transaction that holds the write lock from its start. A nested one joins it."""
        with self._lock, self._failures():
            if self._connection.in_transaction:
                yield self._connection
                return
            with self._connection:
                self._connection.execute("BEGIN IMMEDIATE")
                self._version()
                yield self._connection

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except UnicodeEncodeError as error:
            raise StoreError(f"The text cannot be stored, since it is not valid Unicode ({error.reason}).") from None
        except (sqlite3.OperationalError, OSError) as error:
            raise StoreError(f"{self.path} cannot be used: {error}. Nothing was changed.") from None
        except sqlite3.DatabaseError as error:
            raise StoreError(
                f"{self.path} is damaged ({error}). It is left as it is: restore it, or move it away."
            ) from None


_open: dict[tuple[int, Path], Database] = {}
_opening = threading.Lock()


def open_database(home: Path) -> Database:
    path = home / FILE_NAME
    with _opening:
        database = _open.get((os.getpid(), path))
        if database is None or not path.exists() or path.stat().st_ino != database.inode:
            database = _open[os.getpid(), path] = Database(path)
    return database
