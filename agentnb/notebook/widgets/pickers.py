"""The project picker and the model picker."""

from typing import Any

import ipywidgets as ui

from agentnb.engine.settings import configure
from agentnb.models.choose import forget_servers, named_model
from agentnb.models.survey import available_models
from agentnb.notebook.widgets.base import Part

_LABEL = {"description_width": "4em"}


class ProjectPicker(Part):
    def __init__(self) -> None:
        super().__init__()
        self.choice, self._is_redrawing = ui.Dropdown(description="Project", style=_LABEL), False
        self.choice.observe(self._chosen, "value")
        self.children = [self.choice, self.note]
        self.watch()

    def refresh(self) -> None:
        agent, self._is_redrawing = self.notebook.agent, True
        with self.reporting():
            self.choice.options = ["solo", *(project.project_id for project in agent.list_projects())]
            self.choice.value = agent.project_id if agent.project_id in self.choice.options else "solo"
        self._is_redrawing = False

    def _chosen(self, change: Any) -> None:
        if not self._is_redrawing:
            with self.reporting():
                self.notebook.agent.set_mode("solo" if change.new == "solo" else "project", change.new)
                self.notebook.announce()


class ModelPicker(Part):
    """Choose a model that is at hand, or type any name."""

    def __init__(self) -> None:
        super().__init__()
        names = [name.removesuffix("NAME") for name, _ in available_models(self.notebook.settings())]
        self.choice = ui.Combobox(
            description="Model", placeholder="the default", options=names, continuous_update=False
        )
        self.choice.style, self.choice.layout.width = _LABEL, "auto"
        self.choice.observe(self._chosen, "value")
        self.children = [self.choice, self.note]
        self.watch()

    def _named(self) -> str:
        return named_model(self.notebook.settings()) or ""

    def refresh(self) -> None:
        self.choice.value = self._named()

    def _chosen(self, change: Any) -> None:
        if change.new != self._named():
            forget_servers()
            configure(model=change.new)
