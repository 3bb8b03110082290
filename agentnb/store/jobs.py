"""Scheduled jobs: when each is due, who runs it, and what came of it."""

import json
import time
from dataclasses import astuple, dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

from agentnb.engine.errors import SetupError
from agentnb.engine.messages import Fact, Json, clip, digest
from agentnb.engine.secrets import redact
from agentnb.store.database import Database

ALIVE_SECONDS = 90
"""A runner that has not been seen for this long is taken for dead."""
MAX_JOBS = 1000
_ALIASES = {"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@weekly": "0 0 * * 0", "@monthly": "0 0 1 * *"}


@dataclass
class Job:
    id: str
    project: str
    name: str
    message: str
    cron: str
    timezone: str
    setup: Json
    """The model, the workspace, and the tools that were approved for it."""
    folder: str
    source: str
    created: float
    next_run: float | None

    def fact(self) -> Fact:
        return Fact("stored", self.id, agent_stored_at=self.created if self.source == "agent" else None)


def zone(name: str | None) -> ZoneInfo:
    import tzlocal

    try:
        return ZoneInfo(name or tzlocal.get_localzone_name() or "UTC")
    except (LookupError, ValueError, OSError):
        raise SetupError(f"{name!r} is no time zone. Write one like Europe/Paris, America/New_York or UTC.") from None


def next_due(cron: str, timezone: str, after: float) -> float | None:
    """As Debian's cron: a time that a clock change skips runs just after it, and one that it repeats runs once."""
    from cronsim import CronSim, CronSimError

    try:
        if len(cron.split()) != 5:
            raise CronSimError("it needs five fields")
        due = (moment.timestamp() for moment in CronSim(cron, datetime.fromtimestamp(after, zone(timezone))))
        return next((moment for moment in due if moment > after), None)
    except CronSimError as error:
        raise SetupError(
            f"{cron!r} is not a cron expression ({error}). "
            "Write minute, hour, day, month and weekday, as in '0 9 * * 1-5'."
        ) from None


class Jobs:
    def __init__(self, database: Database) -> None:
        self._database = database

    def draft(
        self, project: str | None, name: str, message: str, cron: str, timezone: str | None, setup: Json, folder: str
    ) -> Job:
        """A checked job. Its id leaves out what differs between machines, so that a tape can name it."""
        cron, now = " ".join(_ALIASES.get(cron.strip().lower(), cron).split()), time.time()
        if not name.strip() or not message.strip():
            raise SetupError("A job needs a name and a message.")
        key = zone(timezone).key
        if (due := next_due(cron, key, now)) is None:
            raise SetupError(f"{cron!r} never comes due.")
        job_id = digest(project, name, message, cron, timezone, setup["tools"])[:12]
        if self._select("id = ? AND folder != ?", job_id, folder):
            job_id = digest(job_id, folder)[:12]
        return Job(job_id, project or "", redact(name), redact(message), cron, key, setup, folder, "agent", now, due)

    def add(self, job: Job) -> None:
        """Adding a job again keeps its schedule and its runs."""
        with self._database.writing() as connection:
            if connection.execute("SELECT count(*) FROM jobs WHERE id != ?", (job.id,)).fetchone()[0] >= MAX_JOBS:
                raise SetupError(f"There are already {MAX_JOBS} jobs. Remove some first.")
            values = [json.dumps(value) if isinstance(value, dict) else value for value in astuple(job)]
            connection.execute(
                "INSERT INTO jobs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) "
                "ON CONFLICT (id) DO UPDATE SET setup = excluded.setup",
                values,
            )

    def _select(self, condition: str, *values: object) -> list[Job]:
        jobs = [
            Job(*row) for row in self._database.query(f"SELECT * FROM jobs WHERE {condition} ORDER BY created", *values)
        ]
        for job in jobs:
            job.setup = json.loads(str(job.setup))
        return jobs

    def all(self) -> list[Job]:
        return self._select("1")

    def of(self, project: str | None) -> list[Job]:
        return self._select("project = ?", project or "")

    def due(self, now: float) -> list[Job]:
        return self._select("next_run <= ?", now)

    def remove(self, job_id: str) -> bool:
        with self._database.writing() as connection:
            return connection.execute("DELETE FROM jobs WHERE id = ?", (job_id,)).rowcount > 0

    def claim(self, job: Job, runner: str, now: float) -> int | None:
        """The number of a new run, unless another runner got there first. Missed runs merge into this one."""
        with self._database.writing() as connection:
            self.beat(runner)
            if any(status == "running" for _, status, _ in self.runs(job.id, 1)):
                return None
            moved = connection.execute(
                "UPDATE jobs SET next_run = ? WHERE id = ? AND next_run = ?",
                (next_due(job.cron, job.timezone, now), job.id, job.next_run),
            )
            if not moved.rowcount:
                return None
            return connection.execute(
                "INSERT INTO job_runs VALUES (NULL, ?, ?, ?, 'running', '')", (job.id, runner, now)
            ).lastrowid

    def finish(self, run: int, status: str, result: str) -> None:
        with self._database.writing() as connection:
            connection.execute(
                "UPDATE job_runs SET status = ?, result = ? WHERE number = ?", (status, clip(result, 50_000), run)
            )

    def runs(self, job_id: str, limit: int = 5) -> list[tuple[float, str, str]]:
        """The start, status and result of the latest runs, newest first."""
        return self._database.query(
            "SELECT started, iif(status = 'running' AND coalesce(seen, 0) < ?, 'interrupted', status), result "
            "FROM job_runs LEFT JOIN runners ON runner = runners.id WHERE job = ? ORDER BY number DESC LIMIT ?",
            *(time.time() - ALIVE_SECONDS, job_id, limit),
        )

    def beat(self, runner: str) -> None:
        with self._database.writing() as connection:
            connection.execute("DELETE FROM runners WHERE seen < ?", (time.time() - ALIVE_SECONDS,))
            connection.execute("INSERT OR REPLACE INTO runners VALUES (?, ?)", (runner, time.time()))

    def leave(self, runner: str) -> None:
        self._database.query("DELETE FROM runners WHERE id = ?", runner)

    def live_runners(self) -> int:
        return len(self._database.query("SELECT 1 FROM runners WHERE seen >= ?", time.time() - ALIVE_SECONDS))
