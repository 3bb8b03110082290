"""What every face has in common: its model, its tape, and running a task on the one loop."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from agentnb.engine import scope
from agentnb.engine.approval import Approver
from agentnb.engine.errors import ModelUnavailable, SetupError
from agentnb.engine.events import (
    Event,
    Listener,
    ModelFinished,
    ModelStarted,
    Notice,
    Retrying,
    Summarised,
    ToolFinished,
)
from agentnb.engine.guards import LoopGuards, Meter
from agentnb.engine.loop import Loop
from agentnb.engine.messages import Fact, Json, Message, Prompt, digest, user_message
from agentnb.engine.model import Request
from agentnb.engine.run import Run
from agentnb.engine.schema import without_wording
from agentnb.engine.secrets import protect, redact
from agentnb.engine.session import Session, Turn
from agentnb.engine.settings import Settings
from agentnb.engine.shape import Shape
from agentnb.engine.tool import ToolDef
from agentnb.models.adapted import Adapted
from agentnb.models.choose import connect, forget_servers, named_model, named_server, split_name
from agentnb.models.provider import LLMProvider
from agentnb.store.sessions import SessionStore
from agentnb.tape.choose import choose_deck
from agentnb.tape.recorder import Condition, Deck, Recorder

log = logging.getLogger("agentnb")
ModelName = str | LLMProvider | None
TapeName = str | Path | bool | None
REQUEST_BUDGET = 100_000
RETRY_TEMPERATURE = 0.7


@dataclass
class Options:
    """What a caller, such as a cell or a batch, adds to one request. `run` is filled in even if it fails."""

    run: Run = field(default_factory=Run)
    overrides: Json = field(default_factory=dict)
    folder: str | None = None
    is_guest: bool = False
    """The request takes no setting from this process, as a job in someone else's kernel."""
    listeners: Sequence[Listener] = ()
    approver: Approver | None = None
    asker: Approver | None = None
    """The approver to use if the face has no policy of its own."""
    tools: Sequence[ToolDef] | None = None
    shape: Shape | None = None
    session: Session | None = None
    store: SessionStore | None = None
    turn_id: str | None = None
    private_tape: str | None = None
    fresh: bool = False
    attempt: int = 0
    """Above 0, the request is another try at one that the tape may hold, and is recorded beside it."""
    conditions: Sequence[Condition] = ()
    parts: dict[str, str] = field(default_factory=dict)
    server: str | None = None
    """What the tape notes of the address, in a worker whose settings no longer hold it."""
    step_name: str = ""
    before_asking: Callable[[Adapted, Session], None] | None = None


@dataclass
class Task:
    """One turn of work. `authored` is the part of the system prompt that is the user's own, which the tape compares."""

    message: Message
    system: str = ""
    authored: Any = ""
    tools: Sequence[ToolDef] = ()
    shape: Shape | None = None
    session: Session = field(default_factory=lambda: Session(""))
    store: SessionStore | None = None
    turn_id: str | None = None
    conditions: Sequence[Condition] = ()
    project: str | None = None
    step_name: str = ""
    may_be_empty: bool = False


class Face(ABC):
    def __init__(
        self, model: ModelName, base_url: str | None, api_key: str | None, tape: TapeName, **more: Any
    ) -> None:
        protect(api_key)
        self.model, self.base_url, self.api_key, self.tape = model, base_url, api_key, tape
        self._given: Json = {"model": model, "base_url": base_url, "api_key": api_key}
        self._assigned: Json = {}
        self._more = more
        self.last_run: Run | None = None

    def __setattr__(self, name: str, value: Any) -> None:
        if name in getattr(self, "_given", ()):
            self._assigned = self._assigned | {name: value}
        super().__setattr__(name, value)

    def arguments(self) -> Json:
        """A model, address and key that were assigned since the last request go together, and override the old."""
        if self._assigned:
            self._given, self._assigned = with_overrides(self._given, self._assigned), {}
            vars(self).update(self._given)
        return {**self._given, "tape": self.tape, **self._more}

    def settings(self, options: Options | None = None) -> Settings:
        if options is None:
            return Settings(**self.arguments())
        return Settings(options.folder, options.is_guest, **with_overrides(self.arguments(), options.overrides))

    def respond(self, prompt: Prompt, options: Options | None = None) -> Run:
        """Answer one prompt. Every way of calling a face comes through here."""
        options = options or Options()
        self.last_run = run = options.run
        try:
            self._respond(user_message(prompt), options)
        except BaseException as error:
            run.stopped = str(error) if isinstance(error, Exception) else "interrupted"
            raise
        return run

    @abstractmethod
    def _respond(self, message: Message, options: Options) -> None: ...


