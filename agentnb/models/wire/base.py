"""What the wire protocols share: sending a request, framing the reply, and reporting failures."""

import json
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from re import match
from typing import Any

import httpcore

from agentnb.engine.errors import ModelError, ModelUnavailable
from agentnb.engine.messages import Json, Message
from agentnb.engine.model import Capabilities, Reply, Request, Usage
from agentnb.engine.secrets import protect
from agentnb.models.endpoints import Endpoint
from agentnb.models.provider import LLMProvider, Stream
from agentnb.models.wire.connection import exchange, headers_of, remote_host
from agentnb.models.wire.failures import FieldRefused, failure
from agentnb.models.wire.framing import Payloads

DONE: Json = {"done": "[DONE]"}
"""Stands for the terminator of a Chat Completions stream."""
_LAST_EVENTS = ("message_stop", "response.completed", "response.incomplete")
LOCAL_TIMEOUT, REMOTE_TIMEOUT = 900.0, 300.0
MAX_REPLY_BYTES = 64_000_000


@dataclass(frozen=True, repr=False)
class Address:
    """Everything that tells one model on one server from another."""

    name: str
    model: str
    endpoint: Endpoint
    url: str
    key: str | None = None
    timeout: float | None = None
    window: int | None = None
    query: str = ""


class HttpProvider(LLMProvider):
    """A subclass writes a request's body and reads a reply's events."""

    path = ""

    def __init__(self, address: Address) -> None:
        self.address, self.endpoint = address, address.endpoint
        self.name, self.model, self.url = address.name, address.model, address.url
        self.host = remote_host(address.url)
        self.timeout = address.timeout or (REMOTE_TIMEOUT if self.host else LOCAL_TIMEOUT)
        self.refused = {"temperature"} if match(self.endpoint.no_temperature, self.model) else set()
        self.headers: dict[str, str] = {}
        if key := address.key:
            # An Entra ID token, which is a JWT, goes where Azure's own keys do not.
            header = "authorization" if key.startswith("eyJ") else self.endpoint.key_header
            self.headers[header] = f"Bearer {key}" if header == "authorization" else key

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"

    def __setstate__(self, state: Json) -> None:
        # A worker in another process must hide the key too.
        protect(state["address"].key)
        self.__dict__.update(state)

    @abstractmethod
    def body(self, request: Request) -> Json: ...

    @abstractmethod
    def read(self, events: Iterable[Json], stream: Stream, body: Json) -> Reply | None:
        """The reply, or None if the events stop before its end."""

    def capabilities(self) -> Capabilities:
        return Capabilities(vision=self.endpoint.vision, schema=True, window=self.address.window)

    def cost(self, usage: Usage) -> float | None:
        from agentnb.models.prices import price

        return price(self.name, usage) if self.host else None

    def complete(self, request: Request, stream: Stream) -> Reply:
        once: set[str] = set()
        while True:
            known = self.refused | once
            body = self.adapt(self.body(request), known)
            stream.sent(body)
            try:
                return self._post(body, stream)
            except FieldRefused as error:
                if error.field in known:
                    raise
                # A schema that the server cannot enforce says nothing about the next one.
                (once if "invalid schema" in str(error).lower() else self.refused).add(error.field)

    def adapt(self, body: Json, refused: set[str]) -> Json:
        """The body without the optional fields that this server has refused."""
        return {field: value for field, value in body.items() if field not in refused}

    def opaque_of(self, message: Message) -> Json:
        """What this provider, and no other, asked to have back."""
        return message.opaque if message.opaque and message.opaque["provider"] == self.name else {}

    def fail(self, status: int, body: Any, headers: Any = None) -> ModelError:
        variable = next(iter(self.endpoint.key_variables), "AGENTNB_API_KEY")
        hint = f"Set {variable if self.host else 'AGENTNB_API_KEY'} to a valid key, or pass api_key=."
        return failure(status, body, headers or {}, self.who, self.model, hint)

    @property
    def who(self) -> str:
        return f"{self.endpoint.title} at {self.url}"

    @contextmanager
    def reaching(self) -> Iterator[None]:
        try:
            yield
        except (httpcore.ConnectError, httpcore.ConnectTimeout, httpcore.ProxyError) as error:
            advice = "Check the address and the network." if self.host else self.how_to_start()
            raise ModelUnavailable(
                f"{self.who} cannot be reached ({error}). {advice}", temporary=bool(self.host)
            ) from None
        except httpcore.TimeoutException:
            raise ModelError(
                f"{self.who} sent nothing for {self.timeout:g} seconds. "
                "If the model is that slow, raise AGENTNB_TIMEOUT."
            ) from None
        except (httpcore.NetworkError, httpcore.ProtocolError) as error:
            raise ModelError(f"{self.who} broke off, so the reply is incomplete ({error}).", temporary=True) from None

    def how_to_start(self) -> str:
        return "Start the server, or correct base_url (AGENTNB_BASE_URL)."

    def _post(self, body: Json, stream: Stream) -> Reply:
        url = f"{self.url}{self.path}?{self.address.query}".removesuffix("?")
        with self.reaching(), exchange(url, self.headers, body, self.timeout) as response:
            if response.status >= 300:
                content: Any = response.read().decode(errors="replace")
                with suppress(ValueError):
                    content = json.loads(content)
                raise self.fail(response.status, content, headers_of(response))
            try:
                reply = self.read(self._events(response), stream, body)
            except (ValueError, LookupError, TypeError, AttributeError) as error:
                raise ModelError(
                    f"{self.who} sent something that is not a model's reply ({type(error).__name__}: {error}). "
                    "Check base_url: it often ends in /v1."
                ) from error
        if reply is None:
            raise ModelError(f"{self.who} stopped before the end, so the reply is incomplete.", temporary=True)
        return reply

    def _events(self, response: httpcore.Response) -> Iterator[Json]:
        size, payloads = 0, Payloads(response, self.timeout)
        for payload in filter(bytes.strip, payloads):
            if (size := size + len(payload)) > MAX_REPLY_BYTES:
                raise ModelError(f"{self.who} sent over 64 MB for one reply. Set max_tokens_per_response.")
            event = DONE if payload == b"[DONE]" else json.loads(payload.decode(errors="replace"))
            if isinstance(event, list) or event.get("error") or "error" in (event.get("type"), event.get("object")):
                raise self.fail(200, event)
            yield event
            if event.get("done") or event.get("type") in _LAST_EVENTS:
                payloads.finish()
                return
