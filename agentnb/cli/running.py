"""`agentnb chat` and `agentnb cron`."""

import signal
import sys
import time
from concurrent.futures import Future, wait
from pathlib import Path

from agentnb.engine.errors import AgentnbError
from agentnb.engine.events import Event, ModelStarted
from agentnb.engine.scope import print_progress
from agentnb.engine.settings import Settings
from agentnb.notebook.markup import plain
from agentnb.store.jobs import Job, Jobs
from agentnb.tools.cron import local_time
from agentnb.tools.place import Place


def chat(folder: Path, model: str | None) -> int:
    from agentnb.agents.chain import Chain
    from agentnb.agents.face import Options

    def show_step(event: Event) -> None:
        if isinstance(event, ModelStarted):
            print_progress(f"{event.step_name}...")

    chain, failed = Chain.from_folder(folder), False
    while True:
        try:
            text = input("> " if sys.stdin.isatty() else "").strip()
        except EOFError:
            text = "exit"
        if text in ("exit", "quit"):
            return int(failed)
        if not text:
            continue
        try:
            answer = chain.respond(
                text, Options(listeners=[show_step], overrides={"model": model} if model else {})
            ).text
            stream = sys.stdout
        except (AgentnbError, KeyboardInterrupt) as error:
            answer, stream, failed = str(error) or "Stopped.", sys.stderr, True
        print_progress("")
        print(plain(answer), file=stream, flush=True)


def cron(what: str, once: bool) -> None:
    from agentnb.agents.scheduler import POLL_SECONDS, Scheduler

    if what == "list":
        jobs = Jobs(Place(Settings()).database)
        for job in jobs.all():
            print(plain(f"{job.id}  {job.name}  {job.cron}  next: {local_time(job.next_run, job.timezone)}"))
        print(f"Runners alive: {jobs.live_runners()}")
        return
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    scheduler = Scheduler()
    running: set[Future[tuple[Job, str, str]]] = set()
    try:
        while True:
            running.update(started := scheduler.tick())
            if once and not running and not started:
                return
            if not running:
                time.sleep(POLL_SECONDS)
            done, running = wait(running, POLL_SECONDS)
            for job, status, result in map(Future.result, done):
                print(plain(f"{job.name}: {status}: {result}"), flush=True)
    finally:
        scheduler.leave()
