"""Decides which model answers, where it is, and which key may go there."""

import threading
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlsplit

from agentnb.engine.errors import ModelUnavailable, SetupError
from agentnb.engine.messages import digest
from agentnb.engine.secrets import protect
from agentnb.engine.settings import Settings
from agentnb.models.adapted import Adapted
from agentnb.models.endpoints import COMPATIBLE, ENDPOINTS, Endpoint
from agentnb.models.provider import LLMProvider

if TYPE_CHECKING:
    from agentnb.models.wire.base import Address

_known: dict[Any, Adapted] = {}
_lock = threading.RLock()
_SERVERS = ("", "ollama", "openai")


def split_name(name: Any) -> tuple[str, str]:
    """The provider, or "" if the name has none, and the model."""
    if not isinstance(name, str):
        return "", ""
    provider, _, model = name.partition(":")
    return (provider.lower(), model) if provider.lower() in (*ENDPOINTS, "local") else ("", name)


def named_model(settings: Settings) -> str | None:
    """The name that a tape must have served, or None if any model will do. Nothing is probed."""
    named = settings.get("model")
    if isinstance(named, LLMProvider):
        return named.name
    if named is not None and not isinstance(named, str):
        raise SetupError(f"A model is a name such as 'qwen3:8b', or an LLMProvider, not {type(named).__name__}.")
    provider, model = split_name(named)
    if provider == "local":
        from agentnb.models.local.files import label

        return label(model) if model else "local"
    return (model.removesuffix(":latest") if provider in ("", "ollama") else f"{provider}:{model}") or None


def named_server(settings: Settings) -> str | None:
    """A hash of the address that the user has named. Two servers may give one name to different models."""
    named = settings.get("model")
    provider = split_name(named)[0]
    url = None if isinstance(named, LLMProvider) or provider == "local" else _named_url(settings, provider)[0]
    return _hash_of(url) if url else None


@lru_cache(maxsize=64)
def _hash_of(url: str) -> str:
    return digest(_origin(url), urlsplit(url).path.rstrip("/").removesuffix("/v1"))[:12]


def connect(settings: Settings) -> Adapted:
    """The model that these settings mean. What is learnt about a server is kept until it fails."""
    named = settings.get("model")
    window, overrides = settings.get("context_window"), settings.get("capabilities", ())
    if isinstance(named, LLMProvider):
        model = Adapted(named, **({"window": window} if window else {}) | dict(overrides))
    else:
        provider, name = split_name(named)
        url, key = _url_and_key(settings, provider)
        version = provider == "azure" and settings.variable("OPENAI_API_VERSION")
        identity = (provider, name, url, key, window, overrides, settings.get("timeout"), version)
        if (found := _known.get(identity)) is None:
            with _lock:
                if (found := _known.get(identity)) is None:
                    found = _known[identity] = Adapted(_provider(settings, provider, name, url, key), **dict(overrides))
        model = found
    if model.provider.host:
        settings.refuse_if_local_only(f"A request to {model.provider.host}")
    return model


def locate(settings: Settings) -> LLMProvider:
    """The provider that would answer. No model is downloaded or loaded."""
    named = settings.get("model")
    if isinstance(named, LLMProvider):
        return named
    provider, name = split_name(named)
    return _provider(settings, provider, name, *_url_and_key(settings, provider))


def in_use(settings: Settings) -> tuple[str | None, str | None]:
    """The `base_url` and `api_key` settings, unless meant for another provider's models or from a `.env` file."""
    place, key = _url_and_key(settings, split_name(settings.get("model"))[0])
    url = place[0] if place and place[0] == settings.get("base_url", from_dotenv=False) else None
    return url, key if key == settings.get("api_key", from_dotenv=False) else None


def forget_servers() -> None:
    """Probe again next time, since a server may have changed."""
    _known.clear()


def _named_url(settings: Settings, provider: str) -> tuple[str | None, bool, int]:
    """The address, whether it is the provider's own, and the layer of the settings that gives it."""
    endpoint = ENDPOINTS[provider or "ollama"]
    url, own, url_layer = None, True, 0
    for url_layer in range(4):
        # An address that was set beside a model is not meant for another provider's models.
        beside = split_name(settings.at(url_layer, "model") or f"{provider}:")[0]
        if (beside == provider or {beside, provider} <= {*_SERVERS}) and (url := settings.at(url_layer, "base_url")):
            own = _origin(url) in (_origin(endpoint.url), _origin(settings.variable_at(2, endpoint.url_variable)))
            break
        if url := settings.variable_at(url_layer, endpoint.url_variable):
            break
    return url, own, url_layer


