"""Cuts a reply's bytes into its JSON texts: server-sent events, one per line, or one in all."""

import codecs
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

import httpcore

from agentnb.models.wire.connection import headers_of

_LAST_WAIT = 0.2


class Payloads:
    def __init__(self, response: httpcore.Response, timeout: float) -> None:
        self._response, self._timeout, self._chunks = response, timeout, response.iter_stream()

    def __iter__(self) -> Iterator[bytes]:
        headers, chunks = headers_of(self._response), self._chunks
        if headers.get("content-encoding") == "gzip":
            chunks = map(zlib.decompressobj(zlib.MAX_WBITS + 16).decompress, chunks)
        if "event-stream" in (kind := headers.get("content-type", "")):
            return _events(_lines(chunks), self._timeout)
        return _lines(chunks) if "ndjson" in kind else iter([b"".join(chunks)])

    def finish(self) -> None:
        """After the last event, the reply is whole. Its HTTP ending matters only for keeping the connection."""
        self._response.extensions["network_stream"].patience = _LAST_WAIT
        with suppress(httpcore.TimeoutException, httpcore.NetworkError, httpcore.ProtocolError):
            list(islice(self._chunks, 4))


def _events(lines: Iterable[bytes], timeout: float) -> Iterator[bytes]:
    """Ends a stream that has stalled behind keep-alives, which the socket's timeout takes for life."""
    data, alive = list[bytes](), time.monotonic()
    for line in lines:
        if (line := line.removeprefix(codecs.BOM_UTF8)).startswith(b"data:"):
            data.append(line[5:].strip())
        elif data and not line:
            payload, data = b"\n".join(data), []
            yield payload
            if payload and payload.replace(b" ", b"") != b'{"type":"ping"}':
                alive = time.monotonic()
        if not data and time.monotonic() - alive > timeout:
            raise httpcore.ReadTimeout
    # Some servers leave out the blank line that ends the last event.
    yield b"\n".join(data)


def _lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Split as bytes, since JSON strings may hold what text takes for a line break, such as U+2028."""
    parts, last = list[bytes](), b""
    for chunk in filter(None, chunks):
        fresh, last = chunk.removeprefix(b"\n") if last == b"\r" else chunk, chunk[-1:]
        for piece in fresh.splitlines(keepends=True):
            parts.append(piece)
            if piece.endswith((b"\r", b"\n")):
                yield b"".join(parts).rstrip(b"\r\n")
                parts = []
    yield b"".join(parts)
