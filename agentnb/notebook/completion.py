"""Tab completion for the magics."""

from typing import Any

from IPython.core.error import TryNext
from IPython.core.interactiveshell import InteractiveShell

_WORDS = {
    "%%agent": "--out --model --session --max-turns --tools --using --yes --propose --schema --chain --cells --fresh",
    "%agent": (
        "model set tools trace guards history usage cron notes skills prompt fix code undo retry forget tape "
        "reset panel mcp"
    ),
    "%agent tools": "add remove",
    "%agent skills": "add remove",
    "%agent cron": "remove",
    "%agent panel": "chat trace guards memory project model",
    "%project": "new use solo show delete",
    "%memory": "search add forget export import",
}


def register_completers(shell: InteractiveShell) -> None:
    for magic in ("%%agent", "%agent", "%project", "%memory"):
        shell.set_hook("complete_command", _complete, str_key=magic)


def _complete(shell: InteractiveShell, event: Any) -> list[str]:
    line = event.text_until_cursor.rpartition("\n")[2]
    words = line.split() if line.endswith(" ") else line.split()[:-1]
    if not words or not (choices := _choices(words)):
        raise TryNext
    return choices


def _choices(words: list[str]) -> list[str]:
    from agentnb.agents.toolkit import BUILT_IN
    from agentnb.engine.settings import NAMES, Settings
    from agentnb.models.endpoints import ENDPOINTS
    from agentnb.store.projects import Projects
    from agentnb.tools.place import Place

    match words:
        case ["%agent", "set", *_]:
            return [f"{name}=" for name in NAMES if name != "api_key"]
        case ["%agent", "model"] | ["%%agent", *_, "--model"]:
            return ["local", *(f"{name}:" for name in ENDPOINTS)]
        case ["%agent", "tools", _, *_] | ["%%agent", *_, "--tools"]:
            return ["python", *BUILT_IN, "all"]
        case ["%project", "use" | "delete"]:
            return [project.project_id for project in Projects(Place(Settings()).database).all()]
        case ["%project", "new", _, *_]:
            return ["--title", "--goal", "--env", "--files"]
        case ["%%agent", *_, "--using" | "--schema" | "--out"]:
            return []
        case ["%%agent", *_]:
            return _WORDS["%%agent"].split()
    return _WORDS.get(" ".join(words), "").split()