def _url_and_key(settings: Settings, provider: str) -> tuple[tuple[str, bool] | None, str | None]:
    """The address, with whether it is the provider's own, and the one key that may be sent to it."""
    if provider == "local":
        return None, None
    endpoint = ENDPOINTS[provider or "ollama"]
    url, own, url_layer = _named_url(settings, provider)
    redirected = url and url_layer == Settings.DOTENV and _origin(url) != _origin(endpoint.url)
    for layer in range(4):
        key = settings.at(layer, "api_key")
        if key and layer:
            its_url, beside = settings.at(layer, "base_url"), settings.at(layer, "model")
            mine = _origin(its_url) == _origin(url) if its_url else not beside or split_name(beside)[0] == provider
            key = key if mine else None
        if not key and own:
            key = next(filter(None, [settings.variable_at(layer, name) for name in endpoint.key_variables]), None)
        if key and (layer == Settings.DOTENV or not redirected):
            protect(key)
            if not (key.isascii() and key.isprintable()):
                raise SetupError("The API key holds a line break or a character that no key has. Copy it again.")
            return (url, own) if url else None, key
        if key and not any(settings.variable_at(3, name) for name in (*endpoint.key_variables, "AGENTNB_API_KEY")):
            raise SetupError(
                f"The .env file points at {_origin(url)}, but the API key comes from elsewhere, so it is not sent. "
                "Put the key and the address in the same place."
            )
    return (url, own) if url else None, None


def _origin(url: str | None) -> str:
    return "://".join(urlsplit(url)[:2]).rpartition("@")[2].lower() if url else "none"


def _provider(
    settings: Settings, provider: str, model: str, place: tuple[str, bool] | None, key: str | None
) -> LLMProvider:
    from agentnb.models.wire.base import Address
    from agentnb.models.wire.connection import remote_host

    if provider == "local":
        return _embedded(settings, model)
    endpoint = ENDPOINTS[provider or "ollama"]
    url, own = place or (endpoint.url, True)
    if not url:
        raise SetupError(f"Set {endpoint.url_variable} to your resource's address, or pass base_url=.")
    is_ollama = endpoint.protocol == "ollama"
    if is_ollama and own and "://" not in url:
        url = f"http://{url}" if urlsplit(f"//{url}").port else f"http://{url}:11434"
    if host := remote_host(url):
        settings.refuse_if_local_only(f"A request to {host}")
    name = model.removesuffix(":latest") if is_ollama else f"{provider}:{model}"
    url, _, query = url.partition("?")
    address = Address(
        name, model, endpoint, url.rstrip("/"), key, settings.get("timeout"), settings.get("context_window"), query
    )
    if is_ollama:
        return _own_server(settings, address, is_ollama=own or provider == "ollama", named=bool(provider or not own))
    if not model:
        raise SetupError(f"Name one of {endpoint.title}'s models, as in {provider}:NAME.")
    if not key and own:
        raise SetupError(f"{endpoint.title} needs an API key. Set {endpoint.key_variables[0]}, or pass api_key=.")
    return _hosted(settings, address, endpoint)


def _hosted(settings: Settings, address: "Address", endpoint: Endpoint) -> LLMProvider:
    from agentnb.models.wire.anthropic import AnthropicProvider
    from agentnb.models.wire.chat import ChatProvider
    from agentnb.models.wire.responses import ResponsesProvider

    if endpoint.protocol == "anthropic":
        return AnthropicProvider(address)
    if endpoint.protocol == "responses":
        if address.url == endpoint.url and settings.get("base_url") is None:
            return ResponsesProvider(address)
        return ChatProvider(address if address.url == endpoint.url else replace(address, endpoint=COMPATIBLE))
    return ChatProvider(_on_azure(settings, address) if endpoint is ENDPOINTS["azure"] else address)


def _on_azure(settings: Settings, address: "Address") -> "Address":
    """With an API version, a model is reached through its deployment's own path."""
    version = settings.variable("OPENAI_API_VERSION")
    query, url = address.query or (f"api-version={quote(version)}" if version else ""), address.url
    if "/openai/" not in f"{url}/":
        url += f"/openai/deployments/{quote(address.model, safe='')}" if query else "/openai/v1"
    return replace(address, url=url, query=query if "/deployments/" in url else address.query)


def _own_server(settings: Settings, address: "Address", *, is_ollama: bool, named: bool) -> LLMProvider:
    """Ollama, or whichever OpenAI-compatible server stands at base_url. With nothing named, the embedded model."""
    from agentnb.models.wire.chat import ChatProvider
    from agentnb.models.wire.connection import probe
    from agentnb.models.wire.ollama import OllamaProvider

    ollama = OllamaProvider(replace(address, url=address.url.removesuffix("/v1")))
    if not is_ollama:
        bare = not urlsplit(address.url).path
        chat = ChatProvider(replace(address, endpoint=COMPATIBLE, url=f"{address.url}/v1" if bare else address.url))
        with chat.reaching():
            if probe(f"{ollama.url}/api/version", chat.headers).keys() != {"version"}:
                return chat
    if address.model:
        return ollama
    try:
        best = ollama.best_installed() if named or not ollama.host else None
    except ModelUnavailable:
        if named:
            raise
        best = None
    if best:
        return OllamaProvider(replace(ollama.address, model=best, name=best.removesuffix(":latest")))
    if named:
        raise ModelUnavailable("Ollama has no chat model installed. Run `ollama pull qwen3:4b`, for example.")
    return _embedded(settings, "")


def _embedded(settings: Settings, source: str) -> LLMProvider:
    from agentnb.models.local.provider import LocalProvider

    return LocalProvider(source, settings)
