"""What every provider must do, over a real socket: the requests sent as well as the replies read."""

import asyncio
import json
import re

import pytest
from pydantic import BaseModel

from agentnb import Agent, AgentSession, Image, ModelError, SetupError
from tests.support.helpers import KEY
from tests.support.server import Raw, Says, call

PROVIDERS = {
    "ollama": "/api/chat",
    "compatible": "/v1/chat/completions",
    "openai": "/v1/responses",
    "anthropic": "/v1/messages",
    "azure": "/openai/v1/chat/completions",
    **dict.fromkeys(["gemini", "groq", "openrouter", "mistralai", "deepseek"], "/v1/chat/completions"),
}


@pytest.fixture(params=PROVIDERS)
def provider(request):
    return request.param


@pytest.fixture
def where(provider, server, monkeypatch):
    if provider == "openai":
        # The Responses API is used only at OpenAI's own address, so the server stands in for that.
        from dataclasses import replace

        from agentnb.models.endpoints import ENDPOINTS

        monkeypatch.setitem(ENDPOINTS, "openai", replace(ENDPOINTS["openai"], url=server.url))
        return {"model": "openai:m", "api_key": KEY}
    if provider == "ollama":
        server.be_ollama(("completion", "tools", "vision"))
    name = "m" if provider in ("ollama", "compatible") else f"{provider}:m"
    return {"model": name, "base_url": server.root if provider == "azure" else server.url, "api_key": KEY}


def tide(port: str, days: int = 1) -> str:
    """The height of the tide."""
    return f"{len(port) * days} m at {port}"


def items(request):
    return request.get("messages") or request["input"]


def without_cache_marks(value):
    return json.loads(re.sub(r', "cache_control": \{[^}]*\}', "", json.dumps(value)))


def test_a_plain_question(server, provider, where):
    server.will(Says("High tide \u2028 at noon, caf\u00e9", usage=(30, 7, 12)))
    agent = AgentSession("Be brief.", max_tokens_per_response=99, **where)
    assert agent.chat("When?") == "High tide \u2028 at noon, caf\u00e9"
    [request], sent = server.requests, server.text_sent()
    assert server.paths[-1] == PROVIDERS[provider]
    assert request["model"] == "m" and request["stream"] and "tools" not in request
    assert request.get("options", request)["temperature"] == 0
    assert sent.count("Be brief.") == sent.count("When?") == 1 and ": 99" in sent
    assert KEY in str(server.headers[-1]) and KEY not in sent
    usage = agent.last_run.usage
    assert (usage.input_tokens, usage.output_tokens, usage.cached_tokens) == (30, 7, 0 if provider == "ollama" else 12)
    assert usage.cost == (0 if provider == "ollama" else None)


def test_parallel_calls_are_run_and_their_results_sent_back(server, where):
    server.will(
        Says("Checking.", [("tide", {"port": "Hull"}), ("tide", {"port": "Leith", "days": 2})]), "Done.", "Bye."
    )
    agent = AgentSession(tools=[tide], **where)
    assert agent.chat("Tides?") == "Done."
    agent.chat("Thanks")
    first, second, third = map(without_cache_marks, server.requests)
    assert "The height of the tide." in json.dumps(first["tools"]) and first["tools"] == third["tools"]
    text = json.dumps(items(second))
    assert text.index("Checking.") < text.index("4 m at Hull") < text.index("10 m at Leith")
    ids = re.findall(r'"(?:id|call_id|tool_call_id|tool_use_id)": "([^"]+)"', text)
    assert len(ids) == 4 and ids[:2] == ids[2:] and ids[0] != ids[1]
    assert items(second)[: len(items(first))] == items(first)
    assert items(third)[: len(items(second))] == items(second)


def test_text_streams(server, where):
    server.will(Says(["one ", "two ", "three"]))
    tokens = []
    assert Agent(**where).chat_sync("Count", streaming_funct=tokens.append) == "one two three"
    assert tokens == ["one ", "two ", "three"]


