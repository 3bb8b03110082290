"""Agent: named conversations with tools, skills, callbacks and summaries."""

import json
import logging
from collections.abc import Callable, Iterable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from agentnb.agents import callbacks as hooks
from agentnb.agents.face import Face, ModelName, Options, TapeName, Task, for_caller, log, meter_for, perform, report
from agentnb.agents.recall import StoredCondition
from agentnb.agents.telemetry import Telemetry
from agentnb.agents.toolkit import STANDARD_TOOLS, Toolkit
from agentnb.engine import scope
from agentnb.engine.approval import Approver
from agentnb.engine.errors import SetupError
from agentnb.engine.events import Event, TextDelta, ToolFinished
from agentnb.engine.messages import Json, Message, Prompt, clip
from agentnb.engine.model import Capabilities
from agentnb.engine.session import Session, Turn
from agentnb.engine.settings import Settings
from agentnb.engine.tool import ToolDef
from agentnb.models.choose import connect, split_name
from agentnb.models.provider import LLMProvider
from agentnb.store.projects import ProjectContext
from agentnb.tools.place import Place
from agentnb.tools.skills import Skill, find_skill, skill_folders

_WALKTHROUGH = (
    "From this record of your work, write a short walkthrough: what was done, where things stand, and what comes next."
)


