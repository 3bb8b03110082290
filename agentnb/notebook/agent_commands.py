"""The `%agent` line magic."""

import os
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from IPython.core.error import UsageError

from agentnb.agents import telemetry
from agentnb.agents.toolkit import BUILT_IN
from agentnb.engine import scope
from agentnb.engine.errors import SetupError
from agentnb.engine.settings import NAMES, configure
from agentnb.engine.table import table
from agentnb.models.choose import forget_servers
from agentnb.notebook import turn_commands
from agentnb.notebook.arguments import as_usage_errors, dispatch, split
from agentnb.notebook.python_tool import Execution, python_tool
from agentnb.notebook.state import Notebook
from agentnb.store.jobs import Jobs
from agentnb.tape.file import open_tape
from agentnb.tools.cron import local_time
from agentnb.tools.skills import Skill, skill_folders


def run(notebook: Notebook, line: str) -> Any:
    notebook.drop_deleted_cells()
    asks_model = line.split()[:1] in (["fix"], ["retry"])
    try:
        with nullcontext() if asks_model else as_usage_errors():
            return dispatch("%agent", _COMMANDS, line, notebook)
    finally:
        notebook.announce()


def status(notebook: Notebook) -> None:
    from agentnb.models.survey import describe_model

    settings = notebook.settings()
    tape = settings.get("tape", "private")
    lines = describe_model(settings) | {
        "project": notebook.agent.project_id or "none (solo)",
        "tools": ", ".join(notebook.chosen_tools()) or "none",
        "approval": settings.approve,
        "tape": tape if tape == "off" else f"{Path(tape).name}, in {settings.get('tape_mode', 'auto')} mode",
        "turns": str(len(notebook.conversation()[0].turns)),
    }
    print("\n".join(f"{name:<9} {value}" for name, value in lines.items()))


def model(notebook: Notebook, name: str) -> Any:
    forget_servers()
    if not name:
        from agentnb.models.survey import available_models

        return table(available_models(notebook.settings()), ["model", "where"])
    if len(words := split(name)) != 1:
        raise UsageError("Give one name, such as qwen3:8b, local or openai:gpt-5-mini.")
    configure(model=notebook.namespace[words[0]] if hasattr(notebook.namespace.get(words[0]), "complete") else words[0])
    print(f"The model is now {words[0]}.")
    return None


def set_(notebook: Notebook, line: str) -> Any:
    if not line:
        settings = notebook.settings()
        values = {name: settings.get(name) for name in NAMES} | {"approve": settings.approve}
        return table((values | {"api_key": values["api_key"] and "(set)"}).items(), ["setting", "value"])
    pairs = [word.partition("=") for word in split(line)]
    if not all(sign for _, sign, _ in pairs):
        raise UsageError("Write `%agent set KEY=VALUE`, with quotes around a value that has spaces.")
    values = {name.lower().replace("-", "_").removeprefix("agentnb_"): value for name, _, value in pairs}
    if "api_key" in values:
        raise UsageError(
            "A key typed in a cell is saved with the notebook. "
            "Put it in .env, or use agentnb.configure(api_key=getpass())."
        )
    configure(**values)
    return None


def _changes(line: str, what: str) -> tuple[str, list[str]]:
    action, *names = split(line.replace(",", " ")) or [""]
    if line and (action not in ("add", "remove") or not names):
        raise UsageError(f"Write `%agent {what} add NAME` or `%agent {what} remove NAME`.")
    return action, names


def tools(notebook: Notebook, line: str) -> Any:
    action, names = _changes(line, "tools")
    toolkit = notebook.agent.toolkit
    if action == "add":
        found = notebook.find_tools(names)
        notebook.removed_tools -= found.keys()
        notebook.own_tools |= {name for name in names if name in notebook.namespace and found.get(name, True)}
        toolkit.chosen |= {name: tool for name, tool in found.items() if name != "python"}
    elif action == "remove":
        active = notebook.chosen_tools()
        if unknown := set(names) - {"all", "python", *BUILT_IN, *active, *notebook.removed_tools}:
            raise SetupError(f"There is no tool {min(unknown)!r}. The active ones are: {', '.join(active)}.")
        notebook.removed_tools |= set(active if "all" in names else names)
    chosen = notebook.chosen_tools()
    if action:
        print(f"Tools: {', '.join(chosen) or 'none'}")
        return None
    if "python" in chosen:
        chosen["python"] = python_tool(Execution(notebook.shell, notebook.outputs()).run)
    place = notebook.agent.place()
    built = toolkit.build(place, chosen) + toolkit.readers(place)
    return table(
        [(tool.name, tool.requires_confirmation, tool.description) for tool in built],
        ["name", "asks_first", "description"],
    )


