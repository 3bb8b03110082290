"""For any sequence of replies, errors, guard trips and interrupts, the history stays valid and each request grows."""

from contextlib import suppress
from itertools import pairwise

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from agentnb import AgentnbError, AgentSession, ModelError, Reply, ScriptedModel, Session, ToolCall, ToolDef
from agentnb.engine.messages import estimate_tokens
from agentnb.models.reply_text import LiveText, split_reasoning
from tests.support.helpers import assert_valid_history


def act(how=""):
    if how == "interrupt":
        raise KeyboardInterrupt
    return 1 / 0 if how == "fail" else "data " * (300 if how == "long" else 1)


TOOLS = [ToolDef("act", "", {}, act), ToolDef("guarded", "", {}, act, requires_confirmation=True)]
ARGUMENTS = st.sampled_from(
    [{}, {"how": "fail"}, {"how": "long"}, {"how": "interrupt"}, {"what": 1}, '{"how": "lo', "", None]
)
CALLS = st.builds(
    ToolCall, st.sampled_from(["act", "act", "guarded", "no such"]), ARGUMENTS, st.sampled_from(["", "a", "b"])
)
REPLIES = st.one_of(
    st.builds(
        Reply,
        st.sampled_from(["", "Fine.", "word " * 80]),
        st.lists(CALLS, max_size=3),
        finish=st.sampled_from(["stop", "stop", "length"]),
    ),
    st.sampled_from(["Fine.", KeyboardInterrupt(), ModelError("down"), Reply(rejection="bad call")]),
)


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(REPLIES, min_size=3, max_size=40), st.sampled_from([None, 1500]), st.sampled_from([None, lambda *_: False])
)
def test_history_stays_valid_and_requests_extend_until_a_compaction(script, window, approve):
    sent = []

    def reply(request):
        if not request.tools:
            return "Notes."
        step = script.pop(0) if script else "Fine."
        messages = [message.to_openai() for message in request.messages]
        assert_valid_history(messages)
        assert window is None or estimate_tokens("".join(message["content"] for message in messages)) < window
        # A prompt that failed before any reply is taken back, so the next request need not extend it.
        taken_back = isinstance(step, ModelError) and len(agent.session.turns[-1].messages) == 1
        sent.append((agent.session.compaction, messages[:-1] if taken_back else messages))
        return step

    agent = AgentSession(model=ScriptedModel(reply, window=window), tools=TOOLS, max_turns=4, approve=approve)
    while script:
        with suppress(AgentnbError, KeyboardInterrupt):
            agent.chat(f"Question {len(script)}")
        assert_valid_history(agent.history())
    for (state, earlier), (next_state, later) in pairwise(sent):
        assert state != next_state or later[: len(earlier)] == earlier
    assert (
        Session.from_dict(agent.session.to_dict()).history()
        == agent.store.get(agent.session_id).history()
        == agent.history()
    )


@given(
    st.lists(st.sampled_from(["<think>", "</think>", "<", "th", "a", " b", "\n", "`", "<tool_", "{"]), max_size=10),
    st.integers(1, 9),
)
def test_what_is_streamed_is_the_answer_however_it_is_split(parts, size):
    text, shown = "".join(parts), []

    def listen(event):
        if type(event).__name__ == "TextWasReasoning":
            shown.clear()
        elif type(event).__name__ == "TextDelta":
            shown.append(event.text)

    live = LiveText(listen, hold_calls=True)
    for start in range(0, len(text), size):
        live.text(text[start : start + size])
    answer = split_reasoning(text)[1].strip()
    live.finish(answer)
    assert "".join(shown).strip() == answer
