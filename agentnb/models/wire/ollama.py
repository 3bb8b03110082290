"""Ollama's native API, the only one of its two that can set the window and refuse to truncate."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

from agentnb.engine.errors import ModelError, ModelUnavailable, SetupError
from agentnb.engine.messages import Json, Message, ToolCall
from agentnb.engine.model import Capabilities, Reply, Request, Usage
from agentnb.engine.schema import inline, rewrite
from agentnb.models.provider import Stream
from agentnb.models.wire.base import Address, HttpProvider
from agentnb.models.wire.connection import probe

DEFAULT_WINDOW = 16_384
_DROPPED_KEYWORDS = (
    "default",
    "const",
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "pattern",
    "format",
)
_LARGEST_DEFAULT_BYTES = 24e9


def is_cloud(entry: Json) -> bool:
    return bool(entry.get("remote_host")) or entry.get("name", "").endswith(("-cloud", ":cloud"))


class OllamaProvider(HttpProvider):
    path = "/api/chat"

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        if is_cloud({"name": self.model}):
            self.host = self.host or "ollama.com"

    def installed(self) -> list[Json]:
        with self.reaching():
            models: list[Json] = probe(f"{self.url}/api/tags", self.headers).get("models") or []
        return models

    def best_installed(self) -> str | None:
        """The chat model to use when none is named: one that calls tools, then the largest of a usable size."""
        ranked = []
        for entry in self.installed():
            can = entry.get("capabilities") or self._show(entry["name"]).get("capabilities", ["completion"])
            if "completion" in can and "embed" not in entry["name"] and not is_cloud(entry):
                size = entry.get("size", 0)
                ranked.append(("tools" in can, size if size < _LARGEST_DEFAULT_BYTES else -size, entry["name"]))
        return max(ranked)[2] if ranked else None

    def _show(self, model: str) -> Json:
        with self.reaching():
            return probe(f"{self.url}/api/show", self.headers, {"model": model})

    def capabilities(self) -> Capabilities:
        return self._shown

    @cached_property
    def _shown(self) -> Capabilities:
        shown = self._show(self.model)
        if is_cloud(shown):
            self.host = self.host or "ollama.com"
        can = shown.get("capabilities", ["tools"])
        trained = [size for name, size in shown.get("model_info", {}).items() if name.endswith(".context_length")]
        window = min([self.address.window or DEFAULT_WINDOW, *trained])
        return Capabilities("tools" in can, "vision" in can, self.host != "ollama.com", window)

    def cost(self, usage: Usage) -> float | None:
        return None if self.host else 0.0

    def how_to_start(self) -> str:
        return "Start it with `ollama serve`, or use the embedded model, whose name is `local`."

    def fail(self, status: int, body: Any, headers: Any = None) -> ModelError:
        if status != 404:
            return super().fail(status, body, headers)
        names = ", ".join(entry["name"] for entry in self.installed()[:10])
        others = f", or pick one of: {names}" if names else ""
        return ModelUnavailable(f"Ollama has no model {self.model!r}. Run `ollama pull {self.model}`{others}.")

    def body(self, request: Request) -> Json:
        # Ollama's default penalty on repeated tokens mangles code, which repeats its names.
        options: Json = {"num_ctx": self._shown.window, "temperature": request.temperature, "repeat_penalty": 1.0}
        options["num_predict"] = request.max_tokens or (self._shown.window or DEFAULT_WINDOW) // 2
        if request.stop:
            options["stop"] = list(request.stop)
        system = [{"role": "system", "content": request.system}] if request.system else []
        body: Json = {"model": self.model, "messages": system + [_message(message) for message in request.messages]}
        body |= {"stream": True, "options": options, "truncate": False, "shift": False}
        if request.tools and request.may_call:
            body["tools"] = [
                {"type": "function", "function": tool.describe() | {"parameters": _described(tool.parameters)}}
                for tool in request.tools
            ]
        if request.schema:
            body["format"] = request.schema
        return body

    def read(self, events: Iterable[Json], stream: Stream, body: Json) -> Reply | None:
        reply, done = Reply(), False
        texts: list[str] = []
        thoughts: list[str] = []
        for event in events:
            message = event.get("message") or {}
            if thought := message.get("thinking"):
                thoughts.append(thought)
                stream.reasoning(thought)
            if text := message.get("content"):
                texts.append(text)
                stream.text(text)
            for call in message.get("tool_calls") or ():
                reply.calls.append(
                    ToolCall(call["function"]["name"], call["function"].get("arguments"), call.get("id", ""))
                )
            if done := event.get("done", False):
                reply.finish = "length" if event.get("done_reason") == "length" else "stop"
                reply.usage = Usage(event.get("prompt_eval_count", 0), event.get("eval_count", 0))
        reply.text, reply.reasoning = "".join(texts), "".join(thoughts)
        return reply if done else None


def _message(message: Message) -> Json:
    item: Json = {"role": message.role, "content": message.text}
    if message.images:
        pictures = [image.inline() for image in message.images]
        if None in pictures:
            raise SetupError("Ollama cannot fetch an image from the web. Save it, and pass its path.")
        item["images"] = [picture[1] for picture in pictures if picture]
    if message.calls:
        item["tool_calls"] = [
            {"id": call.id, "function": {"name": call.name, "arguments": call.arguments}} for call in message.calls
        ]
    if message.role == "tool":
        item |= {"tool_name": message.name, "tool_call_id": message.call_id}
    return item


def _described(schema: Json) -> Json:
    """Ollama drops references, defaults and bounds, so they go where the model will see them."""

    def describe(node: Json) -> Json:
        limits = ", ".join(f"{key}: {node[key]}" for key in _DROPPED_KEYWORDS if node.get(key) is not None)
        return node | {"description": f"{node.get('description', '')} ({limits})".strip()} if limits else node

    described: Json = rewrite(inline(schema), describe)
    return described
