"""MCP, against a server built on the official SDK."""

import asyncio
import json
import subprocess
import sys

import psutil
import pytest

from agentnb import Agent, ApprovalNeeded, SetupError
from tests.support.helpers import KEY, free_port, is_listening, wait_until
from tests.support.using import use

SERVER = '''
import os, sys
from mcp.server import MCPServer

server = MCPServer("sums")

@server.tool()
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b

@server.tool()
def look(name: str) -> str:
    return str(os.getpid()) if name == "pid" else os.environ[name]

server.run("streamable-http", port=int(sys.argv[1])) if sys.argv[1:] else server.run()
'''


@pytest.fixture
def agent(folder):
    (folder / "sums.py").write_text(SERVER)
    entry = {"command": sys.executable, "args": ["sums.py"], "env": {"COLOUR": "red"}}
    (folder / "mcp.json").write_text(json.dumps({"mcpServers": {"sums": entry}}))
    made = Agent()
    yield made
    asyncio.run(made.cleanup())


def test_a_stdio_server_needs_a_yes_once_and_each_call_asks(agent, answers, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    answers += ["n", "y", "y", "a"]
    with pytest.raises(ApprovalNeeded):
        asyncio.run(agent.add_mcp_server())
    for _ in range(2):
        asyncio.run(agent.add_mcp_server())
    assert "sums.py" in answers.asked[0] and use(agent, "add", a=2, b="3").result == "5"
    assert (
        use(agent, "look", name="COLOUR").result == "red"
        and use(agent, "look", name="OPENAI_API_KEY").status == "error"
    )
    pid = int(use(agent, "look", name="pid").result)
    asyncio.run(agent.clear_mcp_servers())
    assert wait_until(lambda: not psutil.pid_exists(pid)) and asyncio.run(agent.get_all_tools()) == []


def test_an_http_server_and_its_death(agent):
    port = free_port()
    agent.set_auto_approve_all(True)
    with subprocess.Popen(
        [sys.executable, "sums.py", str(port)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        try:
            wait_until(lambda: is_listening(port), 60)
            asyncio.run(agent.add_mcp_server(config={"mcpServers": {"sums": {"url": f"http://127.0.0.1:{port}/mcp"}}}))
            assert use(agent, "add", a=2, b=3).result == "5"
        finally:
            process.kill()
    assert use(agent, "add", a=2, b=4).status == "error"


def test_a_server_that_cannot_start_says_why(agent):
    with pytest.raises(SetupError, match=r"(?s)'bad' did not start.*out of cheese"):
        asyncio.run(
            agent.add_mcp_server(config={"bad": {"command": sys.executable, "args": ["-c", "exit('out of cheese')"]}})
        )
