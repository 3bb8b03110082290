"""One kept-alive connection, which another thread can cut."""

import socket
import ssl
import urllib.request
from contextlib import suppress
from functools import cache
from typing import Any

import httpcore
import httpx

from agentnb.engine import scope

IDLE_SECONDS = 5.0


@cache
def _tls() -> ssl.SSLContext:
    return httpx.create_ssl_context()


class Line(httpcore.SyncBackend):
    """It uses httpx's transport library directly. httpx's own layers double a request's cost, and hide its socket."""

    def __init__(self, origin: httpcore.Origin, remote_host: str | None) -> None:
        scheme, self._stream = origin.scheme.decode(), _Stream()
        proxies = urllib.request.getproxies() if remote_host and not urllib.request.proxy_bypass(remote_host) else {}
        address = proxies.get(scheme) or proxies.get("all")
        proxy = httpx.Proxy(address if "://" in address else f"http://{address}") if address else None
        pool = httpcore.ConnectionPool(
            # Loading the trust store takes longer than a whole local request.
            ssl_context=_tls() if scheme == "https" else None,
            proxy=httpcore.Proxy(str(proxy.url), proxy.raw_auth) if proxy else None,
            keepalive_expiry=IDLE_SECONDS,
            network_backend=self,
        )
        self.connection = pool.create_connection(origin)

    def connect_tcp(self, *arguments: Any, **options: Any) -> httpcore.NetworkStream:
        return self._stream.over(super().connect_tcp(*arguments, **options))

    def cut(self) -> None:
        with suppress(OSError, AttributeError):
            self._stream.get_extra_info("socket").shutdown(socket.SHUT_RDWR)


class _Stream(httpcore.NetworkStream):
    """Sends a request's head and body together. Every system call costs a thread of `map()` its turn."""

    def __init__(self) -> None:
        self._unsent = b""

    def over(self, inner: httpcore.NetworkStream) -> "_Stream":
        self._inner = inner
        try:
            scope.current().stop.check()
        except KeyboardInterrupt:
            inner.close()
            raise
        return self

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        self._unsent += buffer

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        request, self._unsent = self._unsent, b""
        # A server may refuse a request and hang up before all of it is sent. Its answer says why.
        with suppress(httpcore.WriteError):
            self._inner.write(request, timeout)
        return self._inner.read(max_bytes, timeout)

    def start_tls(self, *arguments: Any, **options: Any) -> httpcore.NetworkStream:
        return self.over(self._inner.start_tls(*arguments, **options))

    def get_extra_info(self, info: str) -> Any:
        return self._inner.get_extra_info(info)

    def close(self) -> None:
        self._inner.close()
