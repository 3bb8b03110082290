"""Session stores: resuming, several workers, crashes and damage."""

import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from agentnb import (
    AgentSession,
    DiskSessionStore,
    InMemorySessionStore,
    RedisSessionStore,
    ScriptedModel,
    Session,
    SetupError,
    StoreError,
    ToolCall,
)
from tests.support.helpers import assert_valid_history, free_port, is_listening, wait_until
from tests.support.server import Says, call

ECHO = ScriptedModel(lambda request: f"You said {request.messages[-1].text}")


class OwnStore:
    def __init__(self):
        self.saved = {}

    def get(self, session_id):
        return Session.from_dict(json.loads(self.saved[session_id])) if session_id in self.saved else None

    def create(self, session_id=None):
        return Session(session_id)

    def save(self, session):
        self.saved[session.session_id] = json.dumps(session.to_dict())


@pytest.fixture
def store(request, tmp_path):
    if request.param == "redis":
        return RedisSessionStore(request.getfixturevalue("redis_url"))
    return {"memory": InMemorySessionStore, "own": OwnStore, "disk": lambda: DiskSessionStore(tmp_path / "sessions")}[
        request.param
    ]()


def stores(*kinds):
    return pytest.mark.parametrize("store", kinds, indirect=True)


def prompts(history):
    return [message["content"] for message in history if message["role"] == "user"]


@stores("memory", "disk", "redis", "own")
def test_a_session_resumes_with_its_prompt_and_its_counts(store):
    first = AgentSession("Be brief.", ECHO, store=store)
    first.chat("caf\u00e9 \u2028 \ud83d")
    second = AgentSession(model=ECHO, store=store, session_id=first.session_id)
    assert second.resumed and second.history() == first.history() and second.history()[0]["content"] == "Be brief."
    assert second.guard_summary()["tokens_used"] == first.guard_summary()["tokens_used"] > 0
    second.chat("two")
    first.chat("three")
    assert prompts(first.history())[1:] == ["two", "three"]


@stores("memory", "disk", "redis")
def test_workers_that_write_one_session_at_once_lose_no_turn(store):
    session_id = store.create().session_id

    def work(worker):
        for turn in range(10):
            AgentSession(model=ECHO, store=store, session_id=session_id, max_tokens_budget=10**9).chat(
                f"{worker}-{turn}"
            )

    list(ThreadPoolExecutor(6).map(work, range(6)))
    history = store.get(session_id).history()
    assert sorted(prompts(history)) == [f"{worker}-{turn}" for worker in range(6) for turn in range(10)]
    assert all(
        answer["content"] == f"You said {asked['content']}"
        for asked, answer in zip(history[::2], history[1::2], strict=True)
    )
    store.delete(session_id)
    assert store.get(session_id) is None


@pytest.mark.parametrize("session_id", ["../../escape", "/etc/passwd", "a\0b", "CON", "x" * 900, "\ud83d"])
def test_a_session_id_is_never_a_path(tmp_path, session_id, caplog):
    store = DiskSessionStore(tmp_path / "deep" / "sessions")
    agent = AgentSession(model=ECHO, store=store, session_id=session_id)
    agent.chat("Hi")
    assert not agent.resumed and "no session" in caplog.text
    assert [file.parent for file in tmp_path.rglob("*") if file.is_file()] == [store.folder]
    assert prompts(store.get(session_id).history()) == ["Hi"]


@pytest.mark.parametrize("session_id", ["", 7, {"a": 1}, "x" * 2000])
def test_an_id_that_is_not_text_is_refused(session_id):
    with pytest.raises(SetupError, match="session id"):
        AgentSession(session_id=session_id)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: "not json", "damaged at line 1"),
        (lambda text: text[:12], "damaged at line 1"),
        (lambda text: text.replace('"role"', '"rolf"'), "damaged at line 2"),
        (lambda text: text.replace('"v":1', '"v":2'), "newer agentnb"),
    ],
)
def test_a_damaged_file_is_named_and_left_as_it_is(tmp_path, damage, cause):
    store = DiskSessionStore(tmp_path / "sessions")
    agent = AgentSession(model=ECHO, store=store)
    agent.chat("Hi")
    file = store.path(agent.session_id)
    file.write_text(damaged := damage(file.read_text()))
    with pytest.raises(StoreError, match=f"{file.name}.*{cause}"):
        AgentSession(store=store, session_id=agent.session_id)
    assert file.read_text() == damaged


