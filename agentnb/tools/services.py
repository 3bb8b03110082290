"""Calls the JSON services behind the web and weather tools."""

from typing import Any

from agentnb.engine.errors import ToolError
from agentnb.engine.settings import Settings

TIMEOUT = 15


def call_service(settings: Settings, name: str, url: str, advice: dict[int, str] | None = None, **request: Any) -> Any:
    """GET, or POST if `json` is given. `advice` says what to do about an HTTP status."""
    import httpx

    from agentnb.models.wire.connection import remote_host

    if host := remote_host(url):
        settings.refuse_if_local_only(f"A request to {host}")
    try:
        response = httpx.request(
            "POST" if "json" in request else "GET", url, timeout=TIMEOUT, trust_env=bool(host), **request
        )
        if not response.is_success:
            raise ToolError(
                f"{name} answered {response.status_code}. "
                f"{(advice or {}).get(response.status_code) or response.text[:200]}"
            )
        return response.json()
    except (httpx.HTTPError, ValueError) as error:
        raise ToolError(f"{name} gave no usable answer ({type(error).__name__}: {error}).") from None
