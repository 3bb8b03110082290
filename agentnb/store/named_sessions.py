"""The sessions that cells name with --session, kept in the database under their project or folder."""

from agentnb.engine.messages import Json
from agentnb.engine.session import Session
from agentnb.store.database import Database
from agentnb.store.sessions import TextLogStore


class NamedSessions(TextLogStore):
    def __init__(self, database: Database, owner: str) -> None:
        self._database, self._owner = database, owner

    def refresh(self, session: Session) -> None:
        rows = self._database.query(
            "SELECT record FROM session_records WHERE owner = ? AND session = ? AND number >= ? ORDER BY number",
            *(self._owner, session.session_id, session.cursor),
        )
        self._apply(session, (row[0] for row in rows), f"The session {session.session_id!r} in {self._database.path}")

    def _append(self, session_id: str, records: list[Json]) -> tuple[int, int]:
        with self._database.writing() as connection:
            start = self._end(session_id)
            rows = [(self._owner, session_id, number, line) for number, line in enumerate(self._lines(records), start)]
            connection.executemany("INSERT INTO session_records VALUES (?, ?, ?, ?)", rows)
        return start, start + len(records)

    def _end(self, session_id: str) -> int:
        last = "SELECT coalesce(max(number) + 1, 0) FROM session_records WHERE owner = ? AND session = ?"
        return int(self._database.query(last, self._owner, session_id)[0][0])

    def delete(self, session_id: str) -> None:
        with self._database.writing() as connection:
            connection.execute("DELETE FROM session_records WHERE owner = ? AND session = ?", (self._owner, session_id))
