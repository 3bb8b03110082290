"""Jobs that really fire."""

import json
import subprocess
import sys
import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from agentnb import Agent, ApprovalNeeded, SmartAgent, configure
from agentnb.agents import scheduler
from agentnb.store.jobs import Jobs, next_due
from tests.support.helpers import KEY, all_bytes, wait_until
from tests.support.server import Says, call
from tests.support.using import use

DAILY = {"name": "report", "message": "Write the report", "cron_expression": "0 9 * * *"}


@pytest.fixture(autouse=True)
def no_background_runner(monkeypatch):
    monkeypatch.setattr(scheduler.background, "start", lambda: None)
    monkeypatch.setattr(scheduler.background, "tick", lambda: None)


@pytest.fixture
def jobs():
    return Jobs(SmartAgent().place().database)


def schedule(model, days_late=0, agent=None, **more):
    agent = agent or SmartAgent()
    agent.set_auto_approve_all(True)
    model.will(call("add_cron_job", **(DAILY | more)), "Scheduled.")
    agent.chat_sync("Every day")
    if days_late:
        agent.place().database.query("UPDATE jobs SET next_run = ?", time.time() - days_late * 86400)
    model.requests.clear()
    return agent.last_run.steps[1]


def test_with_several_runners_missed_runs_fire_once(model, jobs):
    schedule(model, days_late=5)
    model.script = lambda _: Says("The report.", pause=0.2)
    command = [sys.executable, "-m", "agentnb", "cron", "run", "--once"]
    runners = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(4)]
    assert "".join(runner.communicate()[0] for runner in runners) == "report: ok: The report.\n"
    [job] = jobs.all()
    assert len(model.requests) == 1 and job.next_run > time.time() and jobs.live_runners() == 0
    assert json.loads(use(SmartAgent(), "get_crons").result)[0]["runs"][0][1:] == ["ok", "The report."]


def test_a_live_kernel_runs_a_due_job(model, jobs, kernels):
    schedule(model, days_late=1)
    model.will("The report.")
    kernel = kernels()
    wait_until(lambda: [status for _, status, _ in jobs.runs(jobs.all()[0].id)] == ["ok"])
    kernel.must("table = %agent cron")
    assert kernel.value("table[['name', 'status', 'result', 'runner_alive']].values.tolist()") == [
        ["report", "ok", "The report.", True]
    ]


@pytest.mark.parametrize(("tools", "made"), [([], False), (["bash"], True)])
def test_a_job_uses_only_the_tools_approved_with_it(model, folder, tools, made, home):
    schedule(model, 1, SmartAgent(api_key=KEY), tools=tools)
    model.will(call("bash", command="touch made"), "Done.")
    [future] = scheduler.Scheduler().tick()
    assert future.result()[1] == "ok" and (folder / "made").exists() == made
    assert [tool["function"]["name"] for tool in model.requests[0].get("tools", ())] == tools
    assert KEY in model.headers[-1]["authorization"] and KEY.encode() not in all_bytes(home)


def test_a_job_that_was_tampered_with_does_not_run(model, jobs):
    schedule(model, days_late=1)
    SmartAgent().place().database.query("""UPDATE jobs SET setup = json_set(setup, '$.tools', json('["bash"]'))""")
    [future] = scheduler.Scheduler().tick()
    assert "not approved" in future.result()[2] and model.requests == []


def test_scheduling_asks_first(jobs):
    with pytest.raises(ApprovalNeeded):
        use(Agent(tools=True), "add_cron_job", **DAILY)
    assert jobs.all() == []


def test_scheduling_twice_keeps_one_job_which_can_be_listed_and_removed(model, jobs):
    schedule(model)
    schedule(model)
    [job], agent = jobs.all(), SmartAgent()
    agent.set_auto_approve_all(True)
    assert use(agent, "list_cron_jobs").result.startswith(f"[{job.id}] report: 0 9 * * *")
    use(agent, "remove_cron_job", job_id=job.id)
    assert jobs.all() == []


@pytest.mark.parametrize(
    "wrong",
    [
        {"cron_expression": "daily"},
        {"cron_expression": "61 * * * *"},
        {"cron_expression": "* * * * * *"},
        {"cron_expression": "0 0 30 2 *"},
        {"timezone": "Nowhere"},
        {"tools": ["add_cron_job"]},
    ],
)
def test_a_bad_job_is_refused_and_changes_nothing(model, jobs, wrong):
    row = schedule(model, **wrong)
    assert row.status == "error" and str(next(iter(wrong.values()))).strip("[']") in row.result and jobs.all() == []


@pytest.mark.parametrize(
    ("cron", "start", "expected"),
    [
        ("30 2 * * *", "2027-03-27T12:00+01:00", ["2027-03-28T03:00+02:00", "2027-03-29T02:30+02:00"]),
        ("30 2 * * *", "2027-10-30T12:00+02:00", ["2027-10-31T02:30+02:00", "2027-11-01T02:30+01:00"]),
        ("30 2 * * *", "2027-10-31T02:10+01:00", ["2027-11-01T02:30+01:00", "2027-11-02T02:30+01:00"]),
        ("30 * * * *", "2027-10-31T02:00+02:00", ["2027-10-31T02:30+02:00", "2027-10-31T02:30+01:00"]),
        ("0 9 1 * 7", "2027-01-30T00:00+01:00", ["2027-01-31T09:00+01:00", "2027-02-01T09:00+01:00"]),
    ],
)
def test_clock_changes(cron, start, expected):
    first = next_due(cron, "Europe/Paris", datetime.fromisoformat(start).timestamp())
    moments = [
        datetime.fromtimestamp(moment, ZoneInfo("Europe/Paris"))
        for moment in (first, next_due(cron, "Europe/Paris", first + 1))
    ]
    assert [moment.isoformat(timespec="minutes") for moment in moments] == expected


def test_a_job_takes_nothing_from_the_kernel_that_runs_it(servers, monkeypatch):
    own, other = servers(), servers()
    own.be_ollama()
    monkeypatch.setenv("OLLAMA_HOST", own.root)
    schedule(own, days_late=1)
    configure(model="m", base_url=other.url, api_key=KEY, instructions="Speak Welsh.")
    own.will("The report.")
    [future] = scheduler.Scheduler().tick()
    assert future.result()[2] == "The report." and other.paths == []
    assert KEY not in str(own.headers) and "Welsh" not in own.text_sent()


def test_the_same_job_in_two_folders_is_two_jobs(model, jobs, tmp_path, monkeypatch):
    schedule(model)
    monkeypatch.chdir(tmp_path)
    schedule(model)
    schedule(model)
    assert len({job.folder for job in jobs.all()}) == len(jobs.all()) == 2
