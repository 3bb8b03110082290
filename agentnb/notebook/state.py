"""What a kernel keeps between cells: its agent, its conversation and its last runs."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from agentnb.agents.face import Face, save
from agentnb.agents.smart import SmartAgent
from agentnb.agents.telemetry import Telemetry
from agentnb.agents.toolkit import BUILT_IN, STANDARD_TOOLS
from agentnb.engine.errors import SetupError
from agentnb.engine.events import Event
from agentnb.engine.messages import digest
from agentnb.engine.run import Run
from agentnb.engine.session import Session
from agentnb.engine.settings import Settings
from agentnb.engine.tool import ToolDef
from agentnb.notebook.attachments import Attachment
from agentnb.notebook.cells import Cells
from agentnb.notebook.outputs import Outputs, TerminalOutputs
from agentnb.notebook.undo import Snapshot
from agentnb.store.folders import Approvals
from agentnb.store.named_sessions import NamedSessions
from agentnb.store.purge import session_owner
from agentnb.store.sessions import SessionStore
from agentnb.tools.function import as_tool

UNDO_DEPTH = 5


class CellAgent(SmartAgent):
    built_in = ()
    default_max_turns = 20
    default_prompt = (
        "You are a data analyst in the user's live Jupyter notebook. The variables listed are already loaded, "
        "so use them and read no files. Compute every figure with Python, and never guess one."
    )


@dataclass
class CellOptions:
    out: str | None = None
    model: str | None = None
    session: str | None = None
    max_turns: int | None = None
    tools: str | None = None
    using: str | None = None
    schema: str | None = None
    cells: int | None = None
    yes: bool = False
    propose: bool = False
    chain: bool = False
    fresh: bool = False
    attached: list[Attachment] = field(default_factory=list)


@dataclass
class Asked:
    """One run, with what it takes to retry it or take it back."""

    prompt: str
    options: CellOptions
    run: Run
    face: Face
    turn_id: str
    session: Session | None
    store: SessionStore | None
    snapshot: Snapshot
    attempt: int


class Notebook:
    def __init__(self, cells: Cells) -> None:
        self.cells, self.shell, self.namespace = cells, cells.shell, cells.shell.user_ns
        self.agent, self.telemetry = CellAgent(), Telemetry()
        self.removed_tools: set[str] = set()
        self.own_tools: set[str] = set()
        self.asked: deque[Asked] = deque(maxlen=UNDO_DEPTH)
        self.unanswered: Asked | None = None
        """The last prompt, if it got no reply. It can be retried, and there is nothing of it to undo."""
        self.last_run: Run | None = None
        self.already_run: set[str] = set()
        self.allowed_endpoints: set[str] = set()
        self.created_by: dict[str, dict[str, int]] = {}
        """The variables that each turn made, which a rerun of that turn or an earlier one is not told of."""
        self.watchers: list[Callable[[Event | None], None]] = []
        """Widgets. They get each event, and None when anything else has changed."""
        self._turns_of: dict[str, list[tuple[Session, SessionStore | None, str]]] = {}
        self._named: dict[tuple[str, str], Session] = {}

    def settings(self) -> Settings:
        return Settings(self.cells.folder)

    def outputs(self) -> Outputs:
        return Outputs() if hasattr(self.shell, "kernel") else TerminalOutputs()

    def announce(self, event: Event | None = None) -> None:
        for watcher in self.watchers:
            watcher(event)

    def conversation(self, name: str | None = None) -> tuple[Session, SessionStore | None]:
        """The kernel's own conversation, or a named one, which is stored under its project or folder."""
        if name is None:
            return self.agent.get_session(), None
        owner = session_owner(self.agent.project_id, self.cells.folder)
        store = NamedSessions(self.agent.place().database, owner)
        if (owner, name) in self._named and store.still_holds(self._named[owner, name]):
            store.refresh(self._named[owner, name])
        else:
            self._named[owner, name] = store.get_or_create(name)
        session = self._named[owner, name]
        # An earlier kernel may have stored the turn of a cell that has now been deleted.
        for turn in [turn for turn in session.turns if turn.id.partition("#")[0] in self.cells.deleted]:
            drop_turn(session, store, turn.id)
        return session, store

    def place_turn(self, turn_id: str, session: Session, store: SessionStore | None) -> None:
        """Note where a cell's turn is. If the cell now names another conversation, it leaves the old one."""
        turns = self._turns_of.setdefault(turn_id.partition("#")[0], [])
        for old in [entry for entry in turns if entry[2] == turn_id]:
            turns.remove(old)
            if old[0] is not session:
                drop_turn(*old)
        turns.append((session, store, turn_id))

    def drop_deleted_cells(self) -> None:
        """Drop the turns that their cells no longer make."""
        while self.cells.turns_made:
            cell_id, count = self.cells.turns_made.popitem()
            turns = self._turns_of.get(cell_id, [])
            for entry in [entry for entry in turns if int(entry[2].partition("#")[2]) > count]:
                turns.remove(entry)
                drop_turn(*entry)

    def forget_project(self, project_id: str) -> None:
        owner = session_owner(project_id, "")
        self._named = {key: session for key, session in self._named.items() if key[0] != owner}
        self.agent.leave_for_good(project_id)

    def chosen_tools(self) -> dict[str, ToolDef | None]:
        """By name, in a fixed order. A function of the user's is looked up anew, so that redefining it counts."""
        toolkit = self.agent.toolkit
        toolkit.chosen |= self.find_tools(name for name in self.own_tools if name in self.namespace)
        chosen = dict.fromkeys(["python", *["memory"] * bool(self.agent.project_id)]) | toolkit.chosen
        return {name: tool for name, tool in chosen.items() if name not in self.removed_tools}

    def find_tools(self, names: Iterable[str]) -> dict[str, ToolDef | None]:
        found: dict[str, ToolDef | None] = {}
        for name in names:
            value: Any = self.namespace.get(name)
            is_own = (
                getattr(value, "__module__", None) == "__main__"
                or hasattr(value, "as_tool")
                or isinstance(value, ToolDef)
            )
            if name == "all":
                found |= dict.fromkeys(["python", *STANDARD_TOOLS])
            elif name in ("python", *BUILT_IN) and not is_own:
                found[name] = None
            elif is_own or callable(value):
                tool = as_tool(value)
                found[tool.name] = tool
            elif name in self.agent.toolkit.chosen:
                found[name] = self.agent.toolkit.chosen[name]
            else:
                raise SetupError(
                    f"{name!r} is neither a function of yours nor a built-in tool: python, {', '.join(BUILT_IN)}."
                )
        return found

    def insert_cell(self, code: str) -> None:
        """Put code in a new cell, unless this is Run All meeting a cell that has done so before."""
        if self.cells.id:
            done, key = Approvals(self.settings(), self.cells.folder), digest("inserted", self.cells.id, code)
            if self.cells.times_run[self.cells.id] == 1 and key in done:
                return
            done.add(key)
        self.shell.set_next_input(code)


def drop_turn(session: Session, store: SessionStore | None, turn_id: str) -> None:
    session.drop(turn_id)
    save(store, session)
