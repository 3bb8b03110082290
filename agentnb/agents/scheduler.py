"""Runs scheduled jobs when they come due, in a kernel or from `agentnb cron run`."""

import atexit
import os
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any

from agentnb.engine import scope
from agentnb.engine.errors import AgentnbError, ApprovalNeeded, SetupError
from agentnb.engine.messages import digest
from agentnb.engine.settings import Settings
from agentnb.store.jobs import ALIVE_SECONDS, Job, Jobs
from agentnb.tools.place import Place

POLL_SECONDS = 2.0
MAX_AT_ONCE = 4

_private: dict[str, dict[str, Any]] = {}
"""For jobs made in this process: the key or model object that is never stored."""


class Scheduler:
    """Any number of these can watch one database. Each due job is claimed by exactly one."""

    def __init__(self) -> None:
        self.id = os.urandom(8).hex()
        self._running: list[Future[tuple[Job, str, str]]] = []
        self._last_beat = 0.0
        self._jobs: Jobs | None = None
        self._thread: threading.Thread | None = None

    def tick(self, now: float | None = None) -> "list[Future[tuple[Job, str, str]]]":
        """Start the jobs that are due. Each future gives the job, its status and its result."""
        place, now = Place(Settings()), now or time.time()
        if not place.has_database or place.settings.get("tape_mode") == "replay":
            return []
        self._jobs = jobs = Jobs(place.database)
        self._running = [future for future in self._running if not future.done()]
        if time.time() - self._last_beat > ALIVE_SECONDS / 3 and jobs.all():
            jobs.beat(self.id)
            self._last_beat = time.time()
        started = []
        for job in jobs.due(now):
            if len(self._running) < MAX_AT_ONCE and (run := jobs.claim(job, self.id, now)):
                unattended = scope.Scope(ask=lambda *_: None, progress=lambda _: None)
                started.append(scope.spawn(partial(_run, jobs, job, run), **vars(unattended)))
                self._running.append(started[-1])
        return started

    def start(self) -> None:
        """Keep ticking in the background for the life of this process."""
        if self._thread is None or not self._thread.is_alive():
            self._thread = threading.Thread(target=self._watch, daemon=True, name="agentnb-cron")
            self._thread.start()
            atexit.register(self.leave)

    def _watch(self) -> None:
        while True:
            # A busy or damaged database is reported when the user next touches it, not from this thread.
            with suppress(AgentnbError, OSError):
                self.tick()
            time.sleep(POLL_SECONDS)

    def leave(self) -> None:
        if self._jobs and self._last_beat:
            with suppress(AgentnbError):
                self._jobs.leave(self.id)


background = Scheduler()


def adopt(job: Job, settings: Settings) -> None:
    """See that a new job has something alive to run it."""
    key = settings.at(0, "api_key")
    _private[job.id] = (
        {"model": settings.get("model")} if job.setup["model_is_object"] else {"api_key": key} if key else {}
    )
    background.start()


def _run(jobs: Jobs, job: Job, run: int) -> tuple[Job, str, str]:
    try:
        status, result = "ok", _answer(job)
    except Exception as error:
        status, result = "failed", str(error) if isinstance(error, AgentnbError) else repr(error)
    jobs.finish(run, status, result)
    return job, status, result


def _answer(job: Job) -> str:
    from agentnb.agents.face import Options
    from agentnb.agents.smart import SmartAgent
    from agentnb.engine.approval import Approver
    from agentnb.store.folders import Approvals
    from agentnb.tools.cron import JOB_SETTINGS, approval_key

    if approval_key(job) not in Approvals(Settings(), job.folder):
        raise ApprovalNeeded("This job was not approved on this account. Schedule it again.")
    if job.setup["model_is_object"] and job.id not in _private:
        raise SetupError("This job's model was a Python object, which ended with its process. Schedule it again.")
    agent = SmartAgent(project_id=job.project or None)
    runner = Settings()
    key = runner.get("api_key") if digest(runner.get("api_key")) == job.setup.get("key") else None
    overrides = {name: job.setup.get(name) for name in JOB_SETTINGS} | {"api_key": key} | _private.get(job.id, {})
    overrides |= {
        "tape": "off",
        "home": runner.home(),
        "local_only": overrides["local_only"] or runner.get("local_only"),
    }
    options = Options(overrides=overrides, folder=job.folder, approver=Approver("all"), is_guest=True)
    place = Place(agent.settings(options), agent.place().project)
    options.tools = agent.toolkit.build(place, dict.fromkeys(job.setup["tools"]))
    return agent.respond(job.message, options).text
