"""Tools from MCP servers, over stdio or HTTP."""

import asyncio
import concurrent.futures
import json
import os
import re
import tempfile
from collections import defaultdict
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Any

from agentnb.engine import scope
from agentnb.engine.approval import confirm
from agentnb.engine.errors import SetupError, ToolError, require
from agentnb.engine.messages import Image, Json, digest
from agentnb.engine.secrets import mask_setting, protect
from agentnb.engine.settings import Settings
from agentnb.engine.tool import ToolDef, ToolResult, as_text
from agentnb.store.folders import Approvals

CONNECT_SECONDS, CALL_SECONDS = 60, 600
_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)\}")
_KINDS: dict[str, tuple[type, str]] = {
    **dict.fromkeys(("command", "url", "cwd"), (str, "text")),
    **dict.fromkeys(("env", "headers"), (dict, "an object")),
    "args": (list, "a list"),
    "disabled": (bool, "true or false, without quotes"),
}


def read_config(path: Path, settings: Settings) -> Json:
    """The file's servers. A file can come with a folder and names programs to run, so it needs the user's yes."""
    try:
        config = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise SetupError(f"{path} cannot be read as JSON ({error}).") from None
    servers, approvals = servers_in(config), Approvals(settings, path.parent)
    if settings.approve != "all" and (key := digest("mcp", servers)) not in approvals:
        lines = [f"{name}: {json.dumps(_masked(entry))}" for name, entry in servers.items()]
        refusal = f"The servers in {path.name} were not started. They need a yes, or AGENTNB_APPROVE=all."
        confirm(
            "Start them?", refusal, "\n".join([f"{path.name} names these servers, which run with your rights:", *lines])
        )
        approvals.add(key)
    return servers


def _masked(entry: Json) -> Json:
    """Secrets are hidden, but not the names of the variables that the server would be given."""
    shown = entry | {"args": [mask_setting("", str(word)) for word in entry.get("args", ())]}
    for part in entry.keys() & {"env", "headers"}:
        shown[part] = {
            name: text if _VARIABLE.search(text) else mask_setting(name, text) for name, text in entry[part].items()
        }
    return {name: value for name, value in shown.items() if value}


def servers_in(config: Any) -> Json:
    servers = config.get("mcpServers", config.get("servers", config)) if isinstance(config, dict) else None
    if not isinstance(servers, dict) or not servers:
        raise SetupError('No MCP server is named. Write {"mcpServers": {"NAME": {"command": "...", "args": []}}}.')
    checked = {name: _checked(name, entry) for name, entry in servers.items()}
    return {name: entry for name, entry in checked.items() if not entry.get("disabled")}


def _checked(name: str, given: Any) -> Json:
    entry = {key: value for key, value in given.items() if value is not None} if isinstance(given, dict) else {}
    if not entry.keys() & {"command", "url"}:
        raise SetupError(f"The MCP server {name!r} needs a `command` or a `url`.")
    for key, (kind, words) in _KINDS.items():
        if key in entry and not isinstance(entry[key], kind):
            raise SetupError(f"For the MCP server {name!r}, `{key}` must be {words}.")
    for part in entry.keys() & {"env", "headers"}:
        entry[part] = {key: str(value) for key, value in entry[part].items()}
    return entry


class Server:
    """A connection. One task on the private loop holds it from start to end, as the SDK requires."""

    def __init__(self, name: str, entry: Json, settings: Settings, folder: Path) -> None:
        self.name, self._entry, self._folder, self._settings = name, entry, folder, settings
        self._sdk = require("mcp", "mcp")
        if "url" in entry:
            from agentnb.models.wire.connection import remote_host

            if host := remote_host(entry["url"]):
                settings.refuse_if_local_only(f"A request to {host}")
        self._loop = scope.private_loop(os.getpid())
        self._closing = asyncio.Event()
        ready: concurrent.futures.Future[list[Any]] = concurrent.futures.Future()
        self._task = asyncio.run_coroutine_threadsafe(self._hold(ready), self._loop)
        try:
            self._listed = ready.result(CONNECT_SECONDS)
        except BaseException as error:
            self._task.cancel()
            if isinstance(error, Exception):
                raise SetupError(
                    f"The MCP server {name!r} did not start: {str(error) or 'it gave no answer.'}"
                ) from None
            raise

    async def _hold(self, ready: "concurrent.futures.Future[list[Any]]") -> None:
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            try:
                async with AsyncExitStack() as stack:
                    self._client = await stack.enter_async_context(self._sdk.Client(await self._transport(stack, log)))
                    listed, cursor = [], None
                    while True:
                        page = await self._client.list_tools(cursor=cursor)
                        listed += page.tools
                        if not (cursor := page.next_cursor):
                            break
                    ready.set_result(listed)
                    await self._closing.wait()
            except Exception as error:
                while isinstance(error, ExceptionGroup):
                    error = error.exceptions[0]
                log.seek(0)
                if not ready.done():
                    ready.set_exception(ToolError(f"{error} {log.read()[-400:]}".strip()))

    async def _transport(self, stack: AsyncExitStack, log: Any) -> Any:
        entry = self._entry
        values = defaultdict[str, dict[str, str]](dict)
        for part in entry.keys() & {"env", "headers"}:
            for name, value in entry[part].items():
                values[part][name] = value = _VARIABLE.sub(self._variable, value)
                if mask_setting(name, value) != value:
                    protect(value.removeprefix("Bearer "))
        if "url" in entry:
            http = require("httpx2", "mcp").AsyncClient(headers=values["headers"], timeout=CALL_SECONDS)
            connect = require("mcp.client.streamable_http", "mcp").streamable_http_client
            return connect(entry["url"], http_client=await stack.enter_async_context(http))
        folder = self._folder / entry.get("cwd", "")
        how = self._sdk.StdioServerParameters(
            command=entry["command"], args=entry.get("args", []), env=values["env"], cwd=folder
        )
        return require("mcp.client.stdio", "mcp").stdio_client(how, errlog=log)

    def _variable(self, found: re.Match[str]) -> str:
        if (value := self._settings.variable(found[1])) is None:
            raise ToolError(f"it needs {found[1]}, which is set neither in the environment nor in .env.")
        return value

    def tools(self, taken: set[str]) -> list[ToolDef]:
        """A tool keeps its own name unless that is taken."""
        made = []
        for tool in self._listed:
            name = re.sub(r"[^A-Za-z0-9_-]", "_", f"{self.name}_{tool.name}" if tool.name in taken else tool.name)[:64]
            made.append(ToolDef(name, tool.description or "", tool.input_schema, self._caller(tool.name), True))
        return made

    def _caller(self, name: str) -> Any:
        def call(**arguments: Any) -> ToolResult:
            if self._task.done():
                raise ToolError(f"The MCP server {self.name!r} is no longer connected.")
            pending = self._client.call_tool(name, arguments, read_timeout_seconds=CALL_SECONDS)
            result = scope.current().stop.wait_for(asyncio.run_coroutine_threadsafe(pending, self._loop))
            texts = [getattr(getattr(part, "resource", part), "text", None) for part in result.content]
            images = [
                Image(f"data:{part.mime_type};base64,{part.data}") for part in result.content if part.type == "image"
            ]
            text = as_text("\n".join(filter(None, texts)) or result.structured_content or "(no text)")
            return ToolResult(text, "error" if result.is_error else "ok", tuple(images))

        return call

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._closing.set)
        with suppress(TimeoutError, concurrent.futures.CancelledError):
            self._task.result(10)