def test_reasoning_goes_back_only_where_it_is_required(server, provider, where):
    server.will(Says(calls=[("tide", {"port": "Hull"})], reasoning="pondering"), "Done.")
    agent = AgentSession(tools=[tide], **where)
    agent.chat("Tide?")
    assert agent.last_run.replies[0].reasoning == "pondering"
    assert "pondering" not in json.dumps(agent.history())
    assert ("pondering" in json.dumps(server.requests[1])) == (provider in ("anthropic", "deepseek", "openai"))


def test_an_image_goes_in(server, where):
    server.will("A dot.")
    AgentSession(**where).chat(["What is this?", Image.from_bytes(b"pixels")])
    assert "cGl4ZWxz" in server.text_sent()


def test_structured_output_is_constrained_and_checked(server, provider, where):
    class Tide(BaseModel):
        metres: float

    server.will('{"metres": "high"}', '{"metres": 4}')
    assert AgentSession(**where).chat("Tide?", schema=Tide) == Tide(metres=4)
    [constraint] = [
        server.requests[0][name]
        for name in ("format", "response_format", "text", "output_config")
        if name in server.requests[0]
    ]
    assert ("metres" in json.dumps(constraint)) == (provider != "deepseek")
    assert "valid number" in json.dumps(server.requests[1])


def test_a_reply_that_is_cut_off_is_no_answer(server, where):
    server.will(Says("High tide is at", cut_off=True))
    with pytest.raises(ModelError, match=r"cut off.*max_tokens_per_response"):
        AgentSession(**where).chat("When?")


def test_what_is_temporary_is_retried_after_the_time_named(server, where, caplog):
    caplog.set_level("INFO", "agentnb")
    server.will(Raw({"error": "busy"}, 503), Raw({"error": "slow"}, 429, headers={"retry-after-ms": "200"}), "Yes.")
    assert AgentSession(**where).chat("Up?") == "Yes."
    assert len(server.requests) == 3 and "Trying again in 0.2 s" in caplog.text


def test_a_bad_key_is_not_retried_or_echoed(server, where):
    server.will(Raw({"error": {"message": f"Incorrect key: {KEY[:12]}***"}}, 401))
    with pytest.raises(ModelError, match="refused the API key") as caught:
        AgentSession(**where).chat("Hi")
    assert len(server.requests) == 1 and KEY[:12] not in str(caught.value)


def test_an_unknown_model_is_named(server, where):
    server.will(Raw({"error": "model not found"}, 404))
    with pytest.raises(ModelError, match="'m'"):
        AgentSession(**where).chat("Hi")


def test_a_stalled_stream_ends(server, where, monkeypatch):
    monkeypatch.setenv("AGENTNB_TIMEOUT", "0.3")
    server.will(Says("High", hang=True))
    with pytest.raises(ModelError, match=r"nothing for 0\.3 seconds"):
        AgentSession(**where).chat("When?")


def test_cancelling_closes_the_socket_and_the_next_turn_works(server, where):
    server.will(Says("High", hang=True), "Noon.")
    agent = AgentSession(**where)

    async def main():
        task = asyncio.create_task(agent.achat("When?"))
        await asyncio.to_thread(server.hanging.wait, 10)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(main())
    assert server.hung_up.wait(5)
    assert agent.last_run.stopped == "interrupted" and agent.chat("Again?") == "Noon."


def test_the_model_can_change_in_mid_conversation(server, servers, where):
    other = servers().will(Says(calls=[("tide", {"port": "Hull"})], reasoning="private"), "Four.")
    agent = AgentSession(model="deepseek:x", base_url=other.url, tools=[tide], api_key=KEY)
    agent.chat("Tide?")
    agent.model, agent.base_url, agent.api_key = where["model"], where.get("base_url"), where.get("api_key")
    server.will(call("tide", port="Leith"), "Five.")
    assert agent.chat("And Leith?") == "Five."
    assert "4 m at Hull" in server.text_sent() and "private" not in server.text_sent()


def test_anthropic_marks_the_prefix_for_caching(server):
    server.will("Hi.")
    AgentSession("Be brief.", "anthropic:m", server.url, api_key=KEY).chat("Hello")
    [request] = server.requests
    assert (
        request["system"][-1]["cache_control"]
        == request["messages"][-1]["content"][-1]["cache_control"]
        == {"type": "ephemeral"}
    )
    assert server.headers[-1]["anthropic-version"]


