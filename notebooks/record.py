"""Records the lessons again from a real model: `python notebooks/record.py [LESSON.ipynb ...]`.

It approves whatever code the model writes, so start it through `WRITABLE=$PWD/notebooks benchmarks/sealed`.
"""

import os
import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient

from agentnb.engine.settings import Settings
from agentnb.models.local.files import FALLBACK

HERE = Path(__file__).resolve().parent


def record(lesson: Path, models: Path) -> None:
    notebook = nbformat.read(lesson, 4)
    (HERE / "tapes" / f"{lesson.stem}.jsonl").unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as home:
        Path(home, "models").symlink_to(models)
        settings = {"AGENTNB_HOME": home, "AGENTNB_MODEL": f"local:{FALLBACK}", "AGENTNB_APPROVE": "all"}
        client = NotebookClient(notebook, timeout=1800, record_timing=False, store_widget_state=False)
        client.execute(cwd=str(HERE), env=os.environ | settings)
    notebook.metadata.language_info = {"name": "python"}
    for output in (output for cell in notebook.cells for output in cell.get("outputs", ())):
        # A saved widget would point at a kernel that is gone, and a traceback at this machine's files.
        output.get("data", {}).pop("application/vnd.jupyter.widget-view+json", None)
        if output.output_type == "error":
            output.traceback = output.traceback[-1:]
    nbformat.write(notebook, lesson)


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:] or sorted(HERE.glob("*.ipynb"))):
        print(path.name, flush=True)
        record(path, Settings().home() / "models")
