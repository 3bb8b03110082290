"""Says which model would answer, and which others are at hand, without loading any."""

from contextlib import suppress

from agentnb.engine.errors import AgentnbError
from agentnb.engine.settings import Settings
from agentnb.models.choose import locate
from agentnb.models.endpoints import ENDPOINTS
from agentnb.models.local import files
from agentnb.models.local.provider import LocalProvider
from agentnb.models.wire.base import HttpProvider
from agentnb.models.wire.chat import ChatProvider
from agentnb.models.wire.ollama import OllamaProvider, is_cloud


def describe_model(settings: Settings) -> dict[str, str]:
    """The model, its endpoint, and whether data leaves the machine."""
    try:
        provider = locate(settings)
        if isinstance(provider, HttpProvider) and not provider.host:
            provider.capabilities()
        elif isinstance(provider, LocalProvider):
            provider.check_installed()
    except AgentnbError as error:
        return {"model": f"none can answer. {error}"}
    if isinstance(provider, LocalProvider):
        where = "embedded" if provider.is_downloaded else "embedded, not yet downloaded"
    else:
        where = provider.url if isinstance(provider, HttpProvider) else type(provider).__name__
    data = f"leaves this machine, for {provider.host}" if provider.host else "stays on this machine"
    return {"model": provider.name, "endpoint": where, "data": data}


def available_models(settings: Settings) -> list[tuple[str, str]]:
    """Names that can be given as a model, each with where it runs."""
    found: list[tuple[str, str]] = []
    with suppress(AgentnbError):
        server = locate(settings.detached(model=None if settings.get("base_url") else "ollama:any", api_key=None))
        if isinstance(server, OllamaProvider):
            found += [
                (entry["name"], "Ollama's cloud" if is_cloud(entry) else server.url) for entry in server.installed()
            ]
        elif isinstance(server, ChatProvider):
            found += [(entry["id"], server.url) for entry in server.listed()]
    for source in (files.DEFAULT, files.FALLBACK):
        found.append(
            (files.label(source), "embedded" if files.ready(source, settings) else "embedded, after a download")
        )
    hosted = {
        name: row
        for name, row in ENDPOINTS.items()
        if name != "ollama" and any(map(settings.variable, row.key_variables))
    }
    return found + [(f"{name}:NAME", f"{row.title}, whose key is set") for name, row in hosted.items()]
