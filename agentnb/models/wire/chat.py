"""OpenAI's Chat Completions, as spoken by most hosted providers and local servers."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property

from agentnb.engine.errors import SetupError
from agentnb.engine.messages import Json, digest
from agentnb.engine.model import Capabilities, Reply, Request, Usage
from agentnb.engine.tool import ToolDef
from agentnb.models.endpoints import COMPATIBLE
from agentnb.models.provider import Stream
from agentnb.models.wire.base import DONE, HttpProvider
from agentnb.models.wire.connection import probe
from agentnb.models.wire.fragments import CallAssembler
from agentnb.models.wire.parts import images_after_results, plain_schema, strict_schema

_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}


class ChatProvider(HttpProvider):
    path = "/chat/completions"

    def capabilities(self) -> Capabilities:
        return self._discovered if self.endpoint is COMPATIBLE else super().capabilities()

    @cached_property
    def _discovered(self) -> Capabilities:
        """Ask llama.cpp, vLLM or LM Studio what the model can do, and which model it is if none is named."""
        root = self.url.removesuffix("/v1")
        with self.reaching():
            props = probe(f"{root}/props", self.headers)
            listed = self.listed()
            if not self.model:
                self._choose([entry["id"] for entry in listed if "embed" not in entry["id"]])
            if "default_generation_settings" in props:
                template = props.get("chat_template_caps", {})
                return Capabilities(
                    tools=template.get("supports_tools", True) and template.get("supports_tool_calls", True),
                    vision=props.get("modalities", {}).get("vision", False),
                    schema=True,
                    window=self.address.window or props["default_generation_settings"].get("n_ctx") or None,
                )
            entry: Json = next((entry for entry in listed if entry.get("id") == self.model), {})
            window = entry.get("max_model_len") or entry.get("context_length") or entry.get("context_window")
            if entry.get("owned_by") == "organization_owner":
                # LM Studio tells the window that it loaded the model with only on its own API.
                with suppress(LookupError):
                    models = {model["key"]: model for model in probe(f"{root}/api/v1/models", self.headers)["models"]}
                    window = models[self.model]["loaded_instances"][0]["config"]["context_length"]
        return Capabilities(vision=self.endpoint.vision, schema=True, window=self.address.window or window)

    def listed(self) -> list[Json]:
        with self.reaching():
            entries = probe(f"{self.url}/models", self.headers).get("data") or []
        return [entry if isinstance(entry, dict) else {"id": entry} for entry in entries]

    def _choose(self, names: list[str]) -> None:
        if len(names) > 1:
            raise SetupError(f"{self.who} has several models. Name one of: {', '.join(names[:10])}.")
        self.model = names[0] if names else "default"
        # llama.cpp names a model by its path, which has no place in a footer or on a tape.
        self.name = self.name or self.model.replace("\\", "/").rpartition("/")[2]

    def body(self, request: Request) -> Json:
        limit_field = self.endpoint.limit_field
        if limit_field in self.refused:
            limit_field = "max_completion_tokens" if limit_field == "max_tokens" else "max_tokens"
        body: Json = {"model": self.model, "messages": self._messages(request), "stream": True}
        body["temperature"] = request.temperature
        if self.endpoint.stream_usage:
            body["stream_options"] = {"include_usage": True}
        if request.max_tokens:
            body[limit_field] = request.max_tokens
        if request.stop:
            body["stop"] = list(request.stop)
        if request.tools and request.may_call:
            body["tools"] = [{"type": "function", "function": self._function(tool)} for tool in request.tools]
        if request.schema:
            body["response_format"] = self._format(request.schema)
        return body

    def adapt(self, body: Json, refused: set[str]) -> Json:
        body = super().adapt(body, refused)
        # Newer OpenAI models reason by default, and this API then refuses tools.
        return body | {"reasoning_effort": "none"} if "reasoning_effort" in refused and "tools" in body else body

    def _function(self, tool: ToolDef) -> Json:
        function = tool.describe()
        return function | {"parameters": plain_schema(tool.parameters)} if self.endpoint.plain_schemas else function

    def _format(self, schema: Json) -> Json:
        if self.endpoint.schema == "json_object":
            return {"type": "json_object"}
        if self.endpoint.plain_schemas:
            schema = plain_schema(schema)
        strict = None if self.endpoint is COMPATIBLE or self.endpoint.plain_schemas else strict_schema(schema)
        return {
            "type": "json_schema",
            "json_schema": {"name": "answer", "schema": strict or schema, "strict": bool(strict)},
        }

    def _messages(self, request: Request) -> list[Json]:
        role = "user" if "messages[0].role" in self.refused else "system"
        wire = [{"role": role, "content": request.system}] if request.system else []
        for message in images_after_results(request.messages):
            item = message.to_openai()
            if self.endpoint.short_ids:
                for holder, field in [(item, "tool_call_id"), *[(call, "id") for call in item.get("tool_calls", ())]]:
                    if field in holder:
                        holder[field] = digest(holder[field])[:9]
            if message.calls and self.endpoint.keeps:
                self._give_back(item, self.opaque_of(message))
            wire.append(item)
        return wire

    def _give_back(self, item: Json, opaque: Json) -> None:
        item.update({field: opaque[field] for field in self.endpoint.keeps if field in opaque})
        if "reasoning_content" in self.endpoint.keeps:
            item.setdefault("reasoning_content", "")
        if "extra_content" in self.endpoint.keeps:
            signatures = opaque.get("call_extras") or [opaque.get("extra_content") or _UNSIGNED]
            for call, signature in zip(item["tool_calls"], signatures, strict=False):
                if signature:
                    call["extra_content"] = signature

    def read(self, events: Iterable[Json], stream: Stream, body: Json) -> Reply | None:
        reply, calls, ended = Reply(), CallAssembler(), False
        texts: list[str] = []
        thoughts: list[str] = []
        extras: Json = {}
        for event in events:
            if usage := event.get("usage") or (event.get("x_groq") or {}).get("usage"):
                reply.usage = _usage(usage)
            ended = ended or event is DONE
            for choice in event.get("choices") or ():
                if choice.get("error"):
                    raise self.fail(200, choice)
                delta = choice.get("delta") or choice.get("message") or {}
                text, thought = _content(delta)
                if thought:
                    thoughts.append(thought)
                    stream.reasoning(thought)
                if text:
                    texts.append(text)
                    stream.text(text)
                for fragment in delta.get("tool_calls") or ():
                    calls.add(fragment, whole="message" in choice)
                if delta.get("extra_content"):
                    extras["extra_content"] = delta["extra_content"]
                for detail in delta.get("reasoning_details") or ():
                    _join_detail(extras.setdefault("reasoning_details", []), detail)
                reason = "content_filter" if delta.get("refusal") else choice.get("finish_reason")
                ended = ended or bool(reason) or "message" in choice
                if reason == "error":
                    raise self.fail(502, "The model failed in the middle of its reply.")
                if reason in ("length", "model_length", "content_filter"):
                    reply.finish = "filtered" if reason == "content_filter" else "length"
        reply.text, reply.reasoning, reply.calls = "".join(texts), "".join(thoughts), calls.finished()
        if reply.calls and self.endpoint.keeps:
            extras["reasoning_content"] = reply.reasoning
            reply.opaque = {
                "provider": self.name,
                **{name: extras[name] for name in self.endpoint.keeps if name in extras},
            }
            if any(signatures := [call["extra"] for call in calls.found]):
                reply.opaque["call_extras"] = signatures
        return reply if ended else None


def _content(delta: Json) -> tuple[str, str]:
    """The text and the reasoning in a delta, whose content may be a string, a list of parts, or null."""
    content, thought = delta.get("content") or "", delta.get("reasoning_content") or delta.get("reasoning") or ""
    if isinstance(content, str):
        return content, thought
    thinking = [inner.get("text", "") for part in content for inner in part.get("thinking", ())]
    return "".join(part.get("text", "") for part in content), thought + "".join(thinking)


def _join_detail(details: list[Json], detail: Json) -> None:
    last = details[-1] if details else {}
    if (last.get("type"), last.get("index")) != (detail.get("type"), detail.get("index")) or "data" in detail:
        details.append(dict(detail))
        return
    for field, value in detail.items():
        last[field] = (
            (last.get(field) or "") + (value or "") if field in ("text", "summary") else value or last.get(field, value)
        )


def _usage(usage: Json) -> Usage:
    prompt, completion = usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or usage.get("prompt_cache_hit_tokens")
    # Gemini counts its thinking in the total alone.
    return Usage(prompt, max(completion, (usage.get("total_tokens") or 0) - prompt), cached or 0, usage.get("cost"))
