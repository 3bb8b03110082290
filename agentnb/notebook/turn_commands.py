"""The `%agent` commands that act on past turns: history, prompt, fix, code, undo, retry, forget and reset."""

import json
import traceback
from dataclasses import replace
from typing import TYPE_CHECKING

from IPython.core.error import UsageError

from agentnb.agents.face import save
from agentnb.agents.smart import SmartAgent
from agentnb.engine.messages import clip
from agentnb.engine.model import Request
from agentnb.engine.run import Run
from agentnb.engine.secrets import redact
from agentnb.engine.table import table
from agentnb.notebook.advice import advice
from agentnb.notebook.ask import ask
from agentnb.notebook.attachments import Attachment
from agentnb.notebook.state import Asked, CellOptions, Notebook, drop_turn
from agentnb.notebook.view import View

if TYPE_CHECKING:
    import pandas as pd


def last_run(notebook: Notebook) -> Run:
    if notebook.last_run is None:
        raise UsageError("Nothing has been asked yet. Write a %%agent cell first.")
    return notebook.last_run


def _last_asked(notebook: Notebook) -> Asked:
    if not notebook.asked:
        raise UsageError("There is no run to go back to.")
    return notebook.asked[-1]


def history(notebook: Notebook, session: str) -> "pd.DataFrame":
    turns = notebook.conversation(session or None)[0].turns
    rows = [
        (number, turn.messages[0].text, turn.closed()[-1].text, turn.tool_calls, turn.spent)
        for number, turn in enumerate(turns, 1)
    ]
    return table(rows, ["turn", "prompt", "answer", "tool_calls", "tokens"])


def prompt(notebook: Notebook) -> None:
    sent = last_run(notebook).sent
    if isinstance(sent, Request):
        messages = [{"role": "system", "content": sent.system}, *(message.to_openai() for message in sent.messages)]
        sent = {"messages": messages, "tools": [tool.describe() for tool in sent.tools], "schema": sent.schema}
    if sent is None:
        print("The last run sent nothing. If it came from the tape, run its cell with --fresh to see the request.")
    else:
        print(redact(json.dumps(sent, indent=2, ensure_ascii=False)))


def fix(notebook: Notebook) -> None:
    if notebook.cells.failure is None:
        raise UsageError("No cell has failed yet.")
    source, error = notebook.cells.failure
    frames, cells = traceback.extract_tb(error.__traceback__), "\n".join(notebook.cells.sources)
    lines = [frame.line for frame in frames if frame.line and frame.line in cells]
    where = "".join(f"at: {line}\n" for line in lines[-3:])
    cause = (
        f"SyntaxError: {error.msg}, at line {error.lineno}"
        if isinstance(error, SyntaxError)
        else f"{type(error).__name__}: {error}"
    )
    attached = [
        Attachment("the cell", f"```python\n{clip(source.strip(), 8000)}\n```"),
        Attachment("its traceback", where + clip(cause, 1500)),
    ]
    if hint := advice(error, "".join(lines[-1:]), source, notebook.namespace):
        attached[-1].hint = f"\n{hint}"
    request = "This cell failed. Write the whole cell again, corrected."
    ask(notebook, request, CellOptions(propose=True, attached=attached), notebook.cells.next_turn_id())


def code(notebook: Notebook) -> None:
    if not (source := last_run(notebook).code):
        raise UsageError("The last run has no working code.")
    View(notebook.outputs()).show_code(source, "The last run's code:")
    notebook.insert_cell(source)


def undo(notebook: Notebook) -> None:
    asked = _last_asked(notebook)
    lines = [f"Took back: {clip(asked.prompt.splitlines()[0], 100)}", *asked.snapshot.restore()]
    notebook.asked.pop()
    notebook.unanswered = None
    if asked.session:
        drop_turn(asked.session, asked.store, asked.turn_id)
    if isinstance(asked.face, SmartAgent) and (learning := asked.face.unlearn(asked.turn_id)):
        lines.append(f"Forgot: {learning.content}")
    for forget_stored in asked.run.on_undo:
        forget_stored()
    others = {row.name for row in asked.run.steps if row.kind == "tool" and row.status == "ok"} - {"python"}
    if others:
        lines.append(f"What these tools did outside the kernel is not undone: {', '.join(sorted(others))}.")
    notebook.last_run = notebook.asked[-1].run if notebook.asked else None
    print("\n".join(lines))


def retry(notebook: Notebook) -> None:
    """The new reply is recorded beside the old one, so that Run All replays both the cell and its retry."""
    if failed := notebook.unanswered:
        ask(notebook, failed.prompt, failed.options, failed.turn_id, failed.attempt)
        return
    asked = _last_asked(notebook)
    is_rerun = notebook.cells.id is not None and notebook.cells.times_run[notebook.cells.id] > 1
    for line in asked.snapshot.restore():
        print(line)
    notebook.asked.pop()
    attempt = max(1, asked.attempt + (not is_rerun))
    try:
        ask(notebook, asked.prompt, replace(asked.options, fresh=is_rerun), asked.turn_id, attempt)
    finally:
        if notebook.unanswered and asked.session:
            drop_turn(asked.session, asked.store, asked.turn_id)


def forget(notebook: Notebook, line: str) -> None:
    number, name = [*line.split(None, 1), "", ""][:2]
    session, store = notebook.conversation(name or None)
    if not number.isdecimal() or not 1 <= int(number) <= len(session.turns):
        raise UsageError(f"Give a turn's number, as `%agent history` lists them. There are {len(session.turns)}.")
    drop_turn(session, store, session.turns[int(number) - 1].id)
    print(f"Turn {number} is forgotten.")


def reset(notebook: Notebook, name: str) -> None:
    session, store = notebook.conversation(name or None)
    session.clear()
    save(store, session)
    print("The conversation is forgotten. Variables and memories are kept.")
