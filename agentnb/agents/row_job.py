"""One row of `pup.map`, as work that a thread, a process or a Dask worker can do."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from agentnb.agents.face import Options, tape_parts
from agentnb.agents.pup import Pup, as_pup_error
from agentnb.agents.pup_answer import PupError
from agentnb.agents.rows import Answer, Columns, Row
from agentnb.engine import scope
from agentnb.engine.approval import Approver
from agentnb.engine.events import Event, Retrying
from agentnb.engine.messages import Json, digest, user_message
from agentnb.engine.model import Usage
from agentnb.engine.settings import Settings
from agentnb.models.choose import named_model, named_server
from agentnb.models.provider import LLMProvider
from agentnb.tape.file import Reel
from agentnb.tape.recorder import Deck, Recorder, topic_of


@dataclass
class Outcome:
    answer: Answer
    usage: Usage
    """What was newly spent. Replayed replies are left out."""
    fatal: PupError | None = None
    rate_limited: bool = False
    is_replayed: bool = False
    entries: list[Json] = field(default_factory=list)


@dataclass(repr=False)
class RowJob:
    """It has no repr of its fields, because executors log their tasks and the settings hold a key."""

    pup: Pup
    settings: Settings
    columns: Columns
    deck: Deck | None
    approve: str = "none"
    records_for_others: bool = False
    stop: scope.Stop | None = None
    slow_down: Callable[[], None] | None = None
    server: str | None = None

    def off_tape(self) -> "RowJob":
        """A copy that hands its replies back, for the batch to record."""
        return replace(self, deck=None, records_for_others=bool(self.deck))

    def portable(self, provider: LLMProvider) -> "RowJob":
        """A copy for another process, which has neither this one's tape nor its environment."""
        settings = self.settings.detached(model=provider, tape="off", api_key=None, home=None)
        return replace(
            self.off_tape(), settings=settings, stop=None, slow_down=None, server=named_server(self.settings)
        )

    def _options(self, count: int) -> Options:
        parts = {"count": str(count)} if count else {}
        return Options(approver=Approver(self.approve), turn_id="row", parts=parts, server=self.server)

    def identity(self, text: Row) -> str:
        return digest(text, tape_parts(self.pup.task(user_message(text), Options()), self.settings))

    def is_recorded(self, text: Row, count: int) -> bool:
        message = user_message(text)
        if self.deck is None or not any(self.deck.replies("topic", topic_of(message))):
            return False
        options = self._options(count)
        task = self.pup.task(message, options)
        parts, turn = tape_parts(task, self.settings) | options.parts, task.session.begin(message)
        model, server = named_model(self.settings), named_server(self.settings)
        return Recorder(self.deck, task.session, turn, parts, model, server).has_reply()

    def __call__(self, text: Row, count: int) -> Outcome:
        outcome = self._attempt(text, self._options(count))
        # The steps that led to a failure are on the tape, and replaying them can only fail again.
        if outcome.is_replayed and outcome.answer.status == "failed" and self.deck and not self.deck.replay_only:
            return self._attempt(text, replace(self._options(count), fresh=True))
        return outcome

    def _attempt(self, text: Row, options: Options) -> Outcome:
        reel, spent = Reel() if self.records_for_others else None, list[Usage]()
        outcome = Outcome(Answer("failed"), Usage(), entries=reel.recorded if reel else [])

        def notice_limits(event: Event) -> None:
            if isinstance(event, Retrying) and event.rate_limited:
                outcome.rate_limited = self.slow_down is None
                if self.slow_down:
                    self.slow_down()

        options.listeners = [notice_limits]
        try:
            with scope.within(stop=self.stop or scope.Stop(), ask=lambda *_: None, spent=spent):
                self.pup.answer(user_message(text), self.settings, options, Deck(reel) if reel else self.deck)
            outcome.answer = Answer("ok", self.columns.values(options.run.value))
        except Exception as cause:
            error = cause if isinstance(cause, PupError) else as_pup_error(cause)
            outcome.answer = Answer("bailed" if error.type == PupError.COGNITIVE else "failed", error=error.message)
            outcome.fatal = error if error.subtype == PupError.MISSING_REQUIREMENTS else None
        outcome.usage, steps = Usage.total(spent), [row for row in options.run.steps if row.kind == "model"]
        outcome.is_replayed = bool(steps) and all(row.replayed for row in steps)
        return outcome
