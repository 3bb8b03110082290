"""What the widgets share: the kernel's state, and redrawing when it changes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import ipywidgets as ui
from IPython.core.getipython import get_ipython

from agentnb.engine.errors import AgentnbError, SetupError
from agentnb.engine.events import Event, ModelFailed, ModelFinished, ToolFinished
from agentnb.engine.run import Run
from agentnb.notebook import magics, markup

# Text inherits the theme's colour. These mid-tones read on both light and dark.
BLUE, GREEN, RED, TRACK = "#4c8fd6", "#49a078", "#d9615c", "rgba(128,128,128,0.2)"
_TEXT = "color:var(--jp-content-font-color1,inherit);line-height:1.5"


def page(content: str) -> str:
    return markup.block(content, _TEXT)


def bar(start: float, length: float, colour: str) -> str:
    """A bar on a track, placed in fractions of the track."""
    fill = f"margin-left:{start:.1%};width:{length:.1%};min-width:2px;height:100%;background:{colour}"
    return f'<div style="flex:1;height:0.8em;background:{TRACK};overflow:hidden"><div style="{fill}"></div></div>'


def row(label: str, middle: str, figure: str) -> str:
    cut = "width:14em;overflow:hidden;white-space:nowrap;text-overflow:ellipsis"
    return (
        f'<div style="display:flex;gap:0.8em;align-items:center"><span style="{cut}">{markup.escape(label)}</span>'
        f'{middle}<span style="width:10em;text-align:right">{markup.escape(figure)}</span></div>'
    )


def button(label: str, action: Callable[[], object], style: str = "") -> Any:
    made = ui.Button(description=label, button_style=style, layout={"width": "auto", "flex": "none"})
    made.on_click(lambda _: action())
    return made


class Part(ui.VBox):  # type: ignore[misc]
    """A widget that follows this kernel's agent."""

    def __init__(self) -> None:
        super().__init__(layout={"width": "100%", "max_width": "60em"})
        shell: Any = get_ipython()
        if not hasattr(shell, "kernel"):
            raise SetupError("Widgets work only in a notebook.")
        shell.extension_manager.load_extension("agentnb")
        loaded = magics.loaded(shell)
        assert loaded
        self.notebook = loaded.notebook
        self.note = ui.HTML()
        self._watcher = self._changed

    def watch(self) -> None:
        self.notebook.watchers.append(self._watcher)
        self.refresh()

    def _changed(self, event: Event | None) -> None:
        if event is None:
            self.refresh()

    def refresh(self) -> None:
        """Draw the current state."""

    def say(self, text: str) -> None:
        self.note.value = text and page(f'<div style="white-space:pre-wrap">{markup.escape(text)}</div>')

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """An error in a callback would vanish into the browser's log, so it is shown in the widget."""
        self.say("")
        try:
            yield
        except AgentnbError as error:
            self.say(str(error))

    def close(self) -> None:
        if hasattr(self, "_watcher") and self._watcher in self.notebook.watchers:
            self.notebook.watchers.remove(self._watcher)
        super().close()

    def __repr__(self) -> str:
        return f"{type(self).__name__}: a widget. Run this cell to use it."


class RunPart(Part):
    """It shows one run or, without one, follows the latest as it happens."""

    def __init__(self, run: Run | None = None) -> None:
        super().__init__()
        self._run = run

    @property
    def run(self) -> Run | None:
        return self._run or self.notebook.last_run

    def _changed(self, event: Event | None) -> None:
        if isinstance(event, ModelFinished | ModelFailed | ToolFinished | None):
            self.refresh()
