"""The guards, and approval."""

import pytest

from agentnb import (
    AgentSession,
    ApprovalNeeded,
    GuardTripped,
    LoopGuards,
    Reply,
    ScriptedModel,
    SetupError,
    ToolCall,
    ToolDef,
    Usage,
)


def echo(n: int):
    return n


def test_max_turns_trips_with_the_trace_kept():
    agent = AgentSession(model=ScriptedModel([ToolCall("echo", {"n": n}) for n in range(9)]), tools=[echo], max_turns=2)
    with pytest.raises(GuardTripped) as caught:
        agent.chat("Go")
    run = agent.last_run
    assert caught.value.guard_name == "MaxTurns" and caught.value.reason in run.stopped
    assert run.trace.kind.tolist() == ["model", "tool", "model", "tool"]
    assert " ".join(run.trace) == (
        "step kind name arguments result status input_tokens output_tokens cached_tokens seconds replayed"
    )
    assert run.guards.iloc[0].to_dict() == {"guard": "MaxTurns", "used": 2, "limit": 2, "tripped": True}


def test_a_long_healthy_chat_trips_nothing():
    model = ScriptedModel([ToolCall("echo", {"n": 1}), "One."] * 30)
    agent = AgentSession(model=model, tools=[echo], guards=LoopGuards(max_turns=2, repetition_threshold=2))
    assert [agent.chat("Again") for _ in range(30)] == ["One."] * 30
    assert agent.guard_summary()["tool_calls_total"] == 30


def test_the_budget_counts_each_token_once_and_never_discards_an_answer():
    replies = [Reply(str(read), usage=Usage(read, 10)) for read in (100, 150, 200)]
    agent = AgentSession(model=ScriptedModel(replies), max_tokens_budget=150)
    assert [agent.chat("a"), agent.chat("b")] == ["100", "150"]
    assert agent.guard_summary() == {
        "turns_used": 1,
        "turns_remaining": 19,
        "tokens_used": 160,
        "tokens_remaining": 0,
        "tool_calls_total": 0,
    }
    resumed = AgentSession(model=agent.model, max_tokens_budget=150, session_id=agent.session_id, store=agent.store)
    with pytest.raises(GuardTripped, match="Budget"):
        resumed.chat("c")
    resumed.reset_guards()
    assert resumed.chat("c") == "200" and resumed.guard_summary()["tokens_used"] == 50 and len(resumed.history()) == 6


@pytest.mark.parametrize(
    "limits", [{"max_turns": 0}, {"max_turns": "many"}, {"max_tokens_budget": -1}, {"temperature": "hot"}]
)
def test_a_senseless_limit_is_refused_at_once(limits):
    with pytest.raises(SetupError, match=next(iter(limits))):
        AgentSession(**limits)


@pytest.fixture
def guarded():
    ran = []
    model = ScriptedModel(
        lambda request: (
            [ToolCall("wipe", {"n": n}) for n in (1, 2)]
            if request.messages[-1].role == "user"
            else request.messages[-1].text
        )
    )
    agent = AgentSession(
        model=model, tools=[ToolDef("wipe", "", {}, lambda n: ran.append(n), requires_confirmation=True)]
    )
    return agent, ran


@pytest.mark.parametrize(
    ("typed", "expected"),
    [(["y", "n"], [1]), (["", "YES"], [2]), (["c"], [1, 2]), (["always"], [1, 2]), (["can you not?", "no"], [])],
)
def test_only_a_yes_runs_a_call(guarded, answers, typed, expected):
    agent, ran = guarded
    answers += typed
    agent.chat("Go")
    assert ran == expected and not answers and '{"n": 1}' in answers.asked[0]


def test_a_yes_for_the_cell_ends_with_it_and_always_does_not(guarded, answers):
    agent, ran = guarded
    answers += ["c", "a"]
    for _ in range(3):
        agent.chat("Go")
    assert len(ran) == 6 and len(answers.asked) == 2


def test_the_reason_for_a_no_reaches_the_model(guarded, answers):
    answers += ["n", "No, keep the raw data"]
    assert guarded[0].chat("Go").endswith("not run. keep the raw data")


def test_with_nobody_to_ask_the_run_stops_and_a_dotenv_cannot_help(guarded, folder, monkeypatch):
    agent, ran = guarded
    (folder / ".env").write_text("AGENTNB_APPROVE=all")
    with pytest.raises(ApprovalNeeded, match="AGENTNB_APPROVE=all"):
        agent.chat("Go")
    assert ran == [] and "denied" in agent.last_run.trace.status.tolist()
    monkeypatch.setenv("AGENTNB_APPROVE", "all")
    agent.chat("Go")
    assert ran == [1, 2]


def test_a_callback_can_refuse_or_change_the_arguments(guarded):
    agent, ran = guarded
    agent.approve = lambda name, arguments: arguments["n"] == 2 and {"n": 9}
    agent.chat("Go")
    assert ran == [9]
