"""`%%agent`: reads a cell's options, and asks."""

import re
from functools import cache

from IPython.core.error import UsageError

from agentnb.engine.messages import clip
from agentnb.notebook import arguments
from agentnb.notebook.attachments import Attachment
from agentnb.notebook.request import Request
from agentnb.notebook.state import CellOptions, Notebook


@cache
def _parser() -> arguments.Parser:
    parser = arguments.Parser("%%agent")
    parser.add_argument("--out", type=arguments.variable_name)
    for name in ("--model", "--session", "--tools", "--using", "--schema"):
        parser.add_argument(name)
    for name in ("--max-turns", "--cells"):
        parser.add_argument(name, type=arguments.positive)
    for name in ("--yes", "--propose", "--chain", "--fresh"):
        parser.add_argument(name, action="store_true")
    return parser


def from_cell(notebook: Notebook, line: str, body: str) -> None:
    options = CellOptions(**vars(_parser().read(line, "The prompt goes on the lines below %%agent")))
    for one, other in (
        ("chain", "using"),
        ("propose", "schema"),
        ("propose", "chain"),
        ("propose", "using"),
        ("chain", "tools"),
    ):
        if getattr(options, one) and getattr(options, other):
            raise UsageError(f"--{one} and --{other} cannot be used together.")
    if options.cells:
        sources = list(notebook.cells.sources)[-options.cells :]
        options.attached = [
            Attachment(
                f"the last {len(sources)} cells",
                "\n\n".join(f"```python\n{clip(one.strip(), 4000)}\n```" for one in sources),
            )
        ]
    ask(notebook, re.sub(r"\A\s*\n", "", body).rstrip(), options, notebook.cells.next_turn_id())


def ask(notebook: Notebook, prompt: str, options: CellOptions, turn_id: str, attempt: int = 0) -> None:
    with arguments.as_usage_errors():
        request = Request(notebook, prompt, options, turn_id, notebook.outputs(), attempt)
    try:
        request.run()
    except KeyboardInterrupt as error:
        short = ["KeyboardInterrupt: the run was stopped. Its finished steps are kept."]
        error._render_traceback_ = lambda: short  # type: ignore[attr-defined]
        raise