def with_overrides(arguments: Json, overrides: Json) -> Json:
    """An address or key that was given for one provider does not follow a model from another."""
    if overrides.get("base_url", arguments.get("base_url")) != arguments.get("base_url"):
        arguments = arguments | {"api_key": None}
    if overrides.get("model"):
        old, new = (split_name(one.get("model"))[0] or "ollama" for one in (arguments, overrides))
        arguments = arguments if old == new else arguments | {"api_key": None, "base_url": None}
    return arguments | overrides


def meter_for(settings: Settings, max_turns: int = 20, spent: int = 0) -> Meter:
    limits = LoopGuards(settings.get("max_turns", max_turns), settings.get("max_tokens_budget", REQUEST_BUDGET))
    return Meter(limits, spent)


def tape_parts(task: Task, settings: Settings, attempt: int = 0) -> dict[str, str]:
    sampling = settings.get("temperature", 0.0), settings.get("max_tokens_per_response"), attempt
    return {
        "instructions": digest(task.authored),
        "tools": digest(sorted([tool.name, without_wording(tool.parameters)] for tool in task.tools)),
        "schema": digest(task.shape and task.shape.identity),
        "sampling": digest(sampling),
    }


def perform(
    task: Task, settings: Settings, options: Options, *, deck: Deck | None = None, max_tokens: int | None = None
) -> Turn:
    """Run a task on the loop, filling in `options.run`."""
    run, session = options.run, task.session
    deck = deck or choose_deck(settings, options.private_tape)
    temperature = settings.get("temperature")
    system, message = _with_form(task)
    request = Request(redact(system), (), task.tools, max_tokens=settings.get("max_tokens_per_response", max_tokens))
    request.temperature = (RETRY_TEMPERATURE if options.attempt else 0.0) if temperature is None else temperature
    replaced = session.turns[session.position(task.turn_id) :][:1] if task.turn_id else []
    turn = session.begin(message, task.turn_id)
    recorder, model, spent = None, None, scope.current().spent
    if deck:
        parts = tape_parts(task, settings, options.attempt) | options.parts
        server = options.server or named_server(settings)
        recorder = Recorder(deck, session, turn, parts, named_model(settings), server, task.conditions, options.fresh)
        recorder.sampled = bool(temperature) and "count" not in parts
        recorder.project, recorder.step_name = task.project, task.step_name

    def get_model() -> Adapted:
        nonlocal model
        if model is None:
            model = connect(settings)
            if options.before_asking:
                options.before_asking(model, session)
        return model

    def emit(event: Event) -> None:
        if task.store is not None and isinstance(event, ModelStarted | ModelFinished | ToolFinished):
            save(task.store, session)
        if spent is not None and isinstance(event, ModelFinished | Summarised) and not event.reply.recorded:
            spent.append(event.reply.usage)
        report(options, event)

    approver = options.approver or options.asker or Approver(settings.approve)
    loop = Loop(
        get_model,
        request,
        session,
        turn,
        run.meter,
        approver,
        emit,
        task.shape,
        recorder,
        task.step_name,
        task.may_be_empty,
    )
    try:
        with scope.within(tape=deck, settings=settings):
            run.text, run.value = loop.run()
    except Exception as error:
        if isinstance(error, ModelUnavailable | SetupError):
            forget_servers()
        # A prompt that got no reply at all leaves the conversation as it was.
        if len(turn.messages) == 1:
            if replaced:
                session.restore(replaced[0])
            else:
                session.drop(turn.id)
        raise
    finally:
        run.transcript += turn.messages
        if recorder:
            recorder.close()
            run.tape_difference = run.tape_difference or recorder.difference
            if recorder.first_needs is not None and task.message.facts and run.replayed_needs is None:
                run.replayed_needs = recorder.first_needs
        save(task.store, session)
    return turn


def _with_form(task: Task) -> tuple[str, Message]:
    """In a conversation the schema goes with the prompt, since a new system prompt would lose the server's cache."""
    system, message = task.system, task.message
    if task.shape and task.session.session_id:
        return system, replace(message, facts=(*message.facts, Fact("form", "", task.shape.instructions())))
    return f"{system}\n\n{task.shape.instructions()}".strip() if task.shape else system, message


def report(options: Options, event: Event) -> None:
    options.run.record(event)
    for listener in options.listeners:
        listener(event)
    if isinstance(event, Notice):
        log.log(logging.INFO if options.private_tape and options.listeners else logging.WARNING, event.text)
    elif isinstance(event, Retrying):
        log.info("Trying again in %.1f s: %s", event.seconds, event.cause)


def save(store: SessionStore | None, session: Session) -> None:
    with session.lock:
        if session.unsaved and store is not None:
            store.save(session)
        session.unsaved = []


def for_caller(task: Task, options: Options) -> Task:
    """The task with the caller's own tools, schema and place in the conversation."""
    task = replace(task, turn_id=options.turn_id, conditions=[*task.conditions, *options.conditions])
    if options.tools is not None:
        task.tools = options.tools
    if options.session is not None:
        task.session, task.store = options.session, options.store
    task.shape = options.shape or task.shape
    return task
