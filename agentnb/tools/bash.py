"""The `bash` tool."""

import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import IO

from agentnb.engine import scope
from agentnb.engine.errors import SetupError, ToolError
from agentnb.engine.secrets import protect_environment, without_secrets
from agentnb.engine.tool import ToolDef, ToolResult
from agentnb.store.memory import MemoryEntry
from agentnb.tools import sandbox
from agentnb.tools.function import function_tool
from agentnb.tools.place import Place

MAX_TIMEOUT, KEPT_BYTES = 3600, 50_000
_KEPT_IN_SANDBOX = ("PATH", "LANG", "LC_ALL", "TZ")


def bash_tool(place: Place) -> ToolDef:
    root = place.settings.get("workspace_root")
    if root and not place.workspace.is_dir():
        raise SetupError(f"workspace_root is {root}, which is not a folder.")
    problem = sandbox.why_unavailable() if root else None

    def bash(
        command: str, purpose: str = "", working_dir: str = "", timeout: float = 60, capture_learning: bool = False
    ) -> ToolResult:
        """Run a shell command and get its output. With capture_learning, a command that works is remembered."""
        folder = (place.workspace / working_dir).resolve()
        if not folder.is_dir() or (root and not folder.is_relative_to(place.workspace)):
            raise ToolError(f"working_dir must be a folder{' inside the workspace' if root else ''}.")
        protect_environment(always=True)
        prefix, environment = [], without_secrets(os.environ)
        if root and not problem:
            prefix = sandbox.confined(place.workspace, folder, place.settings.home())
            environment = {name: environment[name] for name in _KEPT_IN_SANDBOX if name in environment}
            environment["HOME"] = "/tmp"
        process = subprocess.Popen(
            [*prefix, shutil.which("bash") or "sh", "-c", command],
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        result = _supervise(process, min(timeout, MAX_TIMEOUT))
        if capture_learning and result.status == "ok":
            place.shelf().add(MemoryEntry(f"This command works: {command}", purpose, "key_step", ["bash"], "agent"))
        return result

    warning = problem and f"The command cannot be confined to the workspace, because {problem}. Each one needs a yes."
    return function_tool(bash, requires_confirmation=True, warning=warning)


def _supervise(process: "subprocess.Popen[bytes]", timeout: float) -> ToolResult:
    """Wait for the command. However that ends, nothing of its process group is left."""
    assert process.stdout
    output = _Output(process.stdout)
    deadline, code = time.monotonic() + timeout, None
    try:
        while code is None and time.monotonic() < deadline:
            scope.current().stop.check()
            with suppress(subprocess.TimeoutExpired):
                code = process.wait(0.1)
    finally:
        if sys.platform == "win32":
            subprocess.run(["taskkill", "/f", "/t", "/pid", str(process.pid)], capture_output=True, check=False)
        else:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    text = output.text()
    if code == 0:
        return ToolResult(text or "(no output)")
    ending = f"Stopped after {timeout:g} seconds." if code is None else f"Exit code {code}."
    return ToolResult(f"{text}\n{ending}".strip(), "error")


class _Output:
    """Drains a pipe, keeping only its start and its end."""

    def __init__(self, pipe: IO[bytes]) -> None:
        self._head, self._tail, self._size = b"", b"", 0
        self._reader = threading.Thread(target=self._drain, args=(pipe,), daemon=True)
        self._reader.start()

    def _drain(self, pipe: IO[bytes]) -> None:
        with pipe:
            while chunk := os.read(pipe.fileno(), 65536):
                room = KEPT_BYTES - len(self._head)
                self._head += chunk[:room]
                self._tail = (self._tail + chunk[room:])[-KEPT_BYTES:]
                self._size += len(chunk)

    def text(self) -> str:
        self._reader.join(2)
        lost = self._size - len(self._head) - len(self._tail)
        gap = f"\n[... {lost:,} bytes left out ...]\n".encode() if lost else b""
        return (self._head + gap + self._tail).decode(errors="replace").rstrip()
