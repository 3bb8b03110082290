"""The bash tool, confined to a workspace that the test makes."""

import os

import psutil
import pytest

from agentnb import ApprovalNeeded, SmartAgent
from agentnb.tools import sandbox
from tests.support.helpers import KEY, wait_until
from tests.support.using import use

confined = pytest.mark.skipif(bool(sandbox.why_unavailable()), reason="needs bubblewrap")


@pytest.fixture
def bash(folder, tmp_path, monkeypatch):
    (tmp_path / "me").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "me"))
    monkeypatch.setenv("OPENAI_API_KEY", KEY)

    def run(command, workspace=folder, **more):
        agent = SmartAgent(workspace_root=workspace)
        agent.set_auto_approve_all(True)
        return use(agent, "bash", command=command, **more)

    return run


@confined
def test_it_writes_inside_the_workspace_and_nowhere_else(bash, folder, tmp_path):
    (folder / "link").symlink_to(tmp_path / "me")
    bash(f"echo in > inside; echo out > ../outside; echo out > link/outside; echo out > {tmp_path}/me/outside")
    assert (folder / "inside").read_text() == "in\n" and list(tmp_path.rglob("outside")) == []
    assert "inside the workspace" in bash("pwd", working_dir="..").result


@confined
@pytest.mark.parametrize("whole", [False, True], ids=["workspace beside home", "workspace above home"])
def test_it_cannot_read_the_home_folder_or_agentnbs_data(bash, folder, tmp_path, home, whole):
    (tmp_path / "me" / "diary").write_text("dear diary")
    home.mkdir()
    (home / "private").write_text("dear diary")
    row = bash(f"cat {tmp_path}/me/diary {home}/private", workspace=tmp_path if whole else folder)
    assert row.result.count("No such file") == 2


@pytest.mark.parametrize("sandboxed", [pytest.param(True, marks=confined), False])
def test_it_gets_no_api_key(bash, folder, sandboxed):
    (folder / ".env").write_text(f"GROQ_API_KEY={KEY}")
    bash("env > seen" + "; cat .env >> seen" * sandboxed, workspace=folder if sandboxed else None)
    assert "PATH=" in (folder / "seen").read_text() and KEY not in (folder / "seen").read_text()


@confined
def test_it_has_no_network(bash, server):
    assert bash(f"echo > /dev/tcp/127.0.0.1/{server.server_port}").status == "error"
    assert bash(f"echo > /dev/tcp/127.0.0.1/{server.server_port}", workspace=None).status == "ok"


@pytest.mark.parametrize("sandboxed", [pytest.param(True, marks=confined), False])
def test_a_timeout_leaves_no_child(bash, folder, sandboxed):
    seconds = f"60.{os.getpid()}"
    row = bash(
        f"echo started; sleep {seconds} & (sleep {seconds} &); sleep {seconds}",
        folder if sandboxed else None,
        timeout=0.5,
    )
    assert row.result == "started\nStopped after 0.5 seconds."
    wait_until(
        lambda: not any(seconds in (process.info["cmdline"] or ()) for process in psutil.process_iter(["cmdline"])), 5
    )


def test_endless_output_is_capped(bash):
    row = bash("yes | head -c 50000000; echo end; exit 3", workspace=None)
    assert len(row.result) < 110_000 and "bytes left out" in row.result and row.result.endswith("end\nExit code 3.")


def test_without_a_sandbox_each_command_asks_even_under_auto_approval(bash, folder, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ApprovalNeeded, match="cannot be confined"):
        bash("echo > made")
    assert not (folder / "made").exists()


def test_a_command_that_worked_can_be_remembered(bash):
    bash("true", workspace=None, purpose="Do nothing", capture_learning=True)
    assert [entry.text for entry in SmartAgent().place().shelf().all()] == ["Do nothing: This command works: true"]
