"""What a release stored must open, whole, in every later one. The samples are never written again."""

import asyncio
import shutil
from pathlib import Path

import pytest

from agentnb import AgentSession, DiskSessionStore, ProjectContext, SmartAgent, configure
from agentnb.store.jobs import Jobs
from agentnb.store.named_sessions import NamedSessions

SAMPLES = sorted(Path(__file__).with_name("released").iterdir())
HISTORY = [
    ("system", "Be brief."),
    ("user", "Tide at Hull?"),
    ("assistant", "Checking."),
    ("tool", "4.2"),
    ("assistant", "It is 4.2 m, at the caf\u00e9."),
]


def tide(port: str) -> float:
    return 4.2


@pytest.fixture(params=SAMPLES, ids=lambda sample: sample.name)
def sample(request, home):
    return shutil.copytree(request.param, home)


def said(history):
    return [(message["role"], message["content"]) for message in history]


def test_the_database_opens_whole(sample):
    agent = SmartAgent(project_id="harbour")
    place = agent.place()
    assert agent.list_projects() == [
        ProjectContext("harbour", "Harbour", "Predict floods", {"UNITS": "m"}, ["gauges/"])
    ]
    [memory] = asyncio.run(agent.recall("floods"))
    assert (memory.text, memory.memory_type, memory.tags, memory.source) == (
        "Spring: Hull floods in March",
        "pattern",
        ["tides"],
        "user",
    )
    assert [note.content for note in place.shelf("notes").all()] == ["Buy rope"]
    [job] = Jobs(place.database).all()
    assert (job.name, job.cron, job.timezone, job.setup["tools"]) == (
        "report",
        "0 9 * * *",
        "Europe/London",
        ["datetime"],
    )
    assert [run[1:] for run in Jobs(place.database).runs(job.id)] == [("ok", "All calm.")]
    assert said(NamedSessions(place.database, "project harbour").get("work").history()) == HISTORY


def test_the_session_file_opens_whole(sample):
    agent = AgentSession(store=DiskSessionStore(sample), session_id="work")
    assert said(agent.history()) == HISTORY and agent.guard_summary()["tool_calls_total"] == 1
    assert agent.history()[2]["tool_calls"][0]["function"] == {"name": "tide", "arguments": '{"port": "Hull"}'}


def test_the_tape_replays(sample):
    configure(tape=sample / "tape.jsonl", tape_mode="replay")
    agent = AgentSession("Be brief.", tools=[tide])
    agent.chat("Tide at Hull?")
    assert said(agent.history()) == HISTORY
