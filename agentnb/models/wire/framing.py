"""Cuts a reply's bytes into its JSON texts: server-sent events, one per line, or one in all."""

import time
from collections.abc import Iterable, Iterator

import httpcore

from agentnb.models.wire.connection import headers_of


def payloads(response: httpcore.Response, timeout: float) -> Iterable[bytes]:
    kind = headers_of(response).get("content-type", "")
    if "event-stream" in kind:
        return _events(_lines(response.iter_stream()), timeout)
    return _lines(response.iter_stream()) if "ndjson" in kind else [response.read()]


def _events(lines: Iterable[bytes], timeout: float) -> Iterator[bytes]:
    """Ends a stream that has stalled behind keep-alives, which the socket's timeout takes for life."""
    data, alive = list[bytes](), time.monotonic()
    for line in lines:
        if line.startswith(b"data:"):
            data.append(line[5:].strip())
        elif data and not line.strip():
            payload, data = b"\n".join(data), []
            yield payload
            if payload and payload.replace(b" ", b"") != b'{"type":"ping"}':
                alive = time.monotonic()
        if not data and time.monotonic() - alive > timeout:
            raise httpcore.ReadTimeout
    # Some servers leave out the blank line that ends the last event.
    yield b"\n".join(data)


def _lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Split on line feeds alone, since JSON strings may hold other line breaks, such as U+2028."""
    parts: list[bytes] = []
    for chunk in chunks:
        *whole, rest = chunk.split(b"\n")
        for line in whole:
            yield b"".join([*parts, line])
            parts = []
        parts.append(rest)
    yield b"".join(parts)
