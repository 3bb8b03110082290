"""ToolRegistry: tools by name, from agentnb, from other packages and from you."""

from collections.abc import Iterable
from importlib.metadata import entry_points
from typing import Any

from agentnb.agents.face import Options, log
from agentnb.agents.pup import Pup
from agentnb.agents.pup_answer import PupError
from agentnb.engine import scope
from agentnb.engine.messages import Json, user_message
from agentnb.engine.tool import ToolDef
from agentnb.tools import clock, key_value, weather
from agentnb.tools.function import as_tool

ENTRY_POINT_GROUP = "agentnb.tools"


def translate(text: str, target_language: str, source_language: str = "") -> Any:
    """Translate text into another language."""
    source = f" from {source_language}" if source_language else ""
    pup = Pup(
        f"Translate the user's text{source} into {target_language}. Reply with the translation alone.", "translate"
    )
    # The text goes to the model that the calling run uses, and to no other.
    settings = scope.current().settings or pup.settings()
    options = Options()
    pup.answer(user_message(text), settings, options)
    return options.run.value


class ToolRegistry:
    def __init__(self) -> None:
        self.tools: dict[str, ToolDef] = {}

    def discover_tools(self) -> None:
        """Add the built-ins, and the tools that installed packages offer under the `agentnb.tools` entry point."""
        for tool in (weather.weather_tool(), clock.get_datetime_tool(), key_value.key_value_tool(), as_tool(translate)):
            self.tools.setdefault(tool.name, tool)
        for entry in entry_points(group=ENTRY_POINT_GROUP):
            try:
                tool = as_tool(entry.load())
            except Exception as error:
                log.warning("The tool %s (%s) could not be loaded: %r", entry.name, entry.value, error)
            else:
                self.tools.setdefault(tool.name, tool)

    def register_tool(self, tool: Any) -> Any:
        """Add a BaseTool class or instance, a function, a ToolDef or a pup. It also works as a decorator."""
        made = as_tool(tool)
        self.tools[made.name] = made
        return tool

    def get_tools(self, names: Iterable[str] | None = None) -> list[ToolDef]:
        wanted = list(self.tools if names is None else [names] if isinstance(names, str) else names)
        if missing := [name for name in wanted if name not in self.tools]:
            known = ", ".join(self.tools) or "none; call discover_tools() or register_tool() first"
            message = f"There is no tool named {', '.join(missing)}. The registry has: {known}."
            raise PupError(message, PupError.MISSING_REQUIREMENTS, {"missing": missing})
        return [self.tools[name] for name in wanted]

    def list_tools(self) -> list[Json]:
        """Each tool's name, description and parameters. A default is given as text, and is 'None' if there is none."""
        return [tool.describe() | {"parameters": _parameters(tool.parameters)} for tool in self.tools.values()]


def _parameters(schema: Json) -> Json:
    return {
        name: {
            "type": field.get("type")
            or " or ".join(str(option.get("type")) for option in field.get("anyOf", ()))
            or "any",
            "description": field.get("description", ""),
            "required": name in schema.get("required", ()),
            "default": str(field.get("default")),
        }
        for name, field in schema["properties"].items()
    }