class Agent(Face):
    """`llm` is a provider's name or an LLMProvider. `tools` is a list of tools and built-ins' names, or True."""

    default_prompt = "You are a capable assistant. Use a tool when it helps, and say so when you do not know."
    default_max_turns = 40

    def __init__(
        self,
        llm: str | LLMProvider | None = None,
        model: ModelName = None,
        api_key: str | None = None,
        *,
        base_url: str | None = None,
        endpoint: str | None = None,
        tape: TapeName = None,
        system_message: str | None = None,
        role: str | None = None,
        tools: Iterable[Any] | bool = False,
        debug: bool = False,
        telemetry: bool = False,
        memory: bool = False,
        max_iterations: int | None = None,
        capabilities: Capabilities | Json | None = None,
        skills: Iterable[str | Skill] | None = None,
        workspace_root: str | Path | None = None,
    ) -> None:
        super().__init__(_model_name(llm, model), base_url or endpoint, api_key, tape, max_turns=max_iterations)
        self._more |= {
            "semantic_memory": memory or None,
            "workspace_root": workspace_root,
            "capabilities": capabilities,
        }
        self.system_message, self.role, self.debug = system_message, role, debug
        self.toolkit, self.sessions = Toolkit(), dict[str, Session]()
        self._callbacks: dict[str, Any] = {}
        self._approve_all = self._tools_off = False
        self._telemetry = Telemetry() if telemetry else None
        place = Place(self.settings())
        for tool in STANDARD_TOOLS if tools is True else tools or ():
            self.toolkit.add(tool)
        self.load_skills(
            [*(map(Skill.load, skill_folders(place.workspace)) if workspace_root else ()), *(skills or ())]
        )
        if debug:
            _show_debug_log()

    async def chat(
        self,
        user_input: Prompt,
        session_id: str = "default",
        stream: bool = False,
        generate_walkthrough: bool = False,
        **more: Any,
    ) -> str:
        """The answer. `callbacks=` adds callbacks for this call, and `streaming_funct=` streams to a function."""
        return await scope.off_loop(
            lambda: self.chat_sync(user_input, session_id, stream, generate_walkthrough, **more)
        )

    def chat_sync(
        self,
        user_input: Prompt,
        session_id: str = "default",
        stream: bool = False,
        generate_walkthrough: bool = False,
        *,
        callbacks: hooks.Callbacks | None = None,
        streaming_funct: Callable[[str], Any] | None = None,
    ) -> str:
        given = {**self._callbacks, **hooks.checked(callbacks or {})}
        given["on_token"] = streaming_funct or given.get("on_token")
        session, settings = self.get_session(session_id), self.settings()
        listeners = [hooks.listener(given, session_id, stream or bool(streaming_funct))]
        options = Options(listeners=listeners, session=session, approver=self._approver(given, settings, session_id))
        run = self.respond(user_input, options)
        if generate_walkthrough:
            self._add_walkthrough(settings, options, session)
        if on_final := given.get("on_final_message"):
            scope.call_back(on_final, session_id, run.text)
        return run.text

    def _approver(self, callbacks: hooks.Callbacks, settings: Settings, session_id: str) -> Approver:
        ask = callbacks.get("on_tool_approval")
        policy = "all" if self._approve_all else "ask" if ask and settings.approve == "all" else settings.approve
        approver = Approver(policy, ask and partial(ask, session_id))
        approver.how_to_allow = "Call set_auto_approve_all(True), or set an on_tool_approval callback."
        return approver

    def _respond(self, message: Message, options: Options) -> None:
        place = self._place(self.settings(options))
        options.session = options.session or self.get_session()
        if not options.approver and (self._approve_all or self._callbacks.get("on_tool_approval")):
            options.approver = self._approver(self._callbacks, place.settings, options.session.session_id)
        if self._telemetry:
            options.listeners = [*options.listeners, self._telemetry.listener(options.session.session_id)]
        if self.debug:
            options.listeners = [*options.listeners, _log_tool]
        options.run.meter = meter_for(place.settings, self.default_max_turns)
        task = replace(self._task(message, place), tools=self._tools(place) if options.tools is None else ())
        self._perform(for_caller(task, options), place, options)

    def _place(self, settings: Settings) -> Place:
        return Place(settings)

    def _task(self, message: Message, place: Place) -> Task:
        skills = {name: skill.description for name, skill in self.toolkit.skills.items()}
        project, extra = place.project, place.settings.get("instructions")
        sections = [self.system_message or self.default_prompt, self.role and f"Your role: {self.role}", extra]
        if project:
            sections.append(_describe(project))
        if skills:
            listed = "\n".join(f"- {name}: {about}" for name, about in skills.items())
            sections.append(f"Before a task that one of these skills covers, read it with load_skill.\n{listed}")
        authored = [self.system_message, self.role, extra, project and asdict(project), skills]
        return Task(message, "\n\n".join(filter(None, sections)), authored, project=place.project_id)

    def _perform(self, task: Task, place: Place, options: Options) -> Turn:
        return perform(replace(task, conditions=[*task.conditions, StoredCondition(place)]), place.settings, options)

    def _tools(self, place: Place) -> list[ToolDef]:
        return [] if self._tools_off else self.toolkit.build(place, self.toolkit.chosen) + self.toolkit.readers(place)

    @property
    def system_prompt(self) -> str:
        return self._task(Message("user"), self._place(self.settings())).system

    @property
    def telemetry(self) -> dict[str, Json]:
        """Tokens, cost, latency and errors by session. It is empty unless `telemetry=True`."""
        return self._telemetry.summary() if self._telemetry else {}

    @property
    def capabilities(self) -> Capabilities:
        """What the model can do, as its server says or as `capabilities=` overrides."""
        return connect(self.settings()).can

    def set_system_message(self, message: str) -> None:
        self.system_message = message

    def set_callbacks(self, **callbacks: Callable[..., Any] | None) -> None:
        self._callbacks |= hooks.checked(callbacks)

    def set_auto_approve_all(self, enabled: bool = True) -> None:
        self._approve_all = enabled

    def get_session(self, session_id: str = "default") -> Session:
        if session_id not in self.sessions:
            self.sessions.setdefault(session_id, Session(session_id))
        return self.sessions[session_id]

    def clear_session(self, session_id: str = "default") -> None:
        self.sessions[session_id] = Session(session_id)

    def register_tool_from_function(self, function: Callable[..., Any]) -> Callable[..., Any]:
        self.toolkit.add(function)
        self._tools_off = False
        return function

    def add_custom_tool(self, schema: Json, executor: Callable[..., Any], requires_confirmation: bool = False) -> None:
        """`schema` is a function's name, description and parameters, in OpenAI's form or bare."""
        function = schema.get("function", schema)
        about, parameters = function.get("description", ""), function.get("parameters", {})
        self.toolkit.add(ToolDef(function.get("name", ""), about, parameters, executor, requires_confirmation))
        self._tools_off = False

    def load_default_tools(self) -> None:
        for name in STANDARD_TOOLS:
            self.toolkit.add(name)
        self._tools_off = False

    def disable_tools(self, reason: str = "") -> None:
        """Offer the model no tools, until one is added or the defaults are loaded."""
        self._tools_off = True
        log.debug("Tools are off. %s", reason)

    async def get_all_tools(self) -> list[Json]:
        return [{"type": "function", "function": tool.describe()} for tool in self._tools(self._place(self.settings()))]

    def load_skill(self, skill: str | Path | Skill) -> None:
        found = find_skill(skill, Place(self.settings()).workspace)
        self.toolkit.skills[found.name] = found

    def load_skills(self, skills: Iterable[str | Path | Skill]) -> None:
        for skill in skills:
            self.load_skill(skill)

    async def add_mcp_server(self, config_path: str | Path = "mcp.json", config: Json | None = None) -> None:
        await scope.off_loop(lambda: self.toolkit.connect(Place(self.settings()), config_path, config))

    async def clear_mcp_servers(self) -> None:
        await scope.off_loop(self.toolkit.disconnect)

    async def cleanup(self) -> None:
        await self.clear_mcp_servers()

    def get_execution_summary(self) -> list[str]:
        """A line for each step of the last chat, and one for how it ended."""
        if self.last_run is None:
            return []
        lines = [
            f"{row.step}. {row.kind} {row.name}{json.dumps(row.arguments) if row.arguments else ''} [{row.status}]: "
            + " ".join(clip(row.result, 200).split())
            for row in self.last_run.steps
        ]
        return [*lines, f"Stopped: {self.last_run.stopped}" if self.last_run.stopped else "Finished."]

    def get_execution_summary_dict(self) -> Json:
        run = self.last_run
        return {"steps": list(map(asdict, run.steps)), "stopped": run.stopped, **vars(run.usage)} if run else {}

    def get_execution_summary_json(self) -> str:
        return json.dumps(self.get_execution_summary_dict(), indent=2, default=str)

    def print_execution_summary(self) -> str:
        """The summary as one string. Nothing is printed."""
        return "\n".join(self.get_execution_summary())

    def _add_walkthrough(self, settings: Settings, options: Options, session: Session) -> None:
        run, heading = options.run, "\n\n## Walkthrough Summary\n\n"
        answer = run.text
        turn = next(turn for turn in reversed(session.turns) if turn.messages[-1] is run.transcript[-1])
        record = "\n".join([f"Request: {clip(turn.messages[0].text, 1000)}", *self.get_execution_summary()])
        report(options, TextDelta(heading))
        run.meter = meter_for(settings, spent=run.meter.tokens)
        perform(Task(Message("user", record, key=answer), _WALKTHROUGH, step_name="walkthrough"), settings, options)
        run.text = answer + heading + run.text
        session.change({"turn": turn.id, "at": len(turn.messages) - 1, "message": Message("assistant", run.text)})


