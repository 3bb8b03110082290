"""Small things that many tests need."""

import socket
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]
KEY = "sk-test-0123456789abcdefghij"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return result


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def all_bytes(folder):
    return b"".join(file.read_bytes() for file in folder.rglob("*") if file.is_file())


def assert_valid_history(messages):
    """What every provider demands: one system message, first; unique ids; each call answered at once; no repeats."""
    waiting, ids, last = [], set(), "system"
    for at, message in enumerate(messages):
        role = message["role"]
        assert role != "system" or at == 0
        if role == "tool":
            assert message["tool_call_id"] == waiting.pop(0)
        else:
            assert not waiting
            assert role != "user" or last in ("system", "assistant")
            assert role != "assistant" or last in ("user", "tool")
            assert message["content"] or message.get("tool_calls")
            waiting = [call["id"] for call in message.get("tool_calls", ())]
            assert all(waiting) and len(ids | set(waiting)) == len(ids) + len(waiting)
            ids.update(waiting)
        last = role
    assert not waiting
