"""OpenAI's Responses API, used statelessly: nothing is stored on the server."""

import json
from collections.abc import Iterable

from agentnb.engine.messages import Json, Message, ToolCall
from agentnb.engine.model import Reply, Request, Usage
from agentnb.models.provider import Stream
from agentnb.models.wire.base import HttpProvider
from agentnb.models.wire.parts import images_after_results, strict_schema


class ResponsesProvider(HttpProvider):
    path = "/responses"

    def body(self, request: Request) -> Json:
        items = [item for message in images_after_results(request.messages) for item in self._items(message)]
        body: Json = {"model": self.model, "input": items, "stream": True, "store": False}
        body |= {"include": ["reasoning.encrypted_content"], "temperature": request.temperature}
        if request.system:
            body["instructions"] = request.system
        if request.max_tokens:
            body["max_output_tokens"] = request.max_tokens
        if request.tools:
            body["tools"] = [{"type": "function", **tool.describe(), "strict": False} for tool in request.tools]
            body["tool_choice"] = "auto" if request.may_call else "none"
        if request.schema:
            strict = strict_schema(request.schema)
            form = {"type": "json_schema", "name": "answer", "schema": strict or request.schema, "strict": bool(strict)}
            body["text"] = {"format": form}
        return body

    def _items(self, message: Message) -> list[Json]:
        if message.role == "tool":
            return [{"type": "function_call_output", "call_id": message.call_id, "output": message.text}]
        if message.images:
            pictures = [{"type": "input_image", "image_url": image.url} for image in message.images]
            return [{"role": "user", "content": [{"type": "input_text", "text": message.text}, *pictures]}]
        said = [{"role": message.role, "content": message.text}] if message.text else []
        calls = [
            {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": json.dumps(call.arguments)}
            for call in message.calls
        ]
        return [*self.opaque_of(message).get("reasoning", []), *said, *calls]

    def read(self, events: Iterable[Json], stream: Stream, body: Json) -> Reply | None:
        final, items = None, []
        for event in events:
            match event.get("type"):
                case "response.output_text.delta":
                    stream.text(event["delta"])
                case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                    stream.reasoning(event["delta"])
                case "response.output_item.done":
                    items.append(event["item"])
                case "response.completed" | "response.incomplete":
                    final = event["response"]
                case "response.failed":
                    raise self.fail(200, event["response"])
                case None if "output" in event:
                    final = event
        return final and self._reply(final, final.get("output") or items)

    def _reply(self, response: Json, items: list[Json]) -> Reply:
        usage = response.get("usage") or {}
        cached = (usage.get("input_tokens_details") or {}).get("cached_tokens", 0)
        reply = Reply(usage=Usage(usage.get("input_tokens", 0), usage.get("output_tokens", 0), cached))
        if reason := (response.get("incomplete_details") or {}).get("reason"):
            reply.finish = "filtered" if reason == "content_filter" else "length"
        for item in items:
            if item["type"] == "function_call":
                reply.calls.append(ToolCall(item["name"], item["arguments"], item["call_id"]))
            elif item["type"] == "reasoning":
                reply.reasoning += "".join(part["text"] for part in item.get("summary") or ())
            elif item["type"] == "message":
                reply.text += "".join(part.get("text", "") for part in item["content"])
                if any(part["type"] == "refusal" for part in item["content"]):
                    reply.finish = "filtered"
        # A reasoning item is accepted back only together with the call that followed it.
        kept = [item for item in items if item["type"] == "reasoning" and item.get("encrypted_content")]
        if kept and reply.calls:
            reply.opaque = {"provider": self.name, "reasoning": kept}
        return reply
