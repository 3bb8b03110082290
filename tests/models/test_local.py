"""The embedded model. The hub is a loopback server, except in the live tests."""

import contextlib
import json
import signal
import subprocess
import sys

import httpx
import psutil
import pytest

from agentnb import AgentSession, ModelError, SetupError
from agentnb.models.local import files
from tests.support.helpers import wait_until
from tests.support.server import Raw

TINY = "local:HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture
def hub(server, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", server.root)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))

    def offer(repository, sizes):
        server.pages[f"/api/models/{repository}"] = {
            "id": repository,
            "siblings": [{"rfilename": name} for name in sizes],
        }
        for name, size in sizes.items():
            headers = {"x-repo-commit": "0" * 40, "etag": "e", "x-linked-size": str(size)}
            server.pages[f"/{repository}/resolve/main/{name}"] = Raw(b"x" * min(size, 100), headers=headers)

    return offer


def test_the_first_download_asks_names_its_size_and_can_be_refused(hub, kernels, tmp_path):
    hub(files.FALLBACK, {"config.json": 10, "model.safetensors": 1_200_000_000})
    cell = kernels().run("%%agent\nHi", answers=["n"])
    assert (
        f"would not serve the default, {files.DEFAULT}" in cell.questions[0]
        and f"{files.FALLBACK} (1.2 GB)" in cell.questions[0]
    )
    assert "agentnb download" in cell.text and len(cell.text.splitlines()) == 1 and not list(tmp_path.rglob("blobs/*"))


def test_a_model_too_big_for_this_machine_is_refused_before_the_download(hub, kernels):
    hub("owner/huge", {"huge-Q4_K_M.gguf": 10**15})
    assert "GB of memory" in kernels().run("%%agent --model local:owner/huge\nHi").text


def test_a_broken_gguf_is_downloaded_and_fails_without_harming_the_kernel(hub, kernels):
    hub("owner/small", {"small-Q8_0.gguf": 50, "small-Q4_K_M.gguf": 100})
    kernel = kernels()
    cell = kernel.run("%%agent --model local:owner/small\nHi", answers=["y"])
    assert "could not be loaded" in cell.text and len(cell.text.splitlines()) <= 4 and kernel.value("1") == 1


def test_what_cannot_be_converted_is_refused(folder):
    (folder / "config.json").write_text(json.dumps({"model_type": "bert"}))
    with pytest.raises(SetupError, match="Llama-architecture"):
        AgentSession(model=f"local:{folder}").chat("Hi")
    with pytest.raises(SetupError, match="no model at"):
        AgentSession(model="local:missing.gguf").chat("Hi")


def servers_of(pid):
    return [child for child in psutil.Process(pid).children() if child.cmdline()[-1].endswith("server.py")]


@pytest.mark.live
def test_the_server_needs_its_key_restarts_after_a_crash_and_dies_with_its_user(real_models):
    agent = AgentSession(model=TINY, max_tokens_per_response=200)
    assert "Paris" in agent.chat("What is the capital of France?")
    [child] = servers_of(None)
    [listening] = [link.laddr for link in child.net_connections() if link.status == "LISTEN"]
    assert listening.ip == "127.0.0.1"
    assert (
        httpx.post(f"http://127.0.0.1:{listening.port}/v1/chat/completions", json={"messages": []}).status_code == 401
    )
    child.kill()
    with contextlib.suppress(ModelError):
        agent.chat("And of Spain?")
    assert "Rome" in agent.chat("What is the capital of Italy?")

    code = (
        f"import agentnb; print(agentnb.AgentSession(model={TINY!r}).chat('What is 1 + 1?')[:1], flush=True); input()"
    )
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as user:
        user.stdout.readline()
        [orphan] = servers_of(user.pid)
        user.send_signal(signal.SIGKILL)
    wait_until(lambda: not orphan.is_running() or orphan.status() == psutil.STATUS_ZOMBIE, 10)
