"""Where sessions are kept: in memory, on disk or in Redis. Each is an append-only log, so no worker loses a turn."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Protocol

from agentnb.engine.errors import SetupError, StoreError, require
from agentnb.engine.messages import Json, digest
from agentnb.engine.session import FORMAT_VERSION, Session, decode, encode
from agentnb.store.journal import Journal

MAX_ID_CHARACTERS = 1000
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError)


class SessionStore(Protocol):
    """Implement these three for a store of your own. `Session.to_dict` and `from_dict` give the data."""

    def get(self, session_id: str) -> Session | None: ...

    def create(self, session_id: str | None = None) -> Session: ...

    def save(self, session: Session) -> None: ...


def check_id(session_id: object) -> None:
    if not isinstance(session_id, str) or not 0 < len(session_id) <= MAX_ID_CHARACTERS:
        raise SetupError(f"A session id is text of 1 to {MAX_ID_CHARACTERS} characters.")


class LogStore(ABC):
    """A subclass keeps a list of records for each session."""

    @abstractmethod
    def refresh(self, session: Session) -> None:
        """Apply the records after the session's cursor, and move the cursor."""

    @abstractmethod
    def _append(self, session_id: str, records: list[Json]) -> tuple[int, int]:
        """Add records atomically, and return the cursors before and after them."""

    @abstractmethod
    def _end(self, session_id: str) -> int:
        """The cursor after the last record."""

    @abstractmethod
    def delete(self, session_id: str) -> None: ...

    def still_holds(self, session: Session) -> bool:
        return bool(self._end(session.session_id) >= session.cursor)

    def get(self, session_id: str) -> Session | None:
        check_id(session_id)
        session = Session(session_id)
        self.refresh(session)
        return session if session.cursor else None

    def create(self, session_id: str | None = None) -> Session:
        session = Session(session_id)
        check_id(session.session_id)
        session.change({"session": session.session_id})
        self.save(session)
        return session

    def get_or_create(self, session_id: str | None = None) -> Session:
        return (self.get(session_id) if session_id else None) or self.create(session_id)

    def save(self, session: Session) -> None:
        with session.lock:
            if session.unsaved:
                start, end = self._append(session.session_id, session.unsaved)
                session.unsaved = []
                if start == session.cursor:
                    session.cursor = end


class InMemorySessionStore(LogStore):
    """Keeps sessions for the life of the process."""

    def __init__(self) -> None:
        self._logs: dict[str, list[Json]] = {}

    def refresh(self, session: Session) -> None:
        for record in self._logs.get(session.session_id, [])[session.cursor :]:
            session.apply(record)
            session.cursor += 1

    def _append(self, session_id: str, records: list[Json]) -> tuple[int, int]:
        log = self._logs.setdefault(session_id, [])
        log += records
        return len(log) - len(records), len(log)

    def _end(self, session_id: str) -> int:
        return len(self._logs.get(session_id, ()))

    def delete(self, session_id: str) -> None:
        self._logs.pop(session_id, None)


class DiskSessionStore(LogStore):
    """Keeps a JSON Lines file for each session in a folder."""

    def __init__(self, storage_dir: str | Path) -> None:
        self.folder = Path(storage_dir).expanduser().absolute()
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise StoreError(f"{self.folder} cannot hold sessions: {error.strerror}.") from None

    def path(self, session_id: str) -> Path:
        """An id is untrusted text. Only a UUID names its file directly."""
        name = session_id if re.fullmatch(r"[0-9a-f-]{36}", session_id) else digest(session_id)
        return self.folder / f"{name}.jsonl"

    def _journal(self, session_id: str) -> Journal:
        return Journal(self.path(session_id), "session file", FORMAT_VERSION, durable=True)

    def refresh(self, session: Session) -> None:
        journal = self._journal(session.session_id)
        for offset, end, record in journal.read(session.cursor) if journal.path.exists() else ():
            try:
                session.apply(decode(record))
            except _MALFORMED:
                raise journal.damaged(offset) from None
            session.cursor = end

    def _append(self, session_id: str, records: list[Json]) -> tuple[int, int]:
        offsets = self._journal(session_id).append(map(encode, records))
        return offsets[0], offsets[-1]

    def _end(self, session_id: str) -> int:
        return path.stat().st_size if (path := self.path(session_id)).exists() else 0

    def delete(self, session_id: str) -> None:
        self.path(session_id).unlink(missing_ok=True)


class TextLogStore(LogStore):
    """A store whose records are a list of JSON texts."""

    def _apply(self, session: Session, lines: Iterable[str | bytes], where: str) -> None:
        for line in lines:
            try:
                record = json.loads(line)
                if record["v"] > FORMAT_VERSION:
                    raise StoreError(f"{where} was written by a newer agentnb. Upgrade to open it.")
                session.apply(decode(record))
            except _MALFORMED:
                raise StoreError(f"{where} is damaged at record {session.cursor + 1}. It is left as it is.") from None
            session.cursor += 1

    def _lines(self, records: list[Json]) -> list[str]:
        return [json.dumps({"v": FORMAT_VERSION, **encode(record)}, default=str) for record in records]


class RedisSessionStore(TextLogStore):
    """Keeps a Redis list for each session. `client` is a URL or a redis.Redis, and `ttl` is in seconds of disuse."""

    def __init__(
        self, client: Any = "redis://localhost:6379/0", prefix: str = "agentnb:session:", ttl: int | None = None
    ) -> None:
        self._redis = require("redis", "redis")
        self._client = self._redis.from_url(client, socket_timeout=30) if isinstance(client, str) else client
        self.prefix, self.ttl = prefix, ttl

    def _key(self, session_id: str) -> bytes:
        return (self.prefix + session_id).encode(errors="backslashreplace")

    def _do(self, command: Any, *arguments: Any) -> Any:
        try:
            return command(*arguments)
        except self._redis.RedisError as error:
            raise StoreError(f"Redis failed ({error}). Check that it is running, and its address.") from None

    def refresh(self, session: Session) -> None:
        lines = self._do(self._client.lrange, self._key(session.session_id), session.cursor, -1)
        self._apply(session, lines, f"The Redis key {self.prefix}{session.session_id}")

    def _append(self, session_id: str, records: list[Json]) -> tuple[int, int]:
        batch = self._client.pipeline().rpush(self._key(session_id), *self._lines(records))
        if self.ttl:
            batch.expire(self._key(session_id), self.ttl)
        end = self._do(batch.execute)[0]
        return end - len(records), end

    def _end(self, session_id: str) -> int:
        return int(self._do(self._client.llen, self._key(session_id)))

    def delete(self, session_id: str) -> None:
        self._do(self._client.delete, self._key(session_id))