def skills(notebook: Notebook, line: str) -> Any:
    action, names = _changes(line, "skills")
    loaded = notebook.agent.toolkit.skills
    if action == "add":
        notebook.agent.load_skills(names)
    for name in names if action == "remove" else ():
        loaded.pop(name, None)
    rows = {name: (name, True, skill.description) for name, skill in loaded.items()}
    for folder in skill_folders(notebook.agent.place().workspace, Path.home()):
        try:
            skill = Skill.load(folder)
            rows.setdefault(skill.name, (skill.name, False, skill.description))
        except SetupError as error:
            rows.setdefault(folder.name, (folder.name, False, str(error)))
    return table(rows.values(), ["name", "loaded", "description"])


def mcp(notebook: Notebook, line: str) -> Any:
    toolkit, outputs = notebook.agent.toolkit, notebook.outputs()
    if line == "off":
        toolkit.disconnect()
    elif line or (not toolkit.servers and os.path.exists("mcp.json")):
        outputs.open_slot()
        with scope.within(ask=outputs.ask):
            toolkit.connect(notebook.agent.place(), split(line)[0] if line else "mcp.json", None)
    return table([(name, tool) for name, (_, names) in toolkit.servers.items() for tool in names], ["server", "tool"])


def usage(notebook: Notebook) -> Any:
    rows = [(name, *values.values()) for name, values in notebook.telemetry.summary().items()]
    return table(rows, ["session", *telemetry.COLUMNS])


def notes(notebook: Notebook) -> Any:
    entries = notebook.agent.place().shelf("notes").all()
    return table(
        [(note.id, note.title, note.content, note.tags) for note in entries], ["id", "title", "content", "tags"]
    )


def cron(notebook: Notebook, line: str) -> Any:
    from agentnb.agents.scheduler import background

    jobs = Jobs(notebook.agent.place().database)
    match split(line):
        case ["remove", job_id]:
            if not jobs.remove(job_id):
                raise UsageError(f"There is no job {job_id!r}. `%agent cron` lists them.")
        case [_, *_]:
            raise UsageError("Write `%agent cron`, or `%agent cron remove ID`.")
    background.start()
    alive = jobs.live_runners() > 0 or notebook.settings().get("tape_mode") != "replay"
    rows = []
    for job in jobs.all():
        started, outcome, result = next(iter(jobs.runs(job.id, 1)), (None, "", ""))
        times = local_time(job.next_run, job.timezone), local_time(started, job.timezone)
        rows.append(
            (job.id, job.project, job.name, job.message, job.cron, job.setup["tools"], *times, outcome, result, alive)
        )
    about = ["id", "project", "name", "message", "cron", "tools"]
    return table(rows, [*about, "next_run", "last_run", "status", "result", "runner_alive"])


def tape(notebook: Notebook, line: str) -> None:
    if len(words := split(line)) > 1:
        raise UsageError("Write `%agent tape FILE`, with quotes around a name that has spaces, or `off`, or `private`.")
    if words and words[0] not in ("off", "private"):
        if not (path := Path(words[0]).expanduser().absolute()).exists() and path.suffix != ".jsonl":
            raise UsageError(f"A new tape's name ends in .jsonl, as in {path.stem}.jsonl.")
        open_tape(path).refresh()
    if words:
        configure(tape=None if words[0] == "private" else words[0])
    else:
        print(f"The tape is {Path(notebook.settings().get('tape', 'private')).name}.")


def panel(notebook: Notebook, name: str) -> Any:
    from agentnb.notebook.widgets.panel import PARTS, Panel

    if name and name not in PARTS:
        raise UsageError(f"There is no widget {name!r}. They are: {', '.join(PARTS)}.")
    return PARTS[name]() if name else Panel()


_COMMANDS: dict[str, Callable[..., Any]] = {
    "": status,
    "model": model,
    "set": set_,
    "tools": tools,
    "trace": lambda notebook: turn_commands.last_run(notebook).trace,
    "guards": lambda notebook: turn_commands.last_run(notebook).guards,
    "history": turn_commands.history,
    "usage": usage,
    "cron": cron,
    "notes": notes,
    "skills": skills,
    "prompt": turn_commands.prompt,
    "fix": turn_commands.fix,
    "code": turn_commands.code,
    "undo": turn_commands.undo,
    "retry": turn_commands.retry,
    "forget": turn_commands.forget,
    "tape": tape,
    "reset": turn_commands.reset,
    "panel": panel,
    "mcp": mcp,
}
