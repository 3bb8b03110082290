"""HTTP with kept-alive connections that another thread can cut."""

import ipaddress
import json
import os
import socket
import ssl
import urllib.request
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from typing import Any

import httpx

from agentnb.engine import scope
from agentnb.engine.errors import SetupError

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


@cache
def _tls() -> ssl.SSLContext:
    return httpx.create_ssl_context()


class _Line:
    """One connection. httpx's shared pool costs more per request as it fills, and hides its sockets."""

    def __init__(self, url: httpx.URL) -> None:
        direct = not remote_host(str(url)) or urllib.request.proxy_bypass(url.host)
        proxies = {} if direct else urllib.request.getproxies()
        proxy = proxies.get(url.scheme) or proxies.get("all")
        # Loading the trust store takes longer than a whole local request, so plain HTTP gets an empty one.
        trust = _tls() if url.scheme == "https" or proxy else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self.transport = httpx.HTTPTransport(verify=trust, proxy=proxy)
        self._socket: socket.socket | None = None

    def trace(self, event: str, info: dict[str, Any]) -> None:
        if event.endswith(("connect_tcp.complete", "start_tls.complete")):
            self._socket = info["return_value"].get_extra_info("socket")
            scope.current().stop.check()

    def cut(self) -> None:
        if self._socket:
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)


@lru_cache(maxsize=64)
def _idle_lines(_process: int, _scheme: bytes, _place: bytes) -> list[_Line]:
    return []


@contextmanager
def exchange(url: str, headers: Mapping[str, str], body: Any, timeout: float) -> Iterator[httpx.Response]:
    """POST `body` as JSON, or GET if it is None. Redirects are not followed, so a key goes nowhere else."""
    target, stop = parse_url(url), scope.current().stop
    idle = _idle_lines(os.getpid(), target.raw_scheme, target.netloc)
    try:
        line = idle.pop()
    except IndexError:
        line = _Line(target)
    fields = [("host", target.netloc.decode()), ("user-agent", "agentnb"), *headers.items()]
    content = b"" if body is None else json.dumps(body).encode()
    if body is not None:
        fields += [("content-type", "application/json"), ("content-length", str(len(content)))]
    limits = {"connect": min(CONNECT_SECONDS, timeout), "read": timeout, "write": timeout}
    extensions = {"timeout": limits, "trace": line.trace}
    request = httpx.Request(
        "POST" if content else "GET", target, headers=fields, stream=httpx.ByteStream(content), extensions=extensions
    )
    stop.wakers.add(line.cut)
    try:
        stop.check()
        response = line.transport.handle_request(request)
        try:
            yield response
        finally:
            response.close()
    except BaseException:
        line.transport.close()
        stop.check()
        raise
    finally:
        stop.wakers.discard(line.cut)
    stop.check()
    idle.append(line)


def probe(url: str, headers: Mapping[str, str], body: Any = None) -> dict[str, Any]:
    """What a server says of itself, or nothing if it has no such page. Raises only if it cannot be reached."""
    with suppress(ValueError, httpx.ReadTimeout, httpx.ReadError, httpx.RemoteProtocolError):
        with exchange(url, headers, body, CONNECT_SECONDS) as response:
            content = response.read()
        if response.status_code == 200 and isinstance(data := json.loads(content), dict):
            return data
    return {}
