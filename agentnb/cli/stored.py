"""`agentnb purge`."""

from pathlib import Path

from agentnb.engine.approval import confirm
from agentnb.engine.errors import SetupError
from agentnb.engine.messages import digest
from agentnb.engine.settings import Settings
from agentnb.store.folders import folder_key
from agentnb.store.projects import Projects
from agentnb.store.purge import erase_folder, erase_project
from agentnb.tape.choose import CELLS
from agentnb.tape.file import open_tape
from agentnb.tools.place import Place


def purge(project: str | None, folder: Path | None, yes: bool) -> None:
    if project == "":
        raise SetupError("The project's id is empty. Nothing was erased.")
    settings = Settings()
    database, home = Place(settings).database, settings.home()
    tapes = [open_tape(path) for path in home.glob(f"folders/*/{CELLS}")] if project else []
    recorded = [tape for tape in tapes if any(entry.get("project") == digest(project) for entry in tape.entries())]
    if project and not recorded:
        Projects(database).require(project)
    if folder and not folder.is_dir() and not (home / "folders" / folder_key(folder)).exists():
        raise SetupError(f"Nothing is stored for {folder}, which is not a folder.")
    what = f"the project {project}" if project else f"the folder {Path(folder or '').resolve()}"
    if not yes:
        confirm(f"Erase everything that is stored for {what}?", "Nothing was erased. Add --yes to go ahead.")
    if folder:
        erase_folder(database, {home, settings.home(from_dotenv=False)}, folder)
    elif project:
        erase_project(database, project)
    for tape in recorded:
        tape.journal.rewrite(lambda entry: entry.get("project") != digest(project))
    print(f"Erased what was stored for {what}.")
