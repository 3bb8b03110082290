"""The `%project` and `%memory` line magics."""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from operator import attrgetter
from pathlib import Path
from typing import Any

from IPython.core.error import UsageError

from agentnb.engine.table import table
from agentnb.notebook import markup
from agentnb.notebook.arguments import Parser, as_usage_errors, dispatch, split
from agentnb.notebook.state import Notebook
from agentnb.notebook.view import View
from agentnb.store.folders import folder_key
from agentnb.store.memory import MemoryEntry, Shelf, exchange_shelves
from agentnb.store.memory_files import export_memories, import_memories
from agentnb.store.purge import erase_project
from agentnb.tools.place import Place


def project(notebook: Notebook, line: str) -> Any:
    commands: Any = {"": _projects, "new": _new, "use": _use, "solo": _solo, "show": _show, "delete": _delete}
    return _run("%project", commands, line, notebook)


def memory(notebook: Notebook, line: str) -> Any:
    commands: Any = {
        "": _memories,
        "search": _search,
        "add": _add,
        "forget": _forget,
        "export": _export,
        "import": _import,
    }
    return _run("%memory", commands, line, notebook)


def _run(magic: str, commands: Mapping[str, Callable[..., Any]], line: str, notebook: Notebook) -> Any:
    with as_usage_errors():
        result = dispatch(magic, commands, line, notebook)
    notebook.announce()
    return result


def _one(line: str, what: str) -> str:
    if len(words := split(line)) != 1:
        raise UsageError(f"Give one {what}, in quotes if it has spaces.")
    return words[0]


def _projects(notebook: Notebook) -> Any:
    agent, database = notebook.agent, Place(notebook.settings()).database
    rows = [
        (one.project_id, one.title, one.goal, len(Shelf(database, one.project_id)), one.project_id == agent.project_id)
        for one in agent.list_projects()
    ]
    return table(rows, ["project_id", "title", "goal", "memories", "active"])


def _new(notebook: Notebook, line: str) -> None:
    parser = Parser("%project new")
    parser.add_argument("id")
    for name in ("--title", "--goal"):
        parser.add_argument(name, nargs="+", default=[])
    for name in ("--env", "--files"):
        parser.add_argument(name, nargs="+", action="extend")
    given = parser.read(line)
    if not all("=" in pair for pair in given.env or ()):
        parser.error("write --env as KEY=VALUE")
    environment = given.env and dict(pair.split("=", 1) for pair in given.env)
    notebook.agent.create_project(given.id, " ".join(given.title), " ".join(given.goal), environment, given.files)
    _use(notebook, f'"{given.id}"')


def _use(notebook: Notebook, line: str) -> None:
    if (project_id := _one(line, "project id")) == "solo":
        _solo(notebook)
        return
    notebook.agent.set_mode("project", project_id)
    print(f"The project is now {project_id}.")


def _solo(notebook: Notebook) -> None:
    notebook.agent.switch_to_solo()
    print("No project is active.")


def _show(notebook: Notebook) -> None:
    place = notebook.agent.place()
    if place.project is None:
        raise UsageError("No project is active. Run `%project use ID`, or `%project` to list them.")
    shelf, active = place.shelf(), place.project
    parts = {
        "Goal": [active.goal] if active.goal else [],
        "Environment": [f"{name}={value}" for name, value in active.environment.items()],
        "Key files": active.key_files,
        f"Memories ({len(shelf)})": [entry.text for entry in shelf.newest(10)] + ["..."] * (len(shelf) > 10),
    }
    html = "".join(
        f"<div><b>{name}</b></div><ul>{''.join(f'<li>{markup.escape(line)}</li>' for line in lines)}</ul>"
        for name, lines in parts.items()
        if lines
    )
    text = "".join(f"\n{name}: {'; '.join(lines)}" for name, lines in parts.items() if lines)
    View(notebook.outputs()).show(f"<h4>{markup.escape(active.title)}</h4>{html}", active.title + text)


def _delete(notebook: Notebook, line: str) -> None:
    project_id = notebook.agent.projects.require(_one(line, "project id")).project_id
    erase_project(notebook.agent.place().database, project_id)
    notebook.forget_project(project_id)
    print(f"The project {project_id} is deleted, with its memories, notes, jobs and sessions.")


def _table(entries: list[MemoryEntry]) -> Any:
    fields = ["id", "content", "title", "memory_type", "tags", "source"]
    rows = [(*attrgetter(*fields)(entry), datetime.fromtimestamp(int(entry.created), UTC)) for entry in entries]
    return table(rows, [*fields, "created"])


def _shelves(notebook: Notebook) -> list[Shelf]:
    """The memories, and what chains have stored beside them."""
    place = notebook.agent.place()
    return [place.shelf(), *exchange_shelves(place.database, place.project_id, folder_key(notebook.cells.folder))]


def _memories(notebook: Notebook) -> Any:
    return _table([entry for shelf in _shelves(notebook) for entry in shelf.all()])


def _search(notebook: Notebook, query: str) -> Any:
    if not query:
        raise UsageError("Write what to search for, as in `%memory search fiscal year`.")
    place = notebook.agent.place()
    return _table(place.search(place.shelf(), query, 10))


def _add(notebook: Notebook, text: str) -> Any:
    is_quoted = text[:1] in ("'", '"') and len(split(text)) == 1
    return _table([notebook.agent.place().shelf().add(MemoryEntry(split(text)[0] if is_quoted else text))])


def _forget(notebook: Notebook, line: str) -> None:
    shelves, ids = _shelves(notebook), split(line)
    with shelves[0].database.writing():
        if unknown := [one for one in ids or [""] if not any(shelf.forget(one) for shelf in shelves)]:
            raise UsageError(
                f"There is no memory {unknown[0]!r} here, so nothing was forgotten. `%memory` lists their ids."
            )
    print(f"Forgot {', '.join(ids)}.")


def _export(notebook: Notebook, line: str) -> None:
    name = _one(line, "file name")
    print(f"Memories written to {name}: {export_memories(notebook.agent.place().shelf(), Path(name).expanduser())}.")


def _import(notebook: Notebook, line: str) -> None:
    name, shelf = _one(line, "file or DataFrame"), notebook.agent.place().shelf()
    print(f"Memories imported from {name}: {import_memories(shelf, notebook.namespace.get(name, name))}.")
