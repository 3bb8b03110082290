"""A cell's outputs. They are only ever appended, so that nbval sees what a saved notebook holds."""

import io
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from IPython.core.getipython import get_ipython
from IPython.display import DisplayHandle, clear_output, display

from agentnb.engine import scope
from agentnb.engine.messages import Json
from agentnb.engine.secrets import redact, redact_all
from agentnb.notebook import markup

_NOTHING = {"text/plain": "", "text/html": ""}


class Outputs:
    """Live text goes into a slot that is emptied again. Slots are opened at the same points in a replay."""

    def __init__(self) -> None:
        self._redo: list[Callable[[], object]] = []
        self._slot: DisplayHandle | None = None
        self._slot_is_filled = False

    def show(self, data: Json, metadata: Json | None = None) -> None:
        self._append(lambda: display(data, raw=True, metadata=metadata))

    def write(self, stream: TextIO, text: str) -> None:
        self._append(lambda: stream.write(text))

    def _append(self, output: Callable[[], object]) -> None:
        self.live("")
        self._slot = None
        self._redo.append(output)
        output()

    def open_slot(self) -> None:
        def new_slot() -> None:
            self._slot = display(_NOTHING, raw=True, display_id=True)

        if self._slot is None:
            self._append(new_slot)

    def live(self, html: str, text: str = "") -> None:
        if self._slot and (html or self._slot_is_filled):
            self._slot.update({"text/html": html, "text/plain": text}, raw=True)
            self._slot_is_filled = bool(html)

    def progress(self, text: str) -> None:
        self.live(text and markup.block(markup.code_block(text), markup.QUIET), text)

    def ask(self, question: str, detail: str) -> str | None:
        self.live(markup.block(markup.question(detail)), markup.plain(detail))
        answer: str | None = ""
        try:
            answer = scope.ask_at_prompt(question)
        finally:
            self.live("")
            # The front end keeps the question and its answer. Only clearing the whole cell removes them.
            if answer is not None:
                clear_output()
                for output in self._redo:
                    output()
        return answer


class TerminalOutputs(Outputs):
    """A terminal cannot take anything back, so it gets no slots."""

    def open_slot(self) -> None:
        pass

    def progress(self, text: str) -> None:
        scope.print_progress(text)

    def ask(self, question: str, detail: str) -> str | None:
        return scope.ask_at_prompt(question, markup.plain(detail))


@contextmanager
def progress_area() -> Iterator[None]:
    """Show a batch's progress in the running cell, unless a run is showing its own."""
    if scope.current().progress is not scope.print_progress:
        yield
        return
    outputs = Outputs()
    outputs.open_slot()
    with scope.within(progress=outputs.progress):
        yield


class _Tee(io.TextIOBase):
    """Passes on whole lines, so that a key is never split between two writes."""

    def __init__(self, stream: TextIO, deliver: Callable[[TextIO, str], object]) -> None:
        self._stream, self._deliver, self._waiting = stream, deliver, list[str]()

    def write(self, text: str) -> int:
        self._waiting.append(text)
        if "\n" in text or "\r" in text:
            self.flush()
        return len(text)

    def flush(self) -> None:
        text, self._waiting = "".join(self._waiting), []
        if text:
            self._deliver(self._stream, redact(text))

    def retire(self) -> None:
        """A logger may keep hold of this stream. From now on it writes straight through."""
        self.flush()
        self._deliver = lambda stream, text: stream.write(text)

    @property
    def encoding(self) -> str:  # type: ignore[override]
        return "utf-8"

    def fileno(self) -> int:
        return self._stream.fileno()


@contextmanager
def intercepted(write: Callable[[TextIO, str], None], show: Callable[[Json, Json | None], None]) -> Iterator[None]:
    """Hand what code prints and displays to these functions, with keys hidden."""
    shell: Any = get_ipython()
    streams, publish = (sys.stdout, sys.stderr), shell.display_pub.publish
    tees = [_Tee(stream, write) for stream in streams]

    def intercept(data: Json, metadata: Json | None = None, *more: Any, **options: Any) -> None:
        for tee in tees:
            tee.flush()
        if options.get("transient"):
            publish(redact_all(data), metadata, *more, **options)
            return
        install(*streams, publish)
        try:
            show(redact_all(data), metadata)
        finally:
            install(tees[0], tees[1], intercept)

    def install(out: Any, err: Any, publisher: Any) -> None:
        sys.stdout, sys.stderr, shell.display_pub.publish = out, err, publisher

    install(tees[0], tees[1], intercept)
    try:
        yield
    finally:
        install(*streams, publish)
        for tee in tees:
            tee.retire()
