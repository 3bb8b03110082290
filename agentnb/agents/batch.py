"""Runs a pup over many rows: a bounded number at once, each paid for once."""

import contextvars
import queue
import time
from collections import Counter
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import count, takewhile
from typing import Any

import pandas as pd
from tqdm import tqdm

from agentnb.agents.pup import Pup
from agentnb.agents.pup_answer import PupError
from agentnb.agents.row_job import Outcome, RowJob
from agentnb.agents.rows import Answer, Columns, Row, read_rows
from agentnb.agents.spending import Spending
from agentnb.engine import scope
from agentnb.engine.approval import always_allowed, confirm
from agentnb.engine.errors import SetupError
from agentnb.models.choose import connect, forget_servers
from agentnb.tape.choose import ROWS, choose_deck

MAX_CONCURRENCY, FAILURES_IN_A_ROW = 512, 20
_MISSING = Answer("skipped", error="The input is missing.")
_NOT_REACHED = Answer("skipped", error="The batch stopped before this row.")
_Ask = tuple[Row, int]
"""A prompt and, when sampling, which of the identical requests it is."""


class Batch:
    def __init__(
        self, pup: Pup, data: Any, concurrency: int, executor: Any, max_tokens: int | None, max_cost: float | None
    ) -> None:
        if not isinstance(concurrency, int) or not 1 <= concurrency <= MAX_CONCURRENCY:
            raise SetupError(f"concurrency must be a whole number from 1 to {MAX_CONCURRENCY}, not {concurrency!r}.")
        if hasattr(executor, "get_executor"):
            executor = executor.get_executor(pure=False)
        if executor is not None and not hasattr(executor, "submit"):
            raise SetupError("executor must be a concurrent.futures executor or a Dask client.")
        self.pup, self.concurrency, self.executor, self.settings = pup, concurrency, executor, pup.settings()
        self.stop, self.spending = scope.Stop(), Spending(pup, max_tokens, max_cost)
        deck = choose_deck(self.settings, ROWS)
        self.job = RowJob(pup, self.settings, Columns(pup.shape), deck, stop=self.stop, slow_down=self._slow_down)
        self.index, texts = read_rows(data)
        self._sampled: Counter[str] = Counter()
        self.rows = [(text, self._count(text)) if text else None for text in texts]
        self._places = {ask: at for at, ask in enumerate(dict.fromkeys(row for row in self.rows if row))}
        self.answers: dict[_Ask, Answer] = {}
        self._pending: dict[Future[Outcome], _Ask] = {}
        self._finished: queue.SimpleQueue[Future[Outcome]] = queue.SimpleQueue()
        self._allowed, self._slowed, self._failed = float(concurrency), 0.0, set[int]()
        self._started = self._shown = time.monotonic()

    def _count(self, text: Row) -> int:
        """When sampling, no rows merge. The tape counts these requests only at the end, so a stopped batch resumes."""
        if not self.settings.get("temperature"):
            return 0
        self._sampled[key := self.job.identity(text)] += 1
        return self._sampled[key] + (self.job.deck.tape.asked[key] if self.job.deck else 0)

    def run(self) -> pd.DataFrame:
        threads = ThreadPoolExecutor(self.concurrency, "agentnb-map")
        try:
            with scope.progress_area():
                try:
                    self._run_all(list(self._places), threads)
                finally:
                    self._wind_up()
                    scope.current().progress("")
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
            answers = [self.answers.get(row, _NOT_REACHED) if row else _MISSING for row in self.rows]
            self.pup.last_map = result = self.job.columns.table(self.index, answers)
        if self.job.deck:
            self.job.deck.tape.asked.update(self._sampled)
        counts = Counter(answer.status for answer in answers)
        listed = ", ".join(f"{counts[status]:,} {status}" for status in ("ok", "bailed", "failed", "skipped"))
        print(f"{len(answers):,} rows: {listed}")
        return result

    def _run_all(self, asks: list[_Ask], threads: Executor) -> None:
        self.job.approve = self._settle_approval() if asks else "none"
        recorded = {ask for ask in asks if self.job.is_recorded(*ask)}
        new = [ask for ask in asks if ask not in recorded]
        job, executor = self.job, self.executor or threads
        if new and not (job.deck and job.deck.replay_only):
            provider = connect(self.settings).provider
            self.spending.settle(provider, [text for text, _ in new])
            if not isinstance(executor, ThreadPoolExecutor):
                job = job.portable(provider)
            elif not self.pup.tools:
                # Threads that share the tape queue for it. Only a row of several steps has to record as it goes.
                job = job.off_tape()
        else:
            executor = threads
        self._replay([ask for ask in asks if ask in recorded], new, threads)
        for ask in new:
            self._submit(executor, job, ask)
        while self._pending:
            self._collect()

    def _replay(self, recorded: list[_Ask], new: list[_Ask], threads: Executor) -> None:
        is_settled = False
        for at, ask in enumerate(recorded):
            if not self.pup.tools:
                self._take({ask: self.job(*ask)})
                continue
            # A tool's result has changed, so these rows go to the model after all.
            if self.spending.tokens and not is_settled:
                self.spending.settle(connect(self.settings).provider, [text for text, _ in recorded[at:] + new])
                is_settled = True
            self._submit(threads, self.job, ask)

    def _can_afford(self, ask: _Ask) -> bool:
        spending = self.spending
        return not spending.is_limited or spending.has_room([text for text, _ in (*self._pending.values(), ask)])

    def _settle_approval(self) -> str:
        """Ask once, here, since nobody can answer from inside a worker."""
        names = [tool.name for tool in self.pup.tools if tool.requires_confirmation and tool.name not in always_allowed]
        if names and self.settings.approve == "ask":
            refusal = f"No row was run, because {', '.join(names)} needs approval. Set AGENTNB_APPROVE=all to allow it."
            confirm(f"Let the pup call {', '.join(names)} for every row, without asking again?", refusal)
        return "none" if self.settings.approve == "none" else "all"

    def _room(self) -> int:
        """At full speed on our own threads, a few more rows queue, so that a thread never waits for its next one."""
        may_queue = self.executor is None and self._allowed == self.concurrency
        return int(self._allowed) + may_queue * (self.concurrency // 4)

    def _submit(self, executor: Executor, job: RowJob, ask: _Ask) -> None:
        while len(self._pending) >= self._room() or not self._can_afford(ask):
            if not self._pending:
                raise self.spending.exhausted()
            self._collect()
        # A row on one of this process's threads keeps the caller's scope.
        inherited: Any = contextvars.copy_context().run
        work: Any = partial(inherited, job) if isinstance(executor, ThreadPoolExecutor) else job
        try:
            future = executor.submit(work, ask[0], ask[1])
        except RuntimeError as error:
            raise PupError(f"The executor takes no rows: {error}") from None
        self._pending[future] = ask
        future.add_done_callback(self._finished.put)

    def _collect(self) -> None:
        finished: list[Future[Outcome]] = []
        while not finished or not self._finished.empty():
            scope.current().stop.check()
            with suppress(queue.Empty):
                finished.append(self._finished.get(timeout=0.5))
        try:
            outcomes = {self._pending[future]: future.result() for future in finished}
        except (Exception, CancelledError) as error:
            raise PupError(f"The executor could not run a row: {type(error).__name__}: {error}") from None
        self._take(outcomes)
        for future in finished:
            del self._pending[future]

    def _take(self, outcomes: dict[_Ask, Outcome]) -> None:
        self._keep(outcomes)
        for ask, outcome in outcomes.items():
            self._react(ask, outcome)
        if (now := time.monotonic()) - self._shown > 0.25:
            self._shown = now
            meter = tqdm.format_meter(len(self.answers), len(self._places), now - self._started, 79, unit="row")
            scope.current().progress(meter)

    def _react(self, ask: _Ask, outcome: Outcome) -> None:
        """Stop the batch, slow it down, or let it gather speed again."""
        if outcome.fatal and not self._is_forbidden_alone(outcome.fatal):
            forget_servers()
            raise outcome.fatal
        if outcome.answer.status == "failed" and self._failures_around(ask) >= FAILURES_IN_A_ROW:
            said = outcome.answer.error
            raise PupError(f"{FAILURES_IN_A_ROW} rows in a row failed, so the batch stopped. The last said: {said}")
        if outcome.rate_limited:
            self._slow_down()
        self._allowed = min(self.concurrency, self._allowed + 0.25 / self._allowed)

    def _is_forbidden_alone(self, error: PupError) -> bool:
        """A firewall may forbid one row's text. If another row has been answered, the key is not at fault."""
        is_forbidden = (error.details or {}).get("status") == 403
        return is_forbidden and any(one.status == "ok" for one in self.answers.values())

    def _failures_around(self, ask: _Ask) -> int:
        """Neighbours in the table count, since a rerun asks for its scattered failures one after another."""
        self._failed.add(at := self._places[ask])
        return sum(len(list(takewhile(self._failed.__contains__, count(at, step)))) for step in (-1, 1)) - 1

    def _keep(self, outcomes: dict[_Ask, Outcome]) -> None:
        if self.job.deck:
            self.job.deck.tape.add(*[entry for outcome in outcomes.values() for entry in outcome.entries])
        for ask, outcome in outcomes.items():
            self.answers[ask] = outcome.answer
            self.spending.add(outcome.usage)

    def _slow_down(self) -> None:
        """Halve the rows in flight, once for each burst of refusals."""
        if time.monotonic() - self._slowed > 0.5:
            self._allowed, self._slowed = max(1.0, self._allowed / 2), time.monotonic()

    def _wind_up(self) -> None:
        """Close the open requests, and keep whatever finished in the meantime."""
        self.stop.stop()
        for future, ask in self._pending.items():
            if ask not in self.answers and not future.cancel():
                future.add_done_callback(partial(self._keep_late, ask))

    def _keep_late(self, ask: _Ask, future: Future[Outcome]) -> None:
        """A row in another process cannot be stopped. It is paid for, so it is recorded when it comes."""
        if not future.cancelled() and not future.exception():
            self._keep({ask: future.result()})