def _model_name(llm: str | LLMProvider | None, model: ModelName) -> ModelName:
    """`llm="ollama"` alone leaves the choice to the settings, unless they name a hosted model."""
    if isinstance(llm, LLMProvider) or llm is None or isinstance(model, LLMProvider):
        return llm if isinstance(llm, LLMProvider) else model
    provider, name = split_name(llm)
    if name and model:
        raise SetupError(f"{llm!r} is not a provider. Write one such as ollama, openai or anthropic, or leave llm out.")
    if name or (model and split_name(model)[0]):
        return llm if name else model
    if model:
        return model if provider == "ollama" else f"{provider}:{model}"
    settings = Settings()
    configured = split_name(settings.get("model"))[0]
    own_server = configured in ("", "local") or settings.get("base_url")
    return None if configured == provider or (provider == "ollama" and own_server) else f"{provider}:"


def _describe(project: ProjectContext) -> str:
    environment = ", ".join(f"{name}={value}" for name, value in project.environment.items())
    parts = {
        "Project": project.title,
        "Goal": project.goal,
        "Environment": environment,
        "Key files": ", ".join(project.key_files),
    }
    return "\n".join(f"{name}: {text}" for name, text in parts.items() if text)


def _log_tool(event: Event) -> None:
    if isinstance(event, ToolFinished):
        log.debug("Tool %s: %s in %.2f s", event.call.name, event.result.status, event.seconds)


def _show_debug_log() -> None:
    log.setLevel(logging.DEBUG)
    if not log.hasHandlers():
        log.addHandler(logging.StreamHandler())
