"""Each test gets its own folder, data folder and settings, and can reach no model but its own server."""

import os
import shutil
import subprocess
from pathlib import Path

import platformdirs
import pytest
from hypothesis import settings as hypothesis

import agentnb
from agentnb.engine import approval, settings
from agentnb.models import adapted, choose
from tests.support.helpers import free_port, is_listening, wait_until
from tests.support.kernel import Kernel
from tests.support.server import Server

hypothesis.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.load_profile("seeded")
_FOREIGN = ("AGENTNB_", "OLLAMA_", "OPENAI_", "AZURE_OPENAI_", "ANTHROPIC_", "SEARXNG_", "TAVILY_", "MEMORY_FILE")
_MODELS = Path(os.environ.get("AGENTNB_HOME") or platformdirs.user_data_dir("agentnb", appauthor=False), "models")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith(_FOREIGN) or name.endswith(("_API_KEY", "_BASE_URL")):
            monkeypatch.delenv(name)
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("AGENTNB_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.setenv("OLLAMA_HOST", f"127.0.0.1:{free_port()}")
    monkeypatch.setattr(adapted, "FIRST_WAIT", 0.01)
    yield tmp_path / "home"
    agentnb.configure(**dict.fromkeys(settings.NAMES))
    approval.always_allowed.clear()
    choose.forget_servers()


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "work"


@pytest.fixture
def servers():
    started = []
    yield lambda tls=None: started.append(Server(tls)) or started[-1]
    for one in started:
        one.shutdown()
        one.server_close()


@pytest.fixture
def server(servers):
    return servers()


@pytest.fixture
def model(server, monkeypatch):
    """A server that is also the default model."""
    monkeypatch.setenv("AGENTNB_MODEL", "mock")
    monkeypatch.setenv("AGENTNB_BASE_URL", server.url)
    return server


@pytest.fixture
def kernels(folder):
    started = []

    def start(setup="", where=folder, **environment):
        started.append(Kernel(where, **environment))
        started[-1].must(f"%load_ext agentnb\n{setup}")
        return started[-1]

    yield start
    for one in started:
        one.close()


@pytest.fixture
def kernel(model, kernels):
    return kernels()


@pytest.fixture
def answers(monkeypatch):
    """What the user will type. The questions are collected in `asked`."""

    class Typed(list):
        asked = property(lambda self: questions)

    questions, typed = [], Typed()
    monkeypatch.setattr("builtins.input", lambda prompt: questions.append(prompt) or typed.pop(0))
    return typed


@pytest.fixture
def redis_url(tmp_path):
    if not shutil.which("redis-server"):
        pytest.skip("needs redis-server")
    port = free_port()
    command = ["redis-server", "--port", str(port), "--bind", "127.0.0.1", "--save", "", "--dir", str(tmp_path)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        wait_until(lambda: is_listening(port))
        yield f"redis://127.0.0.1:{port}/0"
        process.terminate()


@pytest.fixture
def real_models(home, monkeypatch):
    """Share the user's own downloaded models, so that each test does not convert them again."""
    _MODELS.mkdir(parents=True, exist_ok=True)
    home.mkdir(exist_ok=True)
    (home / "models").symlink_to(_MODELS)
    monkeypatch.setenv("AGENTNB_MAX_TOKENS_PER_RESPONSE", "400")
