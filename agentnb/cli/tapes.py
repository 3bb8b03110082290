"""`agentnb test` and `agentnb tape`."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from agentnb.engine.errors import SetupError, require
from agentnb.notebook.markup import plain
from agentnb.tape.file import open_tape
from agentnb.tape.recorder import USED_LOG_VARIABLE

SANITIZE_RULES = Path(__file__).with_name("nbval.cfg")


def _files(notebooks: list[Path]) -> list[Path]:
    files = [file for path in notebooks for file in (sorted(path.glob("*.ipynb")) if path.is_dir() else [path])]
    if missing := [file for file in files if not file.is_file()] if files else notebooks:
        raise SetupError(f"There is no notebook at {missing[0]}.")
    return files


def test(notebooks: list[Path], yes: bool, mode: str = "--nbval", **variables: str) -> int:
    """Each notebook gets an empty AGENTNB_HOME, so it passes on its tape alone, and stores nothing."""
    require("nbval", "lab")
    variables |= {"AGENTNB_TAPE_MODE": "replay"} | ({"AGENTNB_APPROVE": "all"} if yes else {})
    options = [
        mode,
        "--nbval-current-env",
        "--nbval-sanitize-with",
        str(SANITIZE_RULES),
        "-q",
        "-p",
        "no:cacheprovider",
    ]
    failed = False
    for file in _files(notebooks):
        print(file, flush=True)
        with tempfile.TemporaryDirectory() as home:
            environment = os.environ | variables | {"AGENTNB_HOME": home}
            failed |= subprocess.call([sys.executable, "-m", "pytest", *options, str(file)], env=environment) != 0
    return int(failed)


def tape(what: str, file: Path, notebooks: list[Path], yes: bool) -> None:
    if not file.is_file():
        raise SetupError(f"There is no tape {file}.")
    entries = (found := open_tape(file.absolute())).entries()
    if what == "list":
        for entry in entries:
            reply = entry.get("reply", {})
            calls = [f"{call['name']}({call.get('arguments', '')})" for call in reply.get("calls", ())]
            said = " ".join([str(reply.get("text", "")), *calls]) if reply else f"result of {entry['topic']}"
            print(plain(f"{entry['id']}  {entry['date']}  {entry.get('model', '-')}  {' '.join(said.split())[:80]}"))
        print(f"{len(entries):,} entries")
        return
    if not notebooks:
        raise SetupError("Name the notebooks whose replies the tape should keep.")
    if skipping := [file for file in _files(notebooks) if re.search(b"(?i)nbval.skip", file.read_bytes())]:
        raise SetupError(f"{skipping[0]} has cells that nbval skips, whose replies would be lost. Nothing was pruned.")
    with tempfile.TemporaryDirectory() as scratch:
        log = Path(scratch, "used")
        if test(notebooks, yes, "--nbval-lax", **{USED_LOG_VARIABLE: str(log)}):
            raise SetupError(
                "The notebooks do not replay, so nothing was pruned. If they run the agent's code, add --yes."
            )
        unused = {entry["id"] for entry in entries} - set(log.read_text("utf-8").split() if log.exists() else ())
    if len(unused) == len(entries):
        raise SetupError(f"Those notebooks use nothing on {file}, so it is left as it is.")
    found.journal.rewrite(lambda entry: entry["id"] not in unused)
    print(f"Kept {len(entries) - len(unused):,} entries, and dropped {len(unused):,}.")
