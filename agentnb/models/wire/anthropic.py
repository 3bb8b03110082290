"""Anthropic's Messages API, with prompt caching and signed thinking."""

import re
from collections.abc import Iterable

from agentnb.engine.messages import Image, Json, Message, ToolCall, digest
from agentnb.engine.model import Reply, Request, Usage
from agentnb.models.provider import Stream
from agentnb.models.wire.base import Address, HttpProvider
from agentnb.models.wire.parts import strict_schema

_CACHE = {"cache_control": {"type": "ephemeral"}}
_DEFAULT_LIMIT = 8192
_FIELD_OF_DELTA = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}


class AnthropicProvider(HttpProvider):
    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self.path = "/messages" if self.url.endswith("/v1") else "/v1/messages"
        # Later versions of the API take no temperature at all.
        self.headers["anthropic-version"] = "2023-06-01"

    def body(self, request: Request) -> Json:
        body: Json = {"model": self.model, "max_tokens": request.max_tokens or _DEFAULT_LIMIT, "stream": True}
        body["temperature"] = request.temperature
        if request.system:
            body["system"] = [{"type": "text", "text": request.system, **_CACHE}]
        if request.tools:
            body["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
                for tool in request.tools
            ]
            body["tool_choice"] = {"type": "auto" if request.may_call else "none"}
        if request.schema and (strict := strict_schema(request.schema)):
            body["output_config"] = {"format": {"type": "json_schema", "schema": strict}}
        messages: list[Json] = []
        body["messages"] = messages
        for message in request.messages:
            blocks, opaque = _blocks(message), self.opaque_of(message)
            # A signature is bound to all that came before it. After any edit the server would refuse it.
            if opaque and opaque["bound_to"] == _prefix(body):
                blocks = _with_thinking(blocks, opaque["thinking"])
            role = "assistant" if message.role == "assistant" else "user"
            if messages and messages[-1]["role"] == role:
                messages[-1]["content"] += blocks
            else:
                messages.append({"role": role, "content": blocks})
        messages[-1]["content"][-1] |= _CACHE
        return body

    def read(self, events: Iterable[Json], stream: Stream, body: Json) -> Reply | None:
        message: Json = {}
        blocks: dict[int, Json] = {}
        for event in events:
            match event.get("type"):
                case "message":
                    message, blocks = event, dict(enumerate(event["content"]))
                case "message_start":
                    message = event["message"]
                case "content_block_start":
                    blocks[event["index"]] = event["content_block"]
                case "content_block_delta" if field := _FIELD_OF_DELTA.get(event["delta"]["type"]):
                    piece, block = event["delta"][field], blocks[event["index"]]
                    block[field] = block.get(field, "") + piece
                    if field in ("text", "thinking"):
                        (stream.text if field == "text" else stream.reasoning)(piece)
                case "message_delta":
                    counts = {name: count for name, count in event.get("usage", {}).items() if count is not None}
                    message |= {**event["delta"], "usage": message.get("usage", {}) | counts}
        return self._reply(message, list(blocks.values()), body) if message.get("stop_reason") else None

    def _reply(self, message: Json, blocks: list[Json], body: Json) -> Reply:
        usage = message.get("usage", {})
        cached = usage.get("cache_read_input_tokens") or 0
        read = usage.get("input_tokens", 0) + (usage.get("cache_creation_input_tokens") or 0) + cached
        reply = Reply(usage=Usage(read, usage.get("output_tokens", 0), cached))
        if message["stop_reason"] in ("max_tokens", "model_context_window_exceeded", "refusal"):
            reply.finish = "filtered" if message["stop_reason"] == "refusal" else "length"
        for block in blocks:
            reply.text += block.get("text", "")
            reply.reasoning += block.get("thinking", "")
            if block["type"] == "tool_use":
                reply.calls.append(ToolCall(block["name"], block.get("partial_json") or block["input"], block["id"]))
        thinking = [[at, block] for at, block in enumerate(blocks) if block["type"].endswith("thinking")]
        if thinking and reply.calls:
            reply.opaque = {"provider": self.name, "thinking": thinking, "bound_to": _prefix(body)}
        return reply


def _prefix(body: Json) -> str:
    """A hash of what a signature covers. The cache mark moves with every request, and is no part of that."""
    blocks = [block for message in body["messages"] for block in message["content"]]
    return digest(body.get("system"), body.get("tools"), [block | _CACHE for block in blocks])


def _with_thinking(blocks: list[Json], thinking: list[tuple[int, Json]]) -> list[Json]:
    for at, block in thinking:
        blocks.insert(at, dict(block))
    return blocks


def _blocks(message: Message) -> list[Json]:
    blocks: list[Json] = [{"type": "text", "text": message.text}] if message.text.strip() else []
    blocks += map(_picture, message.images)
    if message.role == "tool":
        failed = message.status != "ok"
        return [{"type": "tool_result", "tool_use_id": _id(message.call_id), "content": blocks, "is_error": failed}]
    uses = [
        {"type": "tool_use", "id": _id(call.id), "name": call.name, "input": call.arguments} for call in message.calls
    ]
    return blocks + uses


def _picture(image: Image) -> Json:
    if inline := image.inline():
        return {"type": "image", "source": {"type": "base64", "media_type": inline[0], "data": inline[1]}}
    return {"type": "image", "source": {"type": "url", "url": image.url}}


def _id(call_id: str) -> str:
    return call_id if re.fullmatch(r"[A-Za-z0-9_-]+", call_id) else f"call_{digest(call_id)}"
