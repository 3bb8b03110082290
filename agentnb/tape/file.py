"""A tape file, indexed so that only offsets are held in memory."""

import os
import threading
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from agentnb.engine.errors import SetupError
from agentnb.engine.messages import Json
from agentnb.store.journal import Journal

FORMAT_VERSION = 1
_FIELDS = {"key", "id", "topic", "at"}


class Tape:
    """Entries are found by `key`, the hash of a whole request, and near misses by `topic`, its prompt and step."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.journal = Journal(path, "tape", FORMAT_VERSION)
        self.asked: Counter[str] = Counter()
        """How often each sampled request has been made in this process."""
        self.lock = threading.RLock()
        self._forget()

    def _forget(self) -> None:
        self._offsets: dict[int, tuple[int, ...]] = {}
        self._cursor, self._last_line = 0, (0, "")
        self._stamp: tuple[int, int] | None = None

    def refresh(self) -> None:
        """Take in what other kernels have added. A file that was rewritten is read again."""
        try:
            status = os.stat(self.path)
        except (FileNotFoundError, NotADirectoryError):
            self._forget()
            return
        with self.lock:
            if self._stamp == (status.st_size, status.st_mtime_ns):
                return
            if self._cursor and not self._still_ends_as_it_did():
                self._forget()
            for offset, end, entry in self.journal.read(self._cursor):
                if not entry.keys() >= _FIELDS:
                    raise self.journal.damaged(offset)
                self._index(offset, end, entry)
            self._stamp = status.st_size, status.st_mtime_ns

    def _still_ends_as_it_did(self) -> bool:
        offset, entry_id = self._last_line
        with self.path.open("rb") as file:
            file.seek(max(offset - 1, 0))
            starts_line = not offset or file.read(1) == b"\n"
            return starts_line and entry_id.encode() in file.readline() and file.tell() == self._cursor

    def _index(self, offset: int, end: int, entry: Json) -> None:
        key, topic = hash(entry["key"]), hash(entry["topic"])
        self._offsets[key] = (offset, *self._offsets.get(key, ()))
        self._offsets[topic] = (offset, *self._offsets.get(topic, ())[:19])
        self._cursor, self._last_line = end, (offset, entry["id"])

    def find(self, field: str, value: str) -> Iterator[Json]:
        """The entries with this key or topic, newest first. A later line with the same id replaces an earlier one."""
        self.refresh()
        seen = set()
        for offset in self._offsets.get(hash(value), ()):
            entry = self.journal.at(offset)
            if entry[field] == value and entry["id"] not in seen:
                seen.add(entry["id"])
                yield entry

    def add(self, *entries: Json) -> None:
        if not entries:
            return
        with self.lock:
            offsets = self.journal.append(entries)
            if offsets[0] == self._cursor:
                for (start, end), entry in zip(pairwise(offsets), entries, strict=True):
                    self._index(start, end, entry)

    def entries(self) -> list[Json]:
        self.refresh()
        return list({entry["id"]: entry for _, _, entry in self.journal.read()}.values()) if self._cursor else []


_open: dict[tuple[int, str], Tape] = {}


def open_tape(path: str | Path) -> Tape:
    """The one Tape for a file in this process. A file that is not a tape is refused before anything is written."""
    identity = os.getpid(), str(path)
    if (tape := _open.get(identity)) is None:
        tape = Tape(Path(path))
        if not tape.path.parent.is_dir():
            raise SetupError(f"There is no folder {tape.path.parent} to keep the tape in.")
        tape.refresh()
        tape = _open.setdefault(identity, tape)
    return tape


class Reel(Tape):
    """Collects the entries of a worker, to be carried back to the tape."""

    def __init__(self) -> None:
        super().__init__(Path())
        self.recorded: list[Json] = []

    def refresh(self) -> None:
        pass

    def add(self, *entries: Json) -> None:
        self.recorded += entries