def test_azure_with_an_api_version_addresses_the_deployment(server, monkeypatch):
    for name, value in {
        "AZURE_OPENAI_ENDPOINT": server.root,
        "AZURE_OPENAI_API_KEY": KEY,
        "OPENAI_API_VERSION": "2024-10-21",
    }.items():
        monkeypatch.setenv(name, value)
    server.will("Hi.")
    AgentSession(model="azure:my model").chat("Hello")
    assert server.paths == ["/openai/deployments/my%20model/chat/completions?api-version=2024-10-21"]
    assert server.headers[0]["api-key"] == KEY


@pytest.mark.parametrize(
    ("field", "then"), [("temperature", None), ("stream_options", None), ("reasoning_effort", "none")]
)
def test_a_field_that_the_server_refuses_is_changed_from_then_on(model, field, then):
    model.will(Raw({"error": {"message": f"{field} is not supported", "param": field}}, 400), "One.", "Two.")
    assert [AgentSession(tools=[tide]).chat("Hi") for _ in range(2)] == ["One.", "Two."]
    assert [request.get(field) for request in model.requests[1:]] == [then, then]


def test_models_known_to_refuse_a_temperature_get_none(server):
    server.will("Hi.")
    AgentSession(model="anthropic:claude-opus-4-7", base_url=server.url, api_key=KEY).chat("Hello")
    assert "temperature" not in server.requests[0]


@pytest.mark.parametrize(
    ("status", "error", "headers"),
    [
        (429, {"type": "insufficient_quota"}, {}),
        (429, {"message": "Request too large for this minute"}, {}),
        (429, {"message": "later"}, {"retry-after": "3600"}),
        (402, {"message": "pay"}, {}),
        (500, {"message": "Jinja Exception: roles"}, {}),
        (503, {"message": "down"}, {"x-should-retry": "false"}),
        (400, {"code": "content_filter"}, {}),
    ],
)
def test_what_waiting_cannot_mend_is_not_retried(model, status, error, headers):
    model.will(Raw({"error": error}, status, headers=headers), "never")
    with pytest.raises(ModelError):
        AgentSession().chat("Hi")
    assert len(model.requests) == 1


def test_retries_end(model):
    model.script = lambda _: Raw("<html><h1>Bad Gateway</h1></html>", 502, "text/html")
    with pytest.raises(ModelError, match="502: Bad Gateway"):
        AgentSession().chat("Hi")
    assert len(model.requests) == 4


def test_keep_alive_comments_do_not_hide_a_stall(model, monkeypatch):
    monkeypatch.setenv("AGENTNB_TIMEOUT", "0.3")
    model.will(Raw([": still here\n\n"] * 100, kind="text/event-stream", pause=0.05))
    with pytest.raises(ModelError, match="sent nothing"):
        AgentSession().chat("Hi")


def test_a_web_page_in_place_of_a_reply_points_at_base_url(model):
    model.will(Raw("<html>Welcome</html>", kind="text/html"))
    with pytest.raises(ModelError, match="Check base_url"):
        AgentSession().chat("Hi")


def test_cost_is_reported_where_it_is_known(model):
    from agentnb import Usage
    from agentnb.models.prices import price

    usage = {"prompt_tokens": 3, "completion_tokens": 1, "cost": 0.25}
    model.will(Raw({"choices": [{"message": {"content": "Hi."}}], "usage": usage}))
    agent = AgentSession()
    agent.chat("Hello")
    assert agent.last_run.usage.cost == 0.25
    assert 0 < price("openai:gpt-4o-mini", Usage(1000, 0, 800)) < price("openai:gpt-4o-mini", Usage(1000, 0))
    assert price("openai:no-such-model", Usage(1000, 10)) is None


def test_a_hosted_model_without_a_key_says_which_to_set():
    with pytest.raises(SetupError, match="GROQ_API_KEY"):
        AgentSession(model="groq:m").chat("Hi")
