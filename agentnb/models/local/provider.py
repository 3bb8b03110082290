"""Starts the embedded server when it is first needed, and again if it has died."""

import importlib.util
import json
import os
import secrets
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from agentnb.engine import scope
from agentnb.engine.errors import ModelError, ModelUnavailable, SetupError, install_hint, require
from agentnb.engine.model import Capabilities, Reply, Request, Usage
from agentnb.engine.secrets import protect
from agentnb.engine.settings import Settings
from agentnb.models.endpoints import COMPATIBLE
from agentnb.models.local import files
from agentnb.models.provider import LLMProvider, Stream
from agentnb.models.wire.base import Address
from agentnb.models.wire.chat import ChatProvider

DEFAULT_WINDOW = 8192


class _Child:
    """A running server. It exits when this process does, because it waits on a pipe that only this process holds."""

    def __init__(self, name: str, file: Path, window: int, timeout: float | None) -> None:
        files.check_memory(file.stat().st_size, name)
        # Printed text would stay in a notebook's saved output, which a replay could then never match.
        if scope.current().progress is not scope.print_progress:
            scope.current().progress(f"Loading {name}")
        key, self._log = secrets.token_urlsafe(24), tempfile.TemporaryFile()  # noqa: SIM115
        protect(key)
        cores = require("psutil", "local").cpu_count(logical=False) or 4
        threads = min(cores, len(os.sched_getaffinity(0))) if hasattr(os, "sched_getaffinity") else cores
        # Its own session keeps it clear of Ctrl-C, which goes to the kernel's whole process group.
        self.process = subprocess.Popen(
            [sys.executable, "-P", str(Path(__file__).with_name("server.py"))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
            start_new_session=True,
        )
        try:
            options = {"path": str(file), "key": key, "window": window, "threads": threads}
            print(json.dumps(options), file=self.process.stdin, flush=True)
            assert self.process.stdout
            url = self.process.stdout.readline().strip()
            if not url:
                raise ModelUnavailable(f"{name} could not be loaded. Is it a whole GGUF file?\n{self.last_words()}")
        except BaseException:
            self.close()
            raise
        self.chat = ChatProvider(Address(name, "local", COMPATIBLE, f"{url}/v1", key, timeout))

    def last_words(self) -> str:
        self._log.seek(0)
        return "\n".join(self._log.read().decode(errors="replace").strip().splitlines()[-3:])

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()
        self._log.close()


_running: dict[tuple[Path, int], _Child] = {}
_lock = threading.Lock()


class LocalProvider(LLMProvider):
    """`source` is a Hugging Face repository, a GGUF file, a folder of safetensors, or empty for the default."""

    def __init__(self, source: str, settings: Settings) -> None:
        self._source, self._settings = source, settings.detached(model=None, api_key=None)
        found = files.ready(source, settings)
        self.name = files.label(found[0] if found else source or files.DEFAULT)
        self._file = found and found[1]

    @property
    def is_downloaded(self) -> bool:
        return self._file is not None

    def check_installed(self) -> None:
        if not importlib.util.find_spec("xllamacpp"):
            raise SetupError(
                f"There is no model to answer: the embedded one needs the `local` extra. {install_hint('local')}\n"
                "Or start Ollama, or set a provider's key and name its model, as in `%agent model openai:gpt-5-mini`."
            )

    def _child(self) -> _Child:
        self.check_installed()
        try:
            if self._file is None:
                source, self._file = files.obtain(self._source, self._settings)
                self.name = files.label(source)
            identity = self._file, self._settings.get("context_window", DEFAULT_WINDOW)
            with _lock:
                if identity not in _running or _running[identity].process.poll() is not None:
                    _running[identity] = _Child(self.name, *identity, self._settings.get("timeout"))
                return _running[identity]
        finally:
            scope.current().progress("")

    def capabilities(self) -> Capabilities:
        return self._child().chat.capabilities()

    def cost(self, usage: Usage) -> float:
        return 0.0

    def complete(self, request: Request, stream: Stream) -> Reply:
        child = self._child()
        try:
            return child.chat.complete(request, stream)
        except ModelError as error:
            if not error.temporary and not isinstance(error, ModelUnavailable):
                raise
            try:
                child.process.wait(0.5)
            except subprocess.TimeoutExpired:
                raise error from None
            raise ModelError(
                "The embedded model crashed, perhaps for lack of memory. "
                f"Ask again to restart it.\n{child.last_words()}"
            ) from None
