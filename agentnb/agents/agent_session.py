"""AgentSession: a guarded tool loop with a conversation that can be stored and resumed."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from agentnb.agents.face import Face, ModelName, Options, TapeName, Task, for_caller, log, perform, save
from agentnb.engine import scope
from agentnb.engine.approval import Approver
from agentnb.engine.guards import LoopGuards, Meter
from agentnb.engine.messages import Json, Message, Prompt
from agentnb.engine.secrets import redact
from agentnb.engine.session import Session
from agentnb.engine.settings import Settings
from agentnb.engine.shape import Shape
from agentnb.engine.tool import ToolDef
from agentnb.store.sessions import InMemorySessionStore, LogStore, SessionStore, check_id
from agentnb.tools.function import as_tool, as_tools, function_tool

DEFAULT_RESPONSE_TOKENS = 4096


class AgentSession(Face):
    """A conversation with tools and guards.

    `approve(name, arguments)` decides on tools that require confirmation. It returns True, False or other
    arguments; without it, the user is asked. A `session_id` that the store lacks starts a session with that id,
    and `resumed` is then False.
    """

    def __init__(
        self,
        system_prompt: str = "",
        model: ModelName = None,
        base_url: str | None = None,
        max_turns: int | None = None,
        max_tokens_budget: int | None = None,
        max_tokens_per_response: int | None = None,
        temperature: float | None = None,
        session_id: str | None = None,
        store: SessionStore | None = None,
        *,
        api_key: str | None = None,
        tape: TapeName = None,
        tools: Iterable[Any] = (),
        guards: LoopGuards | None = None,
        approve: Callable[[str, Json], Any] | None = None,
        context_window: int | None = None,
    ) -> None:
        super().__init__(model, base_url, api_key, tape, temperature=temperature, context_window=context_window)
        self._more |= {"max_turns": max_turns, "max_tokens_budget": max_tokens_budget}
        self._more["max_tokens_per_response"] = max_tokens_per_response
        self.guards, self.approve, self._turns_used = guards, approve, 0
        self.tools = {tool.name: tool for tool in as_tools(tools)}
        self._limits(self.settings())
        self.store = InMemorySessionStore() if store is None else store
        self.session = self._open(session_id)
        if (system_prompt := redact(system_prompt or "")) and system_prompt != self.session.system_prompt:
            self.session.change({"system": system_prompt})
            save(self.store, self.session)

    def _open(self, session_id: str | None) -> Session:
        found = None
        if session_id is not None:
            check_id(session_id)
            if (found := self.store.get(session_id)) is None:
                log.warning("The store has no session %r, so a new one starts with that id.", session_id[:80])
        self.resumed = found is not None
        return found or (self.store.create() if session_id is None else self.store.create(session_id))

    @property
    def session_id(self) -> str:
        return self.session.session_id

    def tool(
        self,
        name: str | Callable[..., Any] | None = None,
        description: str | None = None,
        parameters: Json | None = None,
        requires_confirmation: bool = False,
    ) -> Any:
        """Register a function, as `@agent.tool` or `@agent.tool(...)`. What is left out comes from the function."""

        def register(function: Callable[..., Any]) -> Callable[..., Any]:
            named = name if isinstance(name, str) else None
            if parameters is None:
                self.register_tool(
                    function_tool(function, named, description, requires_confirmation=requires_confirmation)
                )
            else:
                about = description or function.__doc__ or ""
                self.register_tool(
                    ToolDef(named or function.__name__, about, parameters, function, requires_confirmation)
                )
            return function

        return register(name) if callable(name) else register

    def register_tool(self, tool: Any) -> None:
        made = as_tool(tool)
        self.tools[made.name] = made

    def chat(self, message: Prompt, *, schema: Any = None) -> Any:
        """The answer's text or, given a schema, its checked value."""
        run = self.respond(message, Options(shape=None if schema is None else Shape(schema)))
        return run.text if schema is None else run.value

    async def achat(self, message: Prompt, *, schema: Any = None) -> Any:
        return await scope.off_loop(lambda: self.chat(message, schema=schema))

    def history(self) -> list[Json]:
        """Every stored message, in OpenAI's format."""
        return self._refreshed().history()

    def guard_summary(self) -> dict[str, int]:
        """Turns count within the last request. Tokens and tool calls count since `reset_guards()`."""
        limits, turns = self._limits(self.settings()), self._turns_used
        tokens = self._tokens_used()
        return {
            "turns_used": turns,
            "turns_remaining": max(0, limits.max_turns - turns),
            "tokens_used": tokens,
            "tokens_remaining": max(0, limits.max_tokens - tokens),
            "tool_calls_total": max(0, self.session.tool_calls - self.session.reset_at[1]),
        }

    def reset_guards(self) -> None:
        session, self._turns_used = self._refreshed(), 0
        session.change({"reset": [session.spent, session.tool_calls]})
        save(self.store, session)

    def _tokens_used(self) -> int:
        return max(0, self.session.spent - self.session.reset_at[0])

    def _limits(self, settings: Settings) -> LoopGuards:
        """Arguments come first, then `guards=`, then the settings."""
        get = (lambda name: settings.at(0, name)) if self.guards else settings.get
        base = self.guards or LoopGuards()
        return replace(
            base, max_turns=get("max_turns") or base.max_turns, max_tokens=get("max_tokens_budget") or base.max_tokens
        )

    def _refreshed(self) -> Session:
        """The session, with whatever other workers have added."""
        with self.session.lock:
            if not isinstance(self.store, LogStore):
                self.session = self.store.get(self.session_id) or self.session
            elif self.store.still_holds(self.session):
                self.store.refresh(self.session)
            else:
                # It has expired or was deleted, so the conversation starts again.
                prompt, self.session = self.session.system_prompt, self._open(self.session_id)
                self.session.change({"system": self.session.system_prompt or prompt})
                save(self.store, self.session)
        return self.session

    def _respond(self, message: Message, options: Options) -> None:
        settings, session = self.settings(options), self._refreshed()
        options.run.meter = meter = Meter(self._limits(settings), self._tokens_used())
        if self.approve and not options.approver:
            options.approver = Approver("none" if settings.approve == "none" else "ask", self.approve)
        prompt = session.system_prompt
        task = Task(message, prompt, prompt, list(self.tools.values()), session=session, store=self.store)
        try:
            perform(for_caller(task, options), settings, options, max_tokens=DEFAULT_RESPONSE_TOKENS)
        finally:
            self._turns_used = meter.turns
