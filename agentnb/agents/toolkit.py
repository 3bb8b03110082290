"""The tools that an agent has: built-ins by name, the user's own, skills and MCP servers."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agentnb.engine.errors import SetupError
from agentnb.engine.messages import Json
from agentnb.engine.tool import ToolDef
from agentnb.tools import bash, clock, cron, files, skills, stored, weather, web
from agentnb.tools.function import as_tool
from agentnb.tools.place import Place

if TYPE_CHECKING:
    from agentnb.tools.mcp import Server

CRON_TOOLS = ("add_cron_job", "list_cron_jobs", "remove_cron_job", "get_crons")
STANDARD_TOOLS = ("web_search", "image_search", "datetime", "notes", "memory", "bash", *CRON_TOOLS)
_MAKERS: dict[str, Callable[[Place], ToolDef]] = {
    "web_search": web.web_search_tool,
    "image_search": web.image_search_tool,
    "datetime": lambda _: clock.datetime_tool(),
    "notes": stored.notes_tool,
    "memory": stored.memory_tool,
    "bash": bash.bash_tool,
    "get_current_weather": lambda _: weather.weather_tool(),
    "get_datetime": lambda _: clock.get_datetime_tool(),
}
BUILT_IN = (*_MAKERS, *CRON_TOOLS)


class Toolkit:
    def __init__(self) -> None:
        self.chosen: dict[str, ToolDef | None] = {}
        """In the order added. None stands for a built-in, which is made anew for each run's project."""
        self.skills: dict[str, skills.Skill] = {}
        self.servers: dict[str, tuple[Server, list[str]]] = {}

    def add(self, tool: Any) -> None:
        if not isinstance(tool, str):
            made = as_tool(tool)
            self.chosen[made.name] = made
        elif tool in BUILT_IN:
            self.chosen[tool] = None
        else:
            raise SetupError(f"There is no built-in tool {tool!r}. They are: {', '.join(BUILT_IN)}.")

    def build(self, place: Place, tools: dict[str, ToolDef | None]) -> list[ToolDef]:
        scheduling = {}
        if any(name in tools for name in CRON_TOOLS):
            from agentnb.agents.scheduler import adopt

            made = cron.cron_tools(place, list(tools), lambda job: adopt(job, place.settings))
            scheduling = {tool.name: tool for tool in made}
        return [tool or scheduling.get(name) or _MAKERS[name](place) for name, tool in tools.items()]

    def readers(self, place: Place) -> list[ToolDef]:
        """The tools that a project's key files and the skills call for."""
        for_files = [files.key_file_tool(place)] if place.project and place.project.key_files else []
        return for_files + ([skills.skill_tool(self.skills)] if self.skills else [])

    def connect(self, place: Place, config_path: str | Path, config: Json | None) -> None:
        from agentnb.tools import mcp

        path = Path(config_path).expanduser().absolute()
        servers = mcp.read_config(path, place.settings) if config is None else mcp.servers_in(config)
        for name, entry in servers.items():
            self.disconnect(name)
            server = mcp.Server(name, entry, place.settings, path.parent)
            tools = server.tools({*self.chosen, *BUILT_IN, "python"})
            self.servers[name] = server, [tool.name for tool in tools]
            self.chosen |= {tool.name: tool for tool in tools}

    def disconnect(self, only: str | None = None) -> None:
        for name in [name for name in self.servers if only in (None, name)]:
            server, tools = self.servers.pop(name)
            self.chosen = {name: tool for name, tool in self.chosen.items() if name not in tools}
            server.close()