def test_redis_out_of_reach_is_a_clear_error():
    with pytest.raises(StoreError, match="Redis failed"):
        AgentSession(store=RedisSessionStore(f"redis://127.0.0.1:{free_port()}"))


@stores("disk", "redis")
def test_kill_9_in_mid_turn_leaves_a_session_that_resumes(store, model, request):
    where = (
        f"DiskSessionStore({str(store.folder)!r})"
        if hasattr(store, "folder")
        else f"RedisSessionStore({request.getfixturevalue('redis_url')!r})"
    )
    code = f"""
import os
from agentnb import AgentSession, DiskSessionStore, RedisSessionStore
def work(step: int):
    return os.kill(os.getpid(), 9) if step else "first result"
AgentSession(store={where}, session_id="s", tools=[work]).chat("Go")
"""
    model.will(Says(calls=[("work", {"step": 0}), ("work", {"step": 1})]), "Back.")
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == -signal.SIGKILL
    assert AgentSession(store=store, session_id="s").chat("Still there?") == "Back."
    assert_valid_history(model.requests[-1]["messages"])
    assert "first result" in model.text_sent() and "interrupted" in model.text_sent()


FLASK_APP = """
import os
from flask import Flask, jsonify, request
from agentnb import AgentSession, GuardTripped, RedisSessionStore

app, store = Flask(__name__), RedisSessionStore(os.environ["REDIS_URL"])

@app.post("/chat")
def chat():
    agent = AgentSession("Be brief.", session_id=request.json.get("session_id"), store=store, max_turns=15)

    @agent.tool
    def worker() -> int:
        return os.getpid()

    try:
        answer = agent.chat(request.json["message"])
    except GuardTripped as guard:
        return jsonify(response=guard.reason, session_id=agent.session_id, guard_tripped=guard.guard_name)
    return jsonify(response=answer, session_id=agent.session_id, guards=agent.guard_summary())
"""


def test_flask_under_gunicorn_with_redis_loses_no_turn(model, redis_url, folder, monkeypatch):
    (folder / "app.py").write_text(FLASK_APP)
    monkeypatch.setenv("REDIS_URL", redis_url)
    model.script = lambda body: (
        call("worker") if body["messages"][-1]["role"] == "user" else f"{len(body['messages']) // 4}"
    )
    port = free_port()

    def client(number):
        session_id = None
        for turn in range(1, 21):
            answer = web.post("/chat", json={"session_id": session_id, "message": f"{number}-{turn}"}).json()
            assert answer["response"] == str(turn) and answer["guards"]["tool_calls_total"] == turn
            session_id = answer["session_id"]
        return session_id

    command = [sys.executable, "-m", "gunicorn", "--workers", "2", "--bind", f"127.0.0.1:{port}", "app:app"]
    with (
        subprocess.Popen(command, stderr=subprocess.DEVNULL) as gunicorn,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120) as web,
    ):
        try:
            wait_until(lambda: is_listening(port))
            sessions = list(ThreadPoolExecutor(50).map(client, range(50)))
        finally:
            gunicorn.terminate()
    histories = [RedisSessionStore(redis_url).get(session_id).history() for session_id in sessions]
    assert list(map(prompts, histories)) == [[f"{number}-{turn}" for turn in range(1, 21)] for number in range(50)]
    assert len({message["content"] for history in histories for message in history if message["role"] == "tool"}) == 2


@stores("memory", "disk", "redis")
def test_a_session_that_is_deleted_under_its_agent_starts_again_whole(store):
    agent = AgentSession("Be brief.", model=ECHO, store=store)
    agent.chat("old")
    store.delete(agent.session_id)
    for text in ("a", "b", "c"):
        agent.chat(text)
    stored = AgentSession(store=store, session_id=agent.session_id).history()
    assert stored == agent.history() and [one["content"] for one in (stored[0], *stored[1::2])] == ["Be brief.", *"abc"]


@stores("memory", "disk", "redis")
def test_workers_that_overlap_agree_on_the_tokens_used(store):
    other = AgentSession(model=ECHO, store=store)
    interrupted = ScriptedModel(
        lambda _: other.chat("meanwhile") and ToolCall("none") if not other.last_run else "Done."
    )
    agent = AgentSession(model=interrupted, store=store, session_id=other.session_id)
    agent.chat("Go")
    workers = [agent, other, AgentSession(store=store, session_id=other.session_id)]
    assert len({worker.history() and worker.guard_summary()["tokens_used"] for worker in workers}) == 1
