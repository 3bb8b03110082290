"""Fitting a conversation to the window."""

import sys

import pytest

from agentnb import AgentSession, DiskSessionStore, ModelError, ScriptedModel, ToolCall
from tests.support.server import Raw


def dump(page: int):
    return f"page {page} " + "data " * 100


def chatty(request):
    if not request.tools:
        return "The user counts pages."
    last = request.messages[-1]
    return ToolCall("dump", {"page": int(last.text.split()[-1])}) if last.role == "user" else "Read it. " * 10


def test_old_results_shrink_before_any_turn_is_summarised():
    model = ScriptedModel(chatty, window=2000)
    agent, notices = AgentSession(model=model, tools=[dump]), []
    for page in range(25):
        agent.chat(f"Page {page}")
        notices += agent.last_run.notices
    assert "results were shortened" in notices[0] and any("summarised" in notice for notice in notices)
    assert "The user counts pages." in model.requests[-1].messages[0].text
    assert model.requests[-1].messages[-1].text == dump(24)
    assert [message["content"] for message in agent.history() if message["role"] == "tool"] == [
        dump(page) for page in range(25)
    ]


def test_summaries_count_towards_the_budget():
    agent = AgentSession(model=ScriptedModel(chatty, window=2000), tools=[dump], max_tokens_budget=10**6)
    for page in range(25):
        before = agent.guard_summary()["tokens_used"]
        agent.chat(f"Page {page}")
        if summaries := agent.last_run.summaries:
            break
    assert agent.guard_summary()["tokens_used"] - before > sum(one.usage.input_tokens for one in summaries) > 500


def test_a_thousand_turns_cost_no_more_work_or_space_at_the_end_than_early_on(tmp_path):
    model = ScriptedModel(chatty, window=8192)
    store = DiskSessionStore(tmp_path / "sessions")
    agent = AgentSession(model=model, tools=[dump], max_tokens_budget=10**8, store=store)
    calls, sizes = [], []
    for hundred in range(10):
        count = 0

        def tally(*_):
            nonlocal count
            count += 1

        sys.setprofile(tally if hundred in (2, 9) else None)
        for page in range(100):
            agent.chat(f"Page {1000 + 100 * hundred + page}")
        sys.setprofile(None)
        calls.append(count)
        sizes.append(store.path(agent.session_id).stat().st_size)
    assert calls[9] < 1.3 * calls[2] and sizes[9] < 1.05 * 5 * sizes[1]
    assert max(sum(message.tokens for message in request.messages) for request in model.requests) < 8192
    assert len(AgentSession(session_id=agent.session_id, store=store).history()) == 4000


def test_an_overflow_error_teaches_the_window(model):
    def reply(body):
        if len(str(body["messages"])) > 4000:
            return Raw({"error": {"message": "This model's maximum context length is 1000 tokens."}}, 400)
        return "word " * 60

    model.script = reply
    agent = AgentSession()
    for number in range(40):
        assert agent.chat(f"Question {number}")
    assert sum(len(str(body["messages"])) > 4000 for body in model.requests) == 1


def test_a_prompt_too_long_for_the_window_is_refused_and_leaves_no_trace():
    model = ScriptedModel(["Hello."], window=1000)
    agent = AgentSession(model=model)
    with pytest.raises(ModelError, match=r"window holds 1,000"):
        agent.chat("word " * 5000)
    assert agent.chat("Hi") == "Hello." and len(agent.history()) == 2


def test_an_overflow_that_the_reply_limit_caused_is_retried_with_a_smaller_one(model):
    model.will(Raw({"error": {"message": "This model's maximum context length is 4096 tokens."}}, 400), "Hi")
    assert AgentSession().chat("Hello") == "Hi" and 3000 < model.requests[-1]["max_tokens"] < 4096


def test_a_passing_overflow_on_a_short_prompt_does_no_lasting_harm(model):
    model.will(Raw({"error": {"message": "Context size has been exceeded."}}, 400), "Hi", "Read.")
    assert [AgentSession().chat(text) for text in ("Hello", "word " * 3000)] == ["Hi", "Read."]


def test_many_long_results_of_one_reply_share_the_window():
    def page(number: int) -> str:
        return "word " * 5000

    script = ScriptedModel([[ToolCall("page", {"number": number}) for number in range(12)], "Read."], window=8192)
    assert AgentSession(model=script, tools=[page]).chat("Read") == "Read."
    assert sum(message.tokens for message in script.requests[-1].messages) < 8192


def test_the_long_arguments_of_old_calls_shrink_too():
    def save(text: str) -> str:
        return "saved"

    script = ScriptedModel([*[ToolCall("save", {"text": f"page {n} " * 500}) for n in range(12)], "Done."], window=8192)
    agent = AgentSession(model=script, tools=[save])
    assert agent.chat("Write") == "Done." and "page 0 " * 500 in str(agent.history())
