"""The `python` tool: runs approved code in the user's namespace, and tells the model what it showed."""

import ast
import base64
import linecache
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TextIO

from IPython.core.interactiveshell import InteractiveShell
from IPython.display import display

from agentnb.engine.messages import Image, Json, clip
from agentnb.engine.secrets import protect_environment
from agentnb.engine.tool import ADDED, PLOT_SHOWN, ToolDef, ToolResult, as_text
from agentnb.notebook import advice, python_code
from agentnb.notebook.outputs import Outputs, intercepted
from agentnb.notebook.variables import is_a
from agentnb.tape.normalise import normalise

MAX_RESULT_CHARACTERS, MAX_SHOWN_CHARACTERS, MAX_IMAGES = 8000, 200_000, 4
_FILE = "<agent>"
_PARAMETERS = {"type": "object", "properties": {"code": {"type": "string"}}, "required": ["code"]}
_DESCRIPTION = "Run Python in the user's live kernel. You get what it prints and its last value; plots go to the user."


def python_tool(run: Callable[[str], ToolResult], mend: Callable[[str], str] | None = None) -> ToolDef:
    def convert(arguments: Json) -> Json:
        if not isinstance(arguments.get("code"), str) or not arguments["code"].strip():
            raise ValueError("give the code as text, under `code`")
        return {"code": arguments["code"]}

    return ToolDef("python", _DESCRIPTION, _PARAMETERS, run, True, language="python", convert=convert, mend=mend)


class Execution:
    """One piece of code, run on the kernel's thread."""

    def __init__(self, shell: InteractiveShell, outputs: Outputs) -> None:
        self.shell, self.outputs = shell, outputs
        self._told: list[str] = []
        self._warned: list[str] = []
        self._images: list[Image] = []
        self._shown = 0
        self._last = ""
        self.before_failure = ""
        """The whole statements that had run when the code failed."""

    def run(self, code: str) -> ToolResult:
        protect_environment(always=True)
        self._stderr, failure = sys.stderr, None
        with intercepted(self._write, self._show):
            try:
                self._execute(code)
            except (Exception, SystemExit) as error:
                failure, self.before_failure = error, _before_failure(error)
            finally:
                self._flush_figures(keep=failure is None)
        if self._shown > MAX_SHOWN_CHARACTERS:
            left_out = self._shown - MAX_SHOWN_CHARACTERS
            self.outputs.write(sys.stdout, f"\n[... {left_out:,} characters left out ...]\n{self._last}")
            self._told.append(f"\n{self._last}")
        text = clip("".join(self._told).strip("\n").rstrip(), MAX_RESULT_CHARACTERS)
        if failure is not None:
            cause = clip(_cause(failure), 1000)
            line = _failed_line(failure)
            hint = advice.advice(failure, line, code, self.shell.user_ns)
            parts = [text, line and f"This line failed: {line}", cause, hint]
            return ToolResult("\n".join(filter(None, parts)), "error", key=f"{text}\n{cause}")
        # Warnings differ between machines, so the tape does not compare them.
        warned = "".join(self._warned).strip()
        told = text or clip(warned, 1000) or "The code ran, and printed nothing."
        return ToolResult(told, images=tuple(self._images[:MAX_IMAGES]), key=text or clip(normalise(warned), 1000))

    def _execute(self, code: str) -> None:
        namespace, source = self.shell.user_ns, self.shell.transform_cell(code)
        linecache.cache[_FILE] = (len(source), None, source.splitlines(keepends=True), _FILE)
        tree = ast.parse(source, _FILE)
        last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
        exec(compile(tree, _FILE, "exec"), namespace)
        if isinstance(last, ast.Expr):
            value = eval(compile(ast.Expression(last.value), _FILE, "eval"), namespace)
            if not source.rstrip().endswith(";"):
                self._show_value(value)

    def _show_value(self, value: Any) -> None:
        if value is None or _is_plot(value):
            return
        if is_a(value, "pandas", "DataFrame", "Series"):
            sys.stdout.flush()
            told = list(self._told)
            display(value)
            self._told = [*told, as_text(value) + "\n"]
        else:
            display(value.item() if is_a(value, "numpy", "number", "bool_") else value)

    def _flush_figures(self, *, keep: bool) -> None:
        """The figures of code that failed are half drawn, and the next try draws them again."""
        if "matplotlib.pyplot" not in sys.modules or "matplotlib_inline.backend_inline" not in sys.modules:
            return
        if not keep:
            sys.modules["matplotlib.pyplot"].close("all")
        with suppress(Exception):
            sys.modules["matplotlib_inline.backend_inline"].flush_figures()

    def _write(self, stream: TextIO, text: str) -> None:
        room = MAX_SHOWN_CHARACTERS - self._shown
        self._shown += len(text)
        if room > 0:
            self.outputs.write(stream, text[:room])
            (self._warned if stream is self._stderr else self._told).append(text[:room])
        self._last = (self._last + text[max(room, 0) :])[-1000:]

    def _show(self, data: Json, metadata: Json | None) -> None:
        self.outputs.show(data, metadata)
        kind = next((kind for kind in ("image/png", "image/jpeg") if kind in data), None)
        if kind:
            picture = data[kind] if isinstance(data[kind], bytes) else base64.b64decode(data[kind])
            self._images.append(Image.from_bytes(picture, kind))
        text = PLOT_SHOWN if kind else data.get("text/markdown") or data.get("text/plain", "")
        self._told.append(f"{text}\n")


def _is_plot(value: Any) -> bool:
    """What a plotting call returns, which says nothing once the plot is shown."""
    if is_a(value, "numpy", "ndarray"):
        value = list(value.flat[:100])
    parts = value[:100] if isinstance(value, list | tuple) else [value]
    return any(type(part).__module__.startswith(("matplotlib.", "seaborn.")) for part in parts)


def _failed_line(error: BaseException) -> str:
    lines = [frame.line for frame in traceback.extract_tb(error.__traceback__) if frame.filename == _FILE]
    return next((line for line in lines[-1:] if line and not line.endswith(ADDED)), "")


def _before_failure(error: BaseException) -> str:
    failed = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == _FILE]
    if not failed or not failed[0]:
        return ""
    lines = linecache.getlines(_FILE)
    ends = [statement.end_lineno or 0 for statement in python_code.parse("".join(lines)).body]
    return "".join(lines[: max((end for end in ends if end < failed[0]), default=0)]).rstrip()


def _cause(error: BaseException) -> str:
    if isinstance(error, SyntaxError):
        return f"SyntaxError: {error.msg}, in this line: {(error.text or '').strip()}"
    return f"{type(error).__name__}: {error}"
