"""One prompt from a cell or the chat box: what it sends, how it runs, and what it leaves behind."""

import re
import typing
from collections.abc import Callable
from dataclasses import replace

from agentnb.agents.face import Face, Options
from agentnb.engine import scope
from agentnb.engine.approval import confirm
from agentnb.engine.errors import SetupError
from agentnb.engine.messages import Message, user_message
from agentnb.engine.secrets import protect_environment, redact
from agentnb.engine.session import Session
from agentnb.engine.shape import Shape
from agentnb.engine.tool import ToolDef, ToolResult
from agentnb.models.adapted import Adapted
from agentnb.notebook import python_code, slips
from agentnb.notebook.approver import CellApprover
from agentnb.notebook.attachments import attachments
from agentnb.notebook.figures import unbacked
from agentnb.notebook.outputs import Outputs
from agentnb.notebook.python_tool import Execution, python_tool
from agentnb.notebook.state import Asked, CellOptions, Notebook
from agentnb.notebook.undo import Snapshot
from agentnb.notebook.variables import Variables
from agentnb.notebook.view import View
from agentnb.store.folders import Approvals
from agentnb.tape.choose import CELLS
from agentnb.tape.normalise import normalise

_FENCED = re.compile(r"```(?:python|py)?[ \t]*\n(.*?)\n[ \t]*```", re.DOTALL)


