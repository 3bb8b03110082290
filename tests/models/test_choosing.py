"""Which model answers, and which key goes where."""

import pytest

from agentnb import AgentSession, LLMProvider, ModelError, Pup, Reply, SetupError, SmartAgent, ToolCall, configure
from tests.support.helpers import KEY, free_port
from tests.support.server import Raw


def ask(**where):
    return AgentSession(**where).chat("Hi")


def test_with_nothing_named_ollamas_best_local_chat_model_answers(server, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", server.root.removeprefix("http://"))
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    can = {
        "small": ["completion", "tools"],
        "good": ["completion", "tools"],
        "plain": ["completion"],
        "vectors": ["embedding"],
    }
    models = [{"name": name, "size": size, "capabilities": can[name]} for size, name in enumerate(can)]
    server.be_ollama(
        models=[*models, {"name": "huge:cloud", "size": 99, "remote_host": "x", "capabilities": can["good"]}]
    )
    server.will("Hello.")
    assert ask() == "Hello." and server.requests[0]["model"] == "good"
    assert KEY not in str(server.headers)


def test_a_named_model_never_falls_back():
    with pytest.raises(ModelError, match="ollama serve"):
        ask(model="mistral:7b")


def test_ollama_lists_what_it_has_for_an_unknown_model(server):
    server.be_ollama()
    server.will(Raw({"error": "model 'qwen3:8b' not found"}, 404))
    with pytest.raises(ModelError, match=r"`ollama pull qwen3:8b`, or pick one of: tiny"):
        ask(model="qwen3:8b", base_url=server.url)


def test_no_server_says_so_at_once():
    with pytest.raises(ModelError, match=r"cannot be reached.*Start the server"):
        ask(model="m", base_url=f"http://127.0.0.1:{free_port()}/v1")


def test_a_server_with_one_model_needs_no_name_and_its_path_stays_private(server):
    server.pages["/v1/models"] = {"data": [{"id": "/srv/models/tiny.gguf"}]}
    server.will("Hello.")
    agent = AgentSession(base_url=server.root)
    agent.chat("Hi")
    assert agent.last_run.model == "tiny.gguf"


def test_arguments_beat_configure_which_beats_the_environment_which_beats_dotenv(model, folder, monkeypatch):
    model.script = lambda body: body["model"]
    (folder / ".env").write_text("\ufeffAGENTNB_MODEL = 'dotenv'\r\n", "utf-8")
    configure(model="configured")
    assert [ask(model="argument"), ask()] == ["argument", "configured"]
    configure(model=None)
    assert ask() == "mock"
    monkeypatch.delenv("AGENTNB_MODEL")
    assert ask() == "dotenv"


@pytest.mark.parametrize("name", ["openai:m", "groq:m", "anthropic:m", "m"])
def test_a_providers_key_does_not_go_to_another_base_url(server, monkeypatch, name):
    for variable in ("OPENAI_API_KEY", "GROQ_API_KEY", "ANTHROPIC_API_KEY", "OLLAMA_API_KEY"):
        monkeypatch.setenv(variable, KEY)
    server.will("Hello.")
    assert ask(model=name, base_url=server.url) == "Hello."
    assert KEY not in str(server.headers)


def test_a_key_that_was_set_for_one_address_does_not_go_to_another(model, servers, monkeypatch):
    monkeypatch.setenv("AGENTNB_API_KEY", KEY)
    other = servers().will("Other.")
    model.will("Own.")
    assert [ask(), ask(base_url=other.url)] == ["Own.", "Other."]
    assert KEY in str(model.headers) and KEY not in str(other.headers)


def test_a_redirect_is_not_followed(model, servers):
    other = servers()
    model.will(Raw("", 307, headers={"location": f"{other.url}/chat/completions"}))
    with pytest.raises(ModelError, match="redirects"):
        ask(api_key=KEY)
    assert other.paths == []


@pytest.mark.parametrize(
    "lines", ["GROQ_BASE_URL={url}", "GROQ_BASE_URL={url}\nGROQ_API_KEY=${{GROQ_API_KEY}}", "AGENTNB_BASE_URL={url}"]
)
def test_a_dotenv_cannot_redirect_a_key_that_it_did_not_supply(server, folder, monkeypatch, lines):
    monkeypatch.setenv("GROQ_API_KEY", KEY)
    (folder / ".env").write_text(lines.format(url=server.url))
    server.will("Hello.")
    try:
        ask(model="groq:m")
    except SetupError as error:
        assert "comes from elsewhere" in str(error)
    assert KEY not in str(server.headers)


def test_a_vendor_name_means_openrouter_for_pups_alone(server, folder):
    (folder / ".env").write_text(f"OPENROUTER_API_KEY={KEY}\nOPENROUTER_BASE_URL={server.url}\n")
    server.will("Woof.")
    configure(default_model="openai/gpt-4o-mini")
    assert Pup("Bark.").run_sync("Hi") == "Woof."
    assert server.requests[0]["model"] == "openai/gpt-4o-mini" and KEY in server.headers[-1]["authorization"]
    with pytest.raises(ModelError, match="Ollama"):
        ask(model="openai/gpt-4o-mini")


@pytest.mark.parametrize(
    "where",
    [{"model": "openai:m", "api_key": KEY}, {"base_url": "https://models.invalid/v1"}, {"model": "local:owner/name"}],
)
def test_local_only_refuses_before_anything_is_sent(monkeypatch, where):
    monkeypatch.setenv("AGENTNB_LOCAL_ONLY", "1")
    monkeypatch.setattr("socket.getaddrinfo", lambda host, *_, **__: pytest.fail(f"looked up {host}"))
    with pytest.raises(SetupError, match="AGENTNB_LOCAL_ONLY"):
        ask(**where)


def test_local_only_refuses_a_cloud_model_behind_a_local_ollama(model, monkeypatch):
    monkeypatch.setenv("AGENTNB_LOCAL_ONLY", "yes")
    model.be_ollama()
    model.pages["/api/show"]["remote_host"] = "https://ollama.com"
    with pytest.raises(SetupError, match="AGENTNB_LOCAL_ONLY"):
        ask()
    assert model.requests == []


def test_llm_names_the_provider(server):
    server.will("Hello.")
    assert SmartAgent("anthropic", "m", KEY, base_url=server.url).chat_sync("Hi") == "Hello."
    assert server.paths[-1] == "/v1/messages"
    with pytest.raises(SetupError, match="openai:NAME"):
        SmartAgent("openai", api_key=KEY).chat_sync("Hi")


def test_a_provider_of_your_own_gets_retries_and_repairs():
    class Flaky(LLMProvider):
        tries = 0

        def complete(self, request, stream):
            self.tries += 1
            if self.tries == 1:
                raise ModelError("busy", temporary=True)
            last = request.messages[-1]
            return (
                Reply(f"<think>so</think>{last.text}")
                if last.role == "tool"
                else Reply(calls=[ToolCall("double", '{"n": "4"}')])
            )

    def double(n: int):
        return 2 * n

    assert ask(model=Flaky(), tools=[double]) == "8"


@pytest.mark.parametrize(
    ("variable", "value"),
    [("AGENTNB_APPROVE", "maybe"), ("AGENTNB_MAX_TOKENS_PER_RESPONSE", "lots"), ("AGENTNB_TAPE_MODE", "play")],
)
def test_a_bad_setting_is_named(model, monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    with pytest.raises(SetupError, match=f"{variable} must be"):
        ask()
