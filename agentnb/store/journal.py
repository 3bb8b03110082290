"""An append-only JSON Lines file that several processes can share. Tapes and session files are journals."""

import json
import logging
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from typing import BinaryIO

from agentnb.engine.errors import StoreError
from agentnb.engine.messages import Json
from agentnb.store.drafts import write_draft

log = logging.getLogger("agentnb")
_START = b'{"v":'
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=str).encode


class Journal:
    """Every line carries the format version as "v", so files can be joined and merged line by line."""

    def __init__(self, path: Path, kind: str, version: int, *, durable: bool = False) -> None:
        self.path, self.kind, self.version, self.durable = path, kind, version, durable

    def read(self, start: int = 0) -> Iterator[tuple[int, int, Json]]:
        """Each record after `start`, with its offset and its end. A line that a crash cut short is passed over."""
        with self._failures(), self.path.open("rb") as file:
            file.seek(start)
            for line in file:
                if self._is_torn(line, start):
                    return
                if line.strip():
                    yield start, start + len(line), self._parse(line, start)
                start += len(line)

    def at(self, offset: int) -> Json:
        with self._failures(), self.path.open("rb") as file:
            file.seek(offset)
            return self._parse(file.readline(), offset)

    def append(self, records: Iterable[Json]) -> list[int]:
        """Add all the records or none. Returns where each starts, and then where the last ends."""
        lines = list(map(self._line, records))
        data = b"".join(lines)
        with self._locked() as (file, size):
            start = self._mend_end(file, size)
            try:
                if file.write(data) != len(data):
                    raise OSError("the disk is full")
                if self.durable:
                    os.fsync(file.fileno())
            except OSError:
                file.truncate(start)
                raise
        return list(accumulate(map(len, lines), initial=start))

    def rewrite(self, keep: Callable[[Json], bool]) -> None:
        """Keep only some records, atomically."""
        with self._locked():
            kept = [record for _, _, record in self.read() if keep(record)]
            draft = write_draft(self.path, b"".join(map(self._line, kept)))
            if os.name != "nt":
                draft.replace(self.path)
        if os.name == "nt":
            # Windows will not replace a file that is open.
            draft.replace(self.path)

    def damaged(self, offset: int) -> StoreError:
        with self.path.open("rb") as file:
            number = file.read(offset).count(b"\n") + 1
        return StoreError(
            f"{self.path} is damaged at line {number}, or is not a {self.kind} in UTF-8. "
            "It is left as it is: mend that line, or move the file away."
        )

    def _line(self, record: Json) -> bytes:
        return _encode({"v": self.version, **record}).encode(errors="backslashreplace") + b"\n"

    def _parse(self, line: bytes, offset: int) -> Json:
        try:
            record: Json = json.loads(line)
            newer = record["v"] > self.version
        except (ValueError, LookupError, TypeError, RecursionError):
            raise self.damaged(offset) from None
        if newer:
            raise StoreError(f"{self.path} was written by a newer agentnb. It is left as it is: upgrade to open it.")
        return record

    def _is_torn(self, line: bytes, offset: int) -> bool:
        # A durable journal is created with its first line, so a broken first line is damage.
        if (
            line.endswith(b"\n")
            or b"\r" in line
            or not _START.startswith(line[: len(_START)])
            or (self.durable and not offset)
        ):
            return False
        try:
            json.loads(line)
        except ValueError:
            return True
        return False

    def _mend_end(self, file: BinaryIO, size: int) -> int:
        """Make the file end in a whole line, and return its size. The lock shows that nobody is still writing."""
        if size and file.seek(size - 1) >= 0 and file.read(1) != b"\n":
            file.seek(0)
            last = file.read().rpartition(b"\n")[2]
            if self._is_torn(last, size - len(last)):
                log.warning("%s ended in a line that a crash cut short. That line is dropped.", self.path)
                return file.truncate(size - len(last))
            return size + file.write(b"\n")
        return size

    @contextmanager
    def _locked(self) -> Iterator[tuple[BinaryIO, int]]:
        """The file, and its size."""
        from filelock import lock_descriptor

        while True:
            with self._failures(), open(self.path, "a+b", 0, opener=_owner_only) as file:
                lock_descriptor(file.fileno(), poll_interval=0.002)
                # Another process may have rewritten the file while this one waited.
                if os.path.samestat(status := os.fstat(file.fileno()), os.stat(self.path)):
                    yield file, status.st_size
                    return

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreError(f"The {self.kind} {self.path} cannot be used: {error.strerror or error}.") from None


def _owner_only(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
