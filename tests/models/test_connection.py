"""What lies below the protocols: TLS, proxies, and connections that are kept."""

import asyncio
import gzip
import ssl
from dataclasses import replace

import pytest
import trustme

from agentnb import Agent, AgentSession, ModelError, SetupError, configure
from agentnb.models.wire import line
from tests.support.helpers import KEY
from tests.support.server import Raw, Says, delta, sse


@pytest.fixture
def secure(servers, tmp_path):
    """A TLS server, and the file of the authority that vouches for it."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    line._tls.cache_clear()
    yield servers(context), tmp_path / "authority.pem"
    line._tls.cache_clear()


def test_a_trusted_server_answers_over_tls_and_cancelling_hangs_up(secure, monkeypatch):
    server, authority = secure
    monkeypatch.setenv("SSL_CERT_FILE", str(authority))
    server.will("Sealed.", Says("Endless", hang=True))
    agent = AgentSession(model="m", base_url=server.url)
    assert agent.chat("Hi") == "Sealed."
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(agent.achat("Talk"), 1))
    assert server.hung_up.wait(5)


def test_an_untrusted_server_gets_nothing(secure):
    server, _ = secure
    with pytest.raises(ModelError, match="CERTIFICATE_VERIFY_FAILED"):
        AgentSession(model="m", base_url=server.url).chat("Hi")
    assert server.paths == []


def test_a_proxy_carries_remote_requests_and_no_local_ones(servers, monkeypatch):
    proxy, local = servers().will("Relayed."), servers().will("Direct.")
    monkeypatch.setenv("http_proxy", proxy.root.replace("//", "//me:secret@"))
    monkeypatch.setenv("no_proxy", "")
    assert AgentSession(model="m", base_url="http://models.invalid/v1").chat("Hi") == "Relayed."
    assert proxy.paths[-1] == "http://models.invalid/v1/chat/completions"
    assert proxy.headers[-1]["proxy-authorization"] == "Basic bWU6c2VjcmV0"
    assert AgentSession(model="m", base_url=local.url).chat("Hi") == "Direct."


def test_a_connection_that_the_server_has_closed_is_replaced(model):
    model.will(
        Raw(sse(delta("stop", content="One.")), kind="text/event-stream", headers={"connection": "close"}), "Two."
    )
    agent = AgentSession()
    assert [agent.chat("1"), agent.chat("2")] == ["One.", "Two."] and len(model.requests) == 2


def test_events_may_have_windows_line_ends_comments_and_several_lines(model):
    text = (
        ': ping\r\n\r\nevent: chunk\r\ndata:{"choices": [{"delta": {"content": "Hi"},\r\ndata: "finish_reason": '
        '"stop"}]}'
    )
    model.will(Raw(text, kind="text/event-stream", split_seed=1))
    assert AgentSession().chat("Hi") == "Hi"


@pytest.mark.parametrize(
    "dress",
    [
        lambda data: Raw(data.replace(b"\n", b"\r"), split_seed=2),
        lambda data: Raw(b"\xef\xbb\xbf" + data),
        lambda data: Raw(gzip.compress(data), headers={"content-encoding": "gzip"}),
        lambda data: Raw(data, hang=True),
    ],
    ids=["carriage returns", "byte order mark", "gzip", "held open after its end"],
)
def test_other_forms_of_a_stream(model, dress):
    raw = dress("".join(sse(delta(content="H"), delta("stop", content="i"), "[DONE]")).encode())
    model.will(replace(raw, kind="text/event-stream"))
    configure(timeout=5)
    assert AgentSession().chat("Hi") == "Hi"


def test_a_proxy_that_cannot_be_used_is_named_without_its_password(monkeypatch):
    monkeypatch.setenv("http_proxy", "http://me:hunter2#x@127.0.0.1:1")
    monkeypatch.setenv("no_proxy", "")
    with pytest.raises(SetupError, match="HTTP_PROXY") as caught:
        AgentSession(model="m", base_url="http://other.invalid/v1").chat("Hi")
    assert "hunter2" not in str(caught.value)


def test_a_key_does_not_follow_a_newly_assigned_model_or_address(servers, monkeypatch):
    first, second = servers().will("One."), servers().will("Two.", "Three.")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", second.root)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "its-own-key")
    agent = AgentSession(model="groq:a", base_url=first.url, api_key=KEY)
    agent.chat("1")
    agent.model = "anthropic:b"
    assert agent.chat("2") == "Two."
    agent.model, agent.base_url = "groq:a", second.url
    assert agent.chat("3") == "Three." and KEY not in str(second.headers)


def test_an_unnamed_model_gets_the_temperature_once_it_has_loaded(server):
    loading = [Raw({"error": {"message": "Loading model"}}, 503)]
    server.be_llama_cpp(tools=False)
    server.pages["/props"] = lambda *_, props=server.pages["/props"]: loading.pop() if loading else props
    agent = Agent(base_url=server.will("Hi").url)
    agent.chat_sync("Hi")
    assert server.requests[0]["temperature"] == 0 and not agent.capabilities.tools
