"""Pup: a typed smart function that returns a valid value or raises PupError."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from agentnb.agents.face import Face, ModelName, Options, TapeName, Task, for_caller, meter_for, perform
from agentnb.agents.pup_answer import Bail, Bailable, PupError
from agentnb.engine import scope
from agentnb.engine.errors import (
    AgentnbError,
    ApprovalNeeded,
    GuardTripped,
    InvalidAnswer,
    ModelUnavailable,
    SetupError,
    StoreError,
    TapeMiss,
    ToolError,
)
from agentnb.engine.messages import Json, Message, Prompt
from agentnb.engine.run import Run
from agentnb.engine.settings import Settings, configured
from agentnb.engine.tool import ToolDef
from agentnb.models.choose import split_name
from agentnb.tape.recorder import Deck
from agentnb.tools.function import as_tools, function_tool

if TYPE_CHECKING:
    import pandas as pd

    from agentnb.agents.registry import ToolRegistry

_NEEDS = (SetupError, ModelUnavailable, ApprovalNeeded, TapeMiss, StoreError)


class Pup(Face):
    """`json_response` is a Pydantic model, a JSON Schema or a plain type. No call sees another."""

    def __init__(
        self,
        instructions: str,
        name: str | None = None,
        description: str | None = None,
        json_response: Any = None,
        base_url: str | None = None,
        api_key: str | None = None,
        model: ModelName = None,
        max_iterations: int | None = None,
        tools: Iterable[Any] | None = None,
        temperature: float | None = None,
        *,
        tape: TapeName = None,
    ) -> None:
        super().__init__(model, base_url, api_key, tape, max_iterations=max_iterations, temperature=temperature)
        self.instructions, self.name, self.description = instructions, name or "pup", description
        try:
            self.shape, self.tools = Bailable(json_response), as_tools(tools)
        except SetupError as error:
            raise as_pup_error(error) from None
        self.last_map: pd.DataFrame | None = None
        self._carried: Json = {}

    def __repr__(self) -> str:
        return f"Pup({self.name!r})"

    def __getstate__(self) -> Json:
        # A worker process has not seen configure(), so those settings travel with the pup.
        return self.__dict__ | {"last_run": None, "last_map": None, "_carried": self._carried or configured()}

    def settings(self, options: Options | None = None) -> Settings:
        settings = super().settings(options)
        settings.configured = self._carried | settings.configured
        if (turns := settings.get("max_iterations")) and not settings.at(0, "max_turns"):
            settings.override(max_turns=turns)
        model = settings.at(0, "model") or settings.get("default_model") or settings.get("model")
        is_vendor_name = (
            isinstance(model, str) and "/" in model and not model.startswith("hf.co/") and not split_name(model)[0]
        )
        if is_vendor_name and not settings.get("base_url") and settings.variable("OPENROUTER_API_KEY"):
            settings.override(model=f"openrouter:{model}")
        elif settings.get("default_model"):
            settings.override(model=model)
        return settings

    async def run(self, message: Prompt, tools: Iterable[Any] | None = None) -> Any:
        return await scope.off_loop(lambda: self.run_sync(message, tools))

    def run_sync(self, message: Prompt, tools: Iterable[Any] | None = None) -> Any:
        """The value: text, a dict, or an instance of the model. `tools` replaces the pup's own for this call."""
        return self.respond(message, Options(tools=None if tools is None else as_tools(tools))).value

    def respond(self, prompt: Prompt, options: Options | None = None) -> Run:
        try:
            return super().respond(prompt, options)
        except PupError:
            raise
        except Exception as error:
            raise as_pup_error(error) from error

    def _respond(self, message: Message, options: Options) -> None:
        self.answer(message, self.settings(options), options)

    def task(self, message: Message, options: Options) -> Task:
        task = Task(message, self.instructions, self.instructions, self.tools, self.shape, step_name=options.step_name)
        task = for_caller(task, options)
        task.shape = Bailable(options.shape.kind) if options.shape else self.shape
        return task

    def answer(self, message: Message, settings: Settings, options: Options, deck: Deck | None = None) -> None:
        run = options.run
        run.meter = meter_for(settings, max_turns=10, spent=run.meter.tokens)
        perform(self.task(message, options), settings, options, deck=deck)
        if isinstance(run.value, Bail):
            reason, run.value = run.value.reason, None
            raise PupError(reason, PupError.UNCERTAIN, {"reply": run.text})

    def map(
        self,
        data: Any,
        concurrency: int = 8,
        executor: Any = None,
        *,
        max_tokens: int | None = None,
        max_cost: float | None = None,
    ) -> "pd.DataFrame":
        """Run on each value of a Series, or each row of a DataFrame. If it stops, `last_map` holds what was done."""
        from agentnb.agents.batch import Batch

        try:
            return Batch(self, data, concurrency, executor, max_tokens, max_cost).run()
        except PupError:
            raise
        except AgentnbError as error:
            raise as_pup_error(error) from error

    def as_tool(self) -> ToolDef:
        """This pup as a tool of one argument, `prompt`, for any face."""

        def ask(prompt: str) -> Any:
            try:
                return self.run_sync(prompt)
            except PupError as error:
                raise ToolError(f"{self.name} gave no answer: {error.message}") from None

        return function_tool(ask, "_".join(self.name.split()), self.description or self.instructions)

    def register_as_tool(self, registry: "ToolRegistry") -> None:
        registry.register_tool(self)


def as_pup_error(error: Exception) -> PupError:
    if isinstance(error, InvalidAnswer):
        subtype = PupError.SCHEMA_VIOLATION if error.is_json else PupError.INVALID_JSON
        return PupError(str(error), subtype, {"reply": error.reply})
    if isinstance(error, GuardTripped):
        return PupError(str(error), PupError.GUARD_TRIPPED, {"guard": error.guard_name})
    subtype = PupError.MISSING_REQUIREMENTS if isinstance(error, _NEEDS) else PupError.MODEL_ERROR
    details = {"cause": type(error).__name__, "status": getattr(error, "status", None)}
    return PupError(str(error) if isinstance(error, AgentnbError) else repr(error), subtype, details)
