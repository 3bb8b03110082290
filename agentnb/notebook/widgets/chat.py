"""The chat box. Its run goes on in a thread, so that no cell ever waits for a click."""

import asyncio
import html
import os
import signal
from collections.abc import Callable
from concurrent.futures import Future
from typing import TextIO

import ipywidgets as ui

from agentnb.engine import scope
from agentnb.engine.errors import AgentnbError
from agentnb.engine.messages import Json
from agentnb.engine.secrets import redact
from agentnb.engine.tool import ToolResult
from agentnb.notebook import markup
from agentnb.notebook.outputs import Outputs
from agentnb.notebook.request import Request
from agentnb.notebook.state import CellOptions
from agentnb.notebook.widgets.base import RED, TRACK, Part, button, page

_KEPT_EXCHANGES = 30
_BUBBLE = f"background:{TRACK};padding:0.3em 0.6em;white-space:pre-wrap"


class ChatBox(Part):
    """It shares the conversation of the `%%agent` cells."""

    def __init__(self) -> None:
        super().__init__()
        self.exchanges = ui.VBox(layout={"flex": "none"})
        self.prompt = ui.Textarea(placeholder="Ask about your data", rows=2, layout={"flex": "1", "width": "auto"})
        self.send_button, self.stop_button = button("Send", self._submit, "primary"), button("Stop", self._halt)
        self.question, self.reason = ui.HTML(), ui.Text(placeholder="A reason for denying, if you like")
        verdicts = [
            button("Approve", lambda: self._answer("yes"), "success"),
            button("Deny", lambda: self._answer(f"no {self.reason.value}"), "danger"),
        ]
        self.approval = ui.VBox([self.question, ui.HBox([*verdicts, self.reason])], layout={"display": "none"})
        # A reversed column keeps its scroll position at the newest line.
        scroller = ui.Box(
            [self.exchanges], layout={"flex_flow": "column-reverse", "max_height": "30em", "overflow": "hidden auto"}
        )
        self.children = [scroller, self.approval, ui.HBox([self.prompt, self.send_button, self.stop_button]), self.note]
        self.stop_button.disabled = True
        self._stop, self._verdict = scope.Stop(), Future[str]()
        self._kernel_loop = asyncio.get_running_loop()

    def _submit(self) -> None:
        if self.send_button.disabled or not self.prompt.value.strip():
            return
        with self.reporting():
            outputs = _BoxOutputs(self._ask)
            request = Request(
                self.notebook, self.prompt.value.strip(), CellOptions(), f"chat-{os.urandom(6).hex()}#1", outputs
            )
            request.on_kernel_thread = self._between_cells
            bubble = f'<div style="{_BUBBLE}">{markup.escape(redact(request.prompt))}</div>'
            self.exchanges.children = [
                *self.exchanges.children[-_KEPT_EXCHANGES:],
                ui.VBox([ui.HTML(page(bubble)), outputs.done, outputs.now], layout={"flex": "none"}),
            ]
            self.prompt.value, self._stop = "", scope.Stop()
            self.send_button.disabled, self.stop_button.disabled = True, False
            scope.spawn(lambda: self._run(request, outputs), stop=self._stop, loop=None)

    def _run(self, request: Request, outputs: "_BoxOutputs") -> None:
        try:
            request.run()
        except KeyboardInterrupt:
            outputs.add(f'<div style="{markup.QUIET}">Stopped.</div>')
        except Exception as error:
            cause = str(error) if isinstance(error, AgentnbError) else redact(repr(error))
            outputs.add(f'<div style="color:{RED};white-space:pre-wrap">{markup.escape(cause)}</div>')
            self.prompt.value = self.prompt.value or request.prompt
        finally:
            self.send_button.disabled, self.stop_button.disabled = False, True

    def _halt(self) -> None:
        self._stop.stop()

    def _ask(self, question: str, detail: str) -> str:
        self._verdict, self.reason.value = Future[str](), ""
        asked = question.removesuffix(" [y/N]") if question.endswith("[y/N]") else ""
        self.question.value, self.approval.layout.display = page(markup.question(f"{detail}\n{asked}".strip())), None
        try:
            return self._stop.wait_for(self._verdict)
        finally:
            self.approval.layout.display = "none"

    def _answer(self, verdict: str) -> None:
        if not self._verdict.done():
            self._verdict.set_result(verdict)

    def _between_cells(self, work: Callable[[], ToolResult]) -> ToolResult:
        """Run code on the kernel's thread, once no cell is running there."""
        future, cells = Future[ToolResult](), self.notebook.cells

        def start() -> None:
            if cells.is_running:
                cells.when_idle.append(lambda: self._kernel_loop.call_soon_threadsafe(start))
            elif future.set_running_or_notify_cancel():
                # An idle kernel ignores interrupts, which would leave no way to end slow code.
                ignoring = signal.signal(signal.SIGINT, signal.default_int_handler)
                try:
                    future.set_result(work())
                except BaseException as error:
                    future.set_exception(error)
                finally:
                    signal.signal(signal.SIGINT, ignoring)

        self._kernel_loop.call_soon_threadsafe(start)
        return self._stop.wait_for(future)


class _BoxOutputs(Outputs):
    """Collects a run's outputs as HTML in the chat box."""

    def __init__(self, ask: Callable[[str, str], str]) -> None:
        super().__init__()
        self.done, self.now, self._parts, self._ask = ui.HTML(), ui.HTML(), list[str](), ask
        self._printed: list[str] = []

    def add(self, content: str) -> None:
        if self._printed:
            self._parts.append(markup.code_block("".join(self._printed).rstrip()))
        self._parts.append(content)
        self._printed, self.now.value, self.done.value = [], "", page("".join(self._parts))

    def show(self, data: Json, metadata: Json | None = None) -> None:
        if kind := next((kind for kind in ("image/png", "image/jpeg") if isinstance(data.get(kind), str)), None):
            self.add(
                f'<img style="max-width:100%;background:white" src="data:{kind};base64,{html.escape(data[kind])}">'
            )
        elif "text/html" in data:
            self.add(f'<div class="jp-RenderedHTMLCommon">{data["text/html"]}</div>')
        else:
            self.add(markup.code_block(data.get("text/plain", "")))

    def write(self, stream: TextIO, text: str) -> None:
        self._printed.append(text)

    def open_slot(self) -> None:
        if self._printed:
            self.add("")

    def live(self, html: str, text: str = "") -> None:
        self.now.value = html and page(html)

    def ask(self, question: str, detail: str) -> str:
        return self._ask(question, detail)
