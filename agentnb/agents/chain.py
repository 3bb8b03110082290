"""Chain: steps that build on each other, with memory recalled before and the exchange stored after."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from agentnb.agents.chain_pass import ChainPass
from agentnb.agents.face import Face, ModelName, Options, TapeName, save
from agentnb.agents.prompt_builder import HISTORY_NAMES, PromptBuilder, Template
from agentnb.agents.recall import as_recorded, recall
from agentnb.agents.step import Step
from agentnb.engine import scope
from agentnb.engine.errors import SetupError
from agentnb.engine.messages import Message, Prompt, clip
from agentnb.engine.run import Run
from agentnb.engine.session import Session
from agentnb.store.folders import folder_key
from agentnb.store.memory import MemoryEntry, Shelf
from agentnb.store.projects import Projects
from agentnb.tools.place import Place

_ALWAYS = ("user_input", "recall", "previous", "feedback", *HISTORY_NAMES)


class Chain(Face):
    """`templates` is a folder whose files override the built-in ones. `memory=False` recalls and stores nothing."""

    def __init__(
        self,
        steps: Iterable[Step],
        model: ModelName = None,
        base_url: str | None = None,
        api_key: str | None = None,
        tape: TapeName = None,
        *,
        templates: str | Path | None = None,
        name: str = "chain",
        memory: bool = True,
        project_id: str | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(model, base_url, api_key, tape, **settings)
        self.steps, self.name, self.memory, self.project_id = list(steps), name, memory, project_id
        if templates is not None and not Path(templates).expanduser().is_dir():
            raise SetupError(f"There is no folder of templates at {templates}.")
        self.builder = PromptBuilder([] if templates is None else [templates])
        self.session = Session(name)
        self._load()

    @classmethod
    def logic(
        cls,
        templates: str | Path | None = None,
        refine: bool = True,
        verify: bool = False,
        *,
        schema: Any = None,
        sections: Sequence[str] | None = None,
        models: Mapping[str, ModelName] | None = None,
        **more: Any,
    ) -> "Chain":
        """Analyze, plan, answer, and optionally verify and refine. A schema or sections take the place of refine."""
        steps = [Step("analyze"), Step("plan"), Step("answer", k_limit=8)]
        if verify:
            steps.append(Step("verify", back_to="answer"))
        if schema is not None or sections:
            steps.append(Step("format", schema=schema, sections=sections))
        elif refine:
            steps.append(Step("refine", k_limit=2, optional=True))
        named = {step.name: step for step in steps}
        for name, model in (models or {}).items():
            if name not in named:
                raise SetupError(f"There is no step {name!r}. The steps are: {', '.join(named)}.")
            named[name].model = model
        more.setdefault("name", "logic")
        return cls(steps, templates=templates, **more)

    @classmethod
    def from_folder(cls, folder: str | Path, **more: Any) -> "Chain":
        """The logic chain, as the folder's config.toml and templates/ set it up."""
        from agentnb.agents.chain_folder import read_folder

        return cls.logic(**(read_folder(Path(folder).expanduser()) | more))

    def run(self, text: Prompt) -> Run:
        return self.respond(text)

    async def arun(self, text: Prompt) -> Run:
        return await scope.off_loop(lambda: self.respond(text))

    def exchanges(self, place: Place | None = None) -> Shelf:
        """What this chain has stored, in its project or else in this folder."""
        place = place or Place(self.settings())
        folder = "" if self.project_id else folder_key(place.settings.folder)
        return Shelf(place.database, self.project_id, f"chain {self.name}", folder)

    def _load(self) -> list[Template | None]:
        """Check every step, so that a mistake costs no model call."""
        if not self.steps:
            raise SetupError("A chain needs at least one step.")
        known, templates = set(_ALWAYS), []
        for at, step in enumerate(self.steps):
            earlier = [other.name for other in self.steps[:at]]
            if taken := ({step.name} & {*earlier}) | ({step.name, step.output} & {*_ALWAYS}):
                raise SetupError(f"The name {taken.pop()!r} is taken. Give the step {step.name!r} another.")
            if step.back_to and step.back_to not in earlier:
                raise SetupError(f"The step {step.name!r} goes back to {step.back_to!r}, which is not before it.")
            templates.append(step.load(self.builder, known))
            known |= {step.name, step.output}
        return templates

    def _respond(self, message: Message, options: Options) -> None:
        run, templates, place = options.run, self._load(), Place(self.settings(options))
        if self.project_id:
            place.project = Projects(place.database).require(self.project_id)
        session = options.session or self.session
        shelves = [place.shelf(), self.exchanges(place)] if self.memory else []
        title = clip(message.text, 2000)
        # An earlier answer to this very question would only be copied.
        repeats = [entry.id for entry in place.search(shelves[1], title, 10) if entry.title == title] if shelves else []
        run.recalled = recall(place, shelves, message.text, repeats)
        ChainPass(self, self.steps, message, session, place, options).run(templates)
        as_recorded(run, shelves)
        turn = session.begin(replace(message, facts=()), options.turn_id)
        session.add(turn, Message("assistant", run.text or "(no reply)"))
        session.count(turn, 0, 0, 0, run.replies[-1].endpoint if run.replies else "")
        save(options.store, session)
        if shelves and run.text.strip():
            exchange = shelves[1].add(MemoryEntry(clip(run.text, 4000), title, source="agent"))
            run.on_undo.append(lambda: shelves[1].forget(exchange.id))
