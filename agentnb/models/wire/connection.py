"""HTTP requests, over connections that are kept for the next one."""

import ipaddress
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import lru_cache
from typing import Any

import httpcore
import httpx

from agentnb.engine import scope
from agentnb.engine.errors import SetupError
from agentnb.models.wire.line import Line

CONNECT_SECONDS = 5.0


@lru_cache(maxsize=256)
def parse_url(text: str) -> httpx.URL:
    with suppress(httpx.InvalidURL):
        url = httpx.URL(text)
        if url.scheme in ("http", "https") and url.host and not url.userinfo:
            return url
    shown = text.rpartition("@")[2]
    raise SetupError(f"{shown!r} is not a server's address. Write it like http://localhost:8080/v1, with no password.")


@lru_cache(maxsize=256)
def remote_host(url: str) -> str | None:
    """The host, unless it is this machine."""
    host = parse_url(url).host
    with suppress(ValueError):
        address = ipaddress.ip_address(host)
        return None if address.is_loopback or address.is_unspecified else host
    return None if host == "localhost" else host


@lru_cache(maxsize=256)
def _target(text: str) -> tuple[httpcore.URL, bytes]:
    url = parse_url(text)
    return httpcore.URL(scheme=url.raw_scheme, host=url.raw_host, port=url.port, target=url.raw_path), url.netloc


@lru_cache(maxsize=64)
def _idle_lines(_process: int, _scheme: bytes, _place: bytes) -> list[Line]:
    return []


def _reuse(idle: list[Line]) -> Line | None:
    with suppress(IndexError):
        while not (line := idle.pop()).connection.is_available() or line.connection.has_expired():
            line.connection.close()
        return line
    return None


@contextmanager
def exchange(url: str, headers: Mapping[str, str], body: Any, timeout: float) -> Iterator[httpcore.Response]:
    """POST `body` as JSON, or GET if it is None. Redirects are not followed, so a key goes nowhere else."""
    (target, place), stop = _target(url), scope.current().stop
    idle = _idle_lines(os.getpid(), target.scheme, place)
    line = _reuse(idle) or Line(target.origin, bool(remote_host(url)))
    fields = {"host": place.decode(), "user-agent": "agentnb", "accept-encoding": "identity", **headers}
    content = b"" if body is None else json.dumps(body).encode()
    if body is not None:
        fields |= {"content-type": "application/json", "content-length": str(len(content))}
    limits = {"connect": min(CONNECT_SECONDS, timeout), "read": timeout, "write": timeout}
    method = "POST" if content else "GET"
    request = httpcore.Request(
        method, target, headers=list(fields.items()), content=content, extensions={"timeout": limits}
    )
    stop.wakers.add(line.cut)
    try:
        stop.check()
        with closing(line.connection.handle_request(request)) as response:
            yield response
    except BaseException:
        line.connection.close()
        stop.check()
        raise
    finally:
        stop.wakers.discard(line.cut)
    stop.check()
    idle.append(line)


def headers_of(response: httpcore.Response) -> dict[str, str]:
    return {name.decode("latin-1").lower(): value.decode("latin-1") for name, value in response.headers}


def probe(url: str, headers: Mapping[str, str], body: Any = None, patience: float = 120) -> dict[str, Any]:
    """What a server says of itself, or nothing if it has no such page. Raises only if it cannot be reached."""
    with suppress(ValueError, httpcore.ReadTimeout, httpcore.ReadError, httpcore.RemoteProtocolError):
        with exchange(url, headers, body, CONNECT_SECONDS) as response:
            content = response.read()
        if response.status == 503 and b"Loading model" in content and patience > 0:
            # Until it has loaded, llama.cpp cannot say what its model can do.
            scope.current().stop.sleep(0.5)
            return probe(url, headers, body, patience - 0.5)
        if response.status == 200 and isinstance(data := json.loads(content), dict):
            return data
    return {}
