"""One kept-alive connection, which another thread can cut."""

import socket
import ssl
import urllib.request
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from typing import Any

import httpcore
import httpx

from agentnb.engine import scope
from agentnb.engine.errors import SetupError

IDLE_SECONDS = 5.0


@cache
def _tls() -> ssl.SSLContext:
    try:
        return httpx.create_ssl_context()
    except OSError as error:
        raise SetupError(f"The certificates that SSL_CERT_FILE or SSL_CERT_DIR names cannot be read: {error}") from None


def _proxy(origin: httpcore.Origin) -> httpcore.Proxy | None:
    proxies = urllib.request.getproxies()
    address = proxies.get(origin.scheme.decode()) or proxies.get("all")
    if (
        not address
        or "*" in proxies.get("no", "").split(",")
        or urllib.request.proxy_bypass(f"{origin.host.decode()}:{origin.port}")
    ):
        return None
    with suppress(ValueError, httpx.InvalidURL):
        proxy = httpx.Proxy(address if "://" in address else f"http://{address}")
        if proxy.url.scheme.startswith("http") or find_spec("socksio"):
            return httpcore.Proxy(str(proxy.url), proxy.raw_auth)
    raise SetupError(
        "The proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY cannot be used. "
        "Write it like http://user:password@host:3128, "
        "with signs in the password percent-encoded. A socks5:// proxy needs `pip install socksio`."
    )


class Line(httpcore.SyncBackend):
    """It uses httpx's transport library directly. httpx's own layers double a request's cost, and hide its socket."""

    def __init__(self, origin: httpcore.Origin, is_remote: bool) -> None:
        self._stream = _Stream()
        pool = httpcore.ConnectionPool(
            # Loading the trust store takes longer than a whole local request.
            ssl_context=_tls() if origin.scheme == b"https" else None,
            proxy=_proxy(origin) if is_remote else None,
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
        self.patience: float | None = None
        """A shorter timeout for the rest of this response."""

    def over(self, inner: httpcore.NetworkStream) -> "_Stream":
        self._inner = inner
        try:
            scope.current().stop.check()
        except KeyboardInterrupt:
            inner.close()
            raise
        return self

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        self._unsent, self.patience = self._unsent + buffer, None

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        request, self._unsent = self._unsent, b""
        # A server may refuse a request and hang up before all of it is sent. Its answer says why.
        with suppress(httpcore.WriteError):
            self._inner.write(request, timeout)
        return self._inner.read(max_bytes, self.patience or timeout)

    def start_tls(self, *arguments: Any, **options: Any) -> httpcore.NetworkStream:
        return self.over(self._inner.start_tls(*arguments, **options))

    def get_extra_info(self, info: str) -> Any:
        return self._inner.get_extra_info(info)

    def close(self) -> None:
        self._inner.close()