class Request:
    """It is prepared on the kernel's thread. It may run on another, given a way to send code back."""

    def __init__(
        self, notebook: Notebook, prompt: str, cell: CellOptions, turn_id: str, outputs: Outputs, attempt: int = 0
    ) -> None:
        protect_environment(always=True)
        notebook.drop_deleted_cells()
        self.notebook, self.prompt, self.cell, self.view = notebook, prompt, cell, View(outputs)
        self.on_kernel_thread: Callable[[Callable[[], ToolResult]], ToolResult] = lambda work: work()
        self.snapshot, self.face, settings = Snapshot(notebook.namespace), self._face(), notebook.settings()
        self.approver = CellApprover(
            "all" if cell.yes else settings.approve,
            prompt,
            notebook.namespace,
            Approvals(settings, settings.folder),
            notebook.already_run,
        )
        overrides = {name: value for name in ("model", "max_turns") if (value := getattr(cell, name))}
        self.options = options = Options(
            overrides=overrides, folder=settings.folder, turn_id=turn_id, private_tape=CELLS
        )
        options.fresh, options.attempt, options.shape = cell.fresh, attempt, self._shape()
        options.approver, options.asker = self.approver if cell.yes else None, self.approver
        options.listeners = [
            self.view,
            notebook.telemetry.listener(cell.session or cell.using or "default"),
            notebook.announce,
        ]
        options.before_asking = self._before_asking
        if cell.session or not cell.using:
            options.session, options.store = notebook.conversation(cell.session)
        options.tools = self._tools()
        self.attached = [*attachments(prompt, notebook.namespace), *cell.attached]
        self._hidden: set[str] = set()
        self._ran: list[tuple[str, str | None]] = []
        self.message = self._message()

    def _face(self) -> Face:
        if self.cell.chain:
            from agentnb.agents.chain import Chain

            return Chain.logic(project_id=self.notebook.agent.project_id)
        face = self.notebook.namespace.get(self.cell.using) if self.cell.using else self.notebook.agent
        if not isinstance(face, Face):
            raise SetupError(
                f"--using needs the name of an Agent, AgentSession, Pup or Chain, which {self.cell.using!r} is not."
            )
        return face

    def _shape(self) -> Shape | None:
        if not self.cell.schema:
            return None
        try:
            kind = eval(self.cell.schema, dict(vars(typing)), self.notebook.namespace)
        except Exception as error:
            raise SetupError(f"--schema {self.cell.schema} is not a type ({type(error).__name__}: {error}).") from None
        return Shape(kind)

    def _tools(self) -> list[ToolDef] | None:
        notebook, named = self.notebook, self.cell.tools
        if named is None and self.face is not notebook.agent:
            return None
        chosen = notebook.chosen_tools() if named is None else notebook.find_tools(tool_names(named))
        if "python" in chosen and chosen["python"] is None:
            chosen["python"] = python_tool(self._run_python, self._mend)
        place, toolkit = notebook.agent.place(), notebook.agent.toolkit
        tools = toolkit.build(place, chosen) + (toolkit.readers(place) if named is None else [])
        if self.cell.propose:
            return [
                replace(tool, handler=self._propose, requires_confirmation=False, reads_world=False)
                for tool in tools
                if tool.name == "python"
            ]
        return tools

    def _message(self) -> Message:
        message, options, shell = user_message(self.prompt), self.options, self.notebook.shell
        if self.attached:
            previews = [redact(attachment.text) for attachment in self.attached]
            message.key = "\n".join([message.text, *map(normalise, previews)])
            message.text += "".join(
                f"\n\n{one.name}:\n{text}{one.hint}" for one, text in zip(self.attached, previews, strict=True)
            )
            message.images = tuple(attachment.image for attachment in self.attached if attachment.image)
        if self.cell.propose or any(tool.language for tool in options.tools or ()):
            session = options.session or Session()
            position, namespace = session.position(options.turn_id), shell.user_ns
            leftovers = [self.notebook.created_by.get(turn.id, {}) for turn in session.turns[position:]]
            hidden = {
                name for made in leftovers for name, identity in made.items() if id(namespace.get(name)) == identity
            }
            hidden |= {name for name, value in shell.user_ns_hidden.items() if namespace.get(name) is value}
            self._hidden = hidden
            variables = Variables(namespace, hidden, self.prompt)
            told_before = session.turns[position - 1].messages[0].facts if position else ()
            message.facts = variables.facts(told_before, namespace)
            options.conditions, options.parts = [variables], {"variables": variables.key()}
        return message

    def _before_asking(self, model: Adapted, session: Session) -> None:
        host = model.provider.host
        self.approver.sends_to(host)
        has_past = session.position(self.options.turn_id) > 0
        known = model.endpoint in {"", *self.notebook.allowed_endpoints, *(turn.endpoint for turn in session.turns)}
        if has_past and not known and self.notebook.settings().approve != "all":
            confirm(
                f"Send the conversation so far, with its tool results, to {host}?",
                f"Nothing was sent to {host}. Agree when asked, or start afresh there with `%agent reset`.",
            )
            self.notebook.allowed_endpoints.add(model.endpoint)

    def _mend(self, code: str) -> str:
        return slips.mend(code, self.notebook.namespace, self.prompt, self.notebook.cells.sources)

    def _run_python(self, code: str) -> ToolResult:
        def work() -> ToolResult:
            self.snapshot.before(code)
            try:
                return execution.run(code)
            finally:
                self.snapshot.after(code)

        execution = Execution(self.notebook.shell, self.view.outputs)
        result = self.on_kernel_thread(work)
        self._ran.append((code, None if result.status == "ok" else execution.before_failure))
        self.options.run.needed_of_failed = _needed_of_failed(self._ran)
        return result

    def _propose(self, code: str) -> ToolResult:
        run = self.options.run
        run.proposal = f"{run.proposal}\n\n{code}".strip()
        return ToolResult("Not run. It was put in a new cell for the user.", "denied", key="proposed", ends_run=True)

    def run(self) -> None:
        notebook, options, run, outputs = self.notebook, self.options, self.options.run, self.view.outputs
        notebook.last_run = run
        self.view.is_proposing = self.cell.propose
        try:
            with scope.within(ask=outputs.ask, progress=outputs.progress):
                self.face.respond(self.message, options)
        except BaseException:
            self.view.show_stopped(run)
            raise
        finally:
            self._note_run()
        if self.cell.propose and not run.proposal:
            run.proposal = "\n\n".join(_FENCED.findall(run.text))
        self.view.show_answer(run, is_typed=run.value is not None and (options.shape is not None or _is_json(run.text)))
        if run.proposal:
            self.view.show_code(run.proposal, "Proposed, and not run:")
            notebook.insert_cell(run.proposal)
        self.view.show_footer(run, self._remarks())

    def _note_run(self) -> None:
        notebook, options, turn_id = self.notebook, self.options, self.options.turn_id or ""
        session = options.session or getattr(self.face, "session", None)
        store = options.store if self.cell.session else getattr(self.face, "store", None)
        if session:
            notebook.place_turn(turn_id, session, store)
        asked = Asked(
            self.prompt, self.cell, options.run, self.face, turn_id, session, store, self.snapshot, options.attempt
        )
        notebook.unanswered = None if options.run.replies or options.run.stopped == "interrupted" else asked
        if notebook.unanswered is None:
            notebook.asked.append(asked)
        earlier = {
            name: id(notebook.namespace.get(name))
            for name in notebook.created_by.get(turn_id, ())
            if name in self._hidden
        }
        notebook.created_by[turn_id] = earlier | self.snapshot.created()
        if self.cell.out:
            notebook.namespace[self.cell.out] = options.run
        notebook.announce()

    def _remarks(self) -> list[str]:
        run, session = self.options.run, self.options.session
        remarks = [f"attached {', '.join(one.name for one in self.attached)}"] if self.attached else []
        if changed := self.snapshot.overwritten().difference(*self.notebook.created_by.values()):
            remarks.append(f"changed {', '.join(sorted(changed))}")
        if not any(row.kind == "tool" and row.status == "ok" for row in run.steps):
            has_failed = any(row.kind == "tool" and row.status == "error" for row in run.steps)
            note = "no code ran without an error" if has_failed else "no code ran"
            return [*remarks, note] if not self.cell.using or self.options.tools else remarks
        messages = [message for turn in session.turns for message in turn.messages] if session else run.transcript
        given = [message for message in messages if message.role != "assistant"]
        sources = [message.text for message in given] + [fact.text for message in given for fact in message.facts]
        if loose := unbacked(run.text, sources):
            remarks.append(f"not printed by any tool: {', '.join(loose[:5])}{', ...' * (len(loose) > 5)}")
        return remarks


def _needed_of_failed(ran: list[tuple[str, str | None]]) -> dict[str, str]:
    """For each failed piece of code, the part that ran, if working code after it reads what that changed."""
    needed, wanted = dict[str, str](), set[str]()
    for code, part in reversed(ran):
        if part is None or python_code.changed(part) & wanted:
            needed |= {code: part} if part else {}
            wanted = wanted - python_code.bound(part or code) | python_code.read_first(part or code)
    return needed


def tool_names(names: str) -> list[str]:
    return [name for name in names.replace(",", " ").split() if name != "none"]


def _is_json(text: str) -> bool:
    return text.lstrip().startswith(("{", "[", "```json"))
