"""SmartAgent: an Agent with the built-in toolkit, projects and memory."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from agentnb.agents import learning
from agentnb.agents.agent import Agent
from agentnb.agents.face import ModelName, Options, Task, log
from agentnb.agents.recall import as_recorded, recall
from agentnb.agents.toolkit import STANDARD_TOOLS
from agentnb.engine import scope
from agentnb.engine.errors import SetupError
from agentnb.engine.messages import Json
from agentnb.engine.session import Session, Turn
from agentnb.engine.settings import Settings
from agentnb.models.choose import named_model
from agentnb.models.provider import LLMProvider
from agentnb.store.memory import MemoryEntry, Shelf, projects_with_memories
from agentnb.store.projects import ProjectContext, Projects
from agentnb.tools.place import Place
from agentnb.tools.skills import Skill


class SmartAgentMode:
    SOLO = "solo"
    PROJECT = "project"


class SmartAgent(Agent):
    """In project mode, the project steers the prompt, and learnings are captured into its memory."""

    built_in: tuple[str, ...] = STANDARD_TOOLS

    def __init__(
        self,
        llm: str | LLMProvider | None = None,
        model: ModelName = None,
        api_key: str | None = None,
        mode: str = SmartAgentMode.SOLO,
        project_id: str | None = None,
        debug: bool = False,
        telemetry: bool = False,
        memory: bool = False,
        max_iterations: int | None = None,
        capabilities: Any = None,
        skills: Iterable[str | Skill] | None = None,
        workspace_root: str | Path | None = None,
        *,
        tools: Iterable[Any] | bool = (),
        **more: Any,
    ) -> None:
        more |= {"debug": debug, "telemetry": telemetry, "memory": memory, "max_iterations": max_iterations}
        more |= {"capabilities": capabilities, "skills": skills, "workspace_root": workspace_root}
        super().__init__(
            llm, model, api_key, tools=[*self.built_in, *(() if isinstance(tools, bool) else tools)], **more
        )
        self.mode: str = SmartAgentMode.SOLO
        self.project_id: str | None = None
        self._sessions_of: dict[str, dict[str, Session]] = {}
        self.learned: dict[str, MemoryEntry] = {}
        """The learning that each turn added, by the turn's id."""
        self.set_mode(SmartAgentMode.PROJECT if project_id else mode, project_id)

    @property
    def projects(self) -> Projects:
        return Projects(Place(self.settings()).database)

    def create_project(
        self,
        project_id: str,
        title: str = "",
        goal: str = "",
        environment: dict[str, str] | None = None,
        key_files: list[str] | None = None,
    ) -> ProjectContext:
        """Create a project, or update it and keep its memories. It does not become the active one."""
        return self.projects.put(project_id, title, goal, environment, key_files)

    def list_projects(self) -> list[ProjectContext]:
        return self.projects.all()

    def set_mode(self, mode: str, project_id: str | None = None) -> None:
        if (mode := str(mode).lower()) not in (SmartAgentMode.SOLO, SmartAgentMode.PROJECT):
            raise SetupError(f"The mode is 'solo' or 'project', not {mode!r}.")
        project_id = (project_id or self.project_id) if mode == SmartAgentMode.PROJECT else None
        if project_id:
            self.projects.require(project_id)
            # A conversation quotes its project's memories, so it never goes on into another project.
            self.sessions = self._sessions_of.setdefault(project_id, {} if self._sessions_of else self.sessions)
        self.mode, self.project_id = mode, project_id
        log.debug("Mode: %s %s", mode, project_id or "")

    def switch_to_project(self, project_id: str) -> ProjectContext | None:
        """The project, or None, and no change, if there is none of that id."""
        if project := self.projects.get(project_id):
            self.set_mode(SmartAgentMode.PROJECT, project_id)
        return project

    def switch_to_solo(self) -> None:
        self.set_mode(SmartAgentMode.SOLO)

    def leave_for_good(self, project_id: str) -> None:
        """Drop a deleted project's conversations."""
        if self._sessions_of.pop(project_id, None) is self.sessions:
            self.sessions = {}
        if self.project_id == project_id:
            self.switch_to_solo()

    async def set_project_context(self, project_id: str) -> None:
        self.set_mode(SmartAgentMode.PROJECT, project_id)

    async def remember(
        self, memory_type: str, title: str, content: str, tags: Iterable[str] | None = None
    ) -> MemoryEntry:
        entry = MemoryEntry(content, title, memory_type, [tags] if isinstance(tags, str) else list(tags or ()))
        return await scope.off_loop(lambda: self.place().shelf().add(entry))

    async def recall(self, query: str, limit: int = 5) -> list[MemoryEntry]:
        """Search the active project's memories or, in solo mode, everyone's."""

        def search() -> list[MemoryEntry]:
            place = self.place()
            owners = [self.project_id] if self.project_id else projects_with_memories(place.database)
            found = [entry for owner in owners for entry in place.search(Shelf(place.database, owner), query, limit)]
            return sorted(found, key=lambda entry: -entry.relevance)[:limit]

        return await scope.off_loop(search)

    async def reason(self, problem: str, session_id: str = "default") -> str:
        """Ask for step-by-step reasoning that ends in a conclusion."""
        return await self.chat(f"{problem}\n\nWork through this step by step, then state your conclusion.", session_id)

    def status(self) -> Json:
        place = self.place()
        return {
            "mode": self.mode,
            "project_id": self.project_id,
            "project_title": place.project and place.project.title,
            "model": named_model(place.settings) or (self.last_run and self.last_run.model) or "default",
            "tools_loaded": len(self._tools(place)),
            "sessions_active": len(self.sessions),
            "memory_entries": len(place.shelf()),
        }

    def place(self) -> Place:
        return self._place(self.settings())

    def _place(self, settings: Settings) -> Place:
        place = Place(settings)
        if self.project_id:
            place.project = Projects(place.database).require(self.project_id)
        return place

    def unlearn(self, turn_id: str) -> MemoryEntry | None:
        """Forget the learning that a turn added."""
        if entry := self.learned.pop(turn_id, None):
            Shelf(Place(self.settings()).database, entry.project_id).forget(entry.id)
        return entry

    def _perform(self, task: Task, place: Place, options: Options) -> Turn:
        run, session = options.run, task.session
        if not place.has_database:
            return super()._perform(task, place, options)
        # A turn that is run again must not recall what it, or a turn after it, has learnt.
        later = [turn.id for turn in session.turns[session.position(task.turn_id) :]]
        skip = [self.learned[turn_id].id for turn_id in later if turn_id in self.learned]
        shelf = place.shelf()
        run.recalled = recall(place, [shelf], task.message.text, skip)
        task.message = replace(task.message, facts=(*task.message.facts, *[entry.fact() for entry in run.recalled]))
        turn = super()._perform(task, place, options)
        as_recorded(run, [shelf])
        if (old := self.learned.get(turn.id)) and old.content != learning.find_learning(run.text):
            self.unlearn(turn.id)
        if place.project and not task.shape:
            run.learned, is_new = learning.capture(place, shelf, run.text)
            # On a replay, the learning is there from the recording, and is still this turn's to take back.
            is_own = (
                run.learned
                and run.replies[-1].recorded
                and run.learned.id not in {one.id for one in self.learned.values()}
            )
            if is_new or is_own:
                self.learned[turn.id] = run.learned
                log.debug("Learned: %s", run.learned.content)
        return turn
