"""All the widgets together."""

import ipywidgets as ui

from agentnb.notebook.widgets.base import Part
from agentnb.notebook.widgets.chat import ChatBox
from agentnb.notebook.widgets.memory import MemoryTable
from agentnb.notebook.widgets.pickers import ModelPicker, ProjectPicker
from agentnb.notebook.widgets.trace import GuardMeters, TraceExplorer

PARTS: dict[str, type[Part]] = {
    "chat": ChatBox,
    "trace": TraceExplorer,
    "guards": GuardMeters,
    "memory": MemoryTable,
    "project": ProjectPicker,
    "model": ModelPicker,
}


class Panel(Part):
    def __init__(self) -> None:
        super().__init__()
        self.parts = parts = {name: kind() for name, kind in PARTS.items()}
        tabs = ["chat", "trace", "guards", "memory"]
        self.children = [
            ui.HBox([parts["project"], parts["model"]]),
            ui.Tab([parts[name] for name in tabs], titles=[name.title() for name in tabs]),
        ]
