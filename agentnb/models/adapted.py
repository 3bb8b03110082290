"""Makes any provider a model that the loop can rely on: retried, repaired, and able to call tools."""

import random
import time
from dataclasses import replace
from typing import Any

from agentnb.engine import scope
from agentnb.engine.errors import CallRejected, ModelError, ToolsRefused
from agentnb.engine.events import Listener, Notice, RequestSent, Retrying
from agentnb.engine.messages import Message, digest, estimate_tokens
from agentnb.engine.model import Reply, Request
from agentnb.engine.secrets import redact
from agentnb.models import text_tools
from agentnb.models.call_markup import recover_calls
from agentnb.models.call_repair import repair_calls
from agentnb.models.provider import LLMProvider
from agentnb.models.reply_text import LiveText, split_reasoning

TRIES, TRIES_WHEN_RATE_LIMITED = 4, 8
FIRST_WAIT, LONGEST_WAIT, LONGEST_RETRY_AFTER = 0.5, 16.0, 120.0


class Adapted:
    """Holds what has been learnt about a provider: its window, and whether it takes tools."""

    def __init__(self, provider: LLMProvider, **overrides: Any) -> None:
        self.provider = provider
        self.can = replace(provider.capabilities(), **overrides)
        self.window = self.can.window
        self.endpoint = digest(provider.host)[:12] if provider.host else ""

    def ask(self, request: Request, emit: Listener) -> Reply:
        start = time.perf_counter()
        if not self.can.vision and any(message.images and message.role == "tool" for message in request.messages):
            request = replace(request, messages=[_unseen(message) for message in request.messages])
        if not self.can.schema and request.schema:
            request = replace(request, schema=None)
        try:
            reply = self._ask_natively(request, emit) if self.can.tools else self._ask_in_text(request, emit)
        except ToolsRefused:
            self.can = replace(self.can, tools=False)
            reply = self._ask_in_text(request, emit)
        except CallRejected as error:
            reply = Reply(rejection=str(error))
        if reply.calls:
            tools = {tool.name: tool for tool in request.tools}
            reply.calls = repair_calls(reply.calls, tools, reply.finish != "stop" or _at_limit(request, reply))
        if reply.usage.cost is None:
            reply.usage.cost = self.provider.cost(reply.usage)
        reply.model, reply.endpoint, reply.saw_images = self.provider.name, self.endpoint, self.can.vision
        reply.seconds = time.perf_counter() - start
        return reply

    def _ask_natively(self, request: Request, emit: Listener) -> Reply:
        may_call = bool(request.tools) and request.may_call
        reply, live = self._complete(request, emit, hold_calls=may_call)
        if may_call and not reply.calls:
            tools = {tool.name: tool for tool in request.tools}
            reply.text, reply.calls = recover_calls(reply.text, tools)
            if not reply.text.strip() and not reply.calls and reply.reasoning.rstrip().endswith("</tool_call>"):
                reply.calls = recover_calls(reply.reasoning, tools)[1]
            if not reply.calls and "```tool_code" in reply.text:
                emit(
                    Notice("The model wrote a call as pseudo-code, which is never run. It seems not to support tools.")
                )
        live.finish(reply.text)
        return reply

    def _ask_in_text(self, request: Request, emit: Listener) -> Reply:
        return text_tools.ask(request, self.can.schema, lambda plain, **how: self._complete(plain, emit, **how))

    def _complete(self, request: Request, emit: Listener, **how: Any) -> tuple[Reply, LiveText]:
        """One reply, with its reasoning set apart. A failure is retried unless some of the reply was shown."""
        tries = 0
        while True:
            live = LiveText(emit, **how)
            emit(RequestSent(request))
            try:
                reply = self.provider.complete(request, live)
                break
            except ModelError as error:
                tries += 1
                limited = error.status == 429
                backoff = min(FIRST_WAIT * 2 ** (tries - 1), LONGEST_WAIT) * random.uniform(0.75, 1)
                wait = backoff if error.retry_after is None else error.retry_after
                spent = tries >= (TRIES_WHEN_RATE_LIMITED if limited else TRIES) or wait > LONGEST_RETRY_AFTER
                if not error.temporary or live.has_shown or spent:
                    raise
                emit(Retrying(str(error), wait, limited))
                scope.current().stop.sleep(wait)
        inline, text = split_reasoning(reply.text)
        reply.text, reply.reasoning = redact(text), redact(reply.reasoning + inline)
        _check_usage(request, reply, emit)
        return reply, live


def _check_usage(request: Request, reply: Reply, emit: Listener) -> None:
    """Estimate what a server left uncounted, so that the budget holds, and notice one that cut the request."""
    usage = reply.usage
    sent = sum([message.tokens for message in request.messages if not message.images]) + len(request.system) // 4
    if not usage.input_tokens:
        usage.input_tokens = sent
    elif sent > 2000 and usage.input_tokens < sent // 3:
        emit(
            Notice(f"The server counted {usage.input_tokens:,} of about {sent:,} tokens. It may have cut the request.")
        )
    if not usage.output_tokens:
        usage.output_tokens = estimate_tokens(reply.text + reply.reasoning + "".join(map(str, reply.calls)))


def _at_limit(request: Request, reply: Reply) -> bool:
    return request.max_tokens is not None and reply.usage.output_tokens >= request.max_tokens


def _unseen(message: Message) -> Message:
    if message.role != "tool" or not message.images:
        return message
    return replace(
        message, images=(), text=f"{message.text}\nYou cannot see it, so say only what you plotted or found."
    )
