"""Tool calling for models that have none: calls and results are written as text, and read back as calls."""

from dataclasses import replace

from agentnb.engine.model import Reply, Request
from agentnb.models import fenced_code, written_calls
from agentnb.models.text_history import Complete, as_plain

DEFAULT_MAX_TOKENS = 1024
"""A small model can repeat itself until its window is full, which on a CPU takes ten minutes."""


def ask(request: Request, can_constrain: bool, complete: Complete) -> Reply:
    request = replace(request, max_tokens=request.max_tokens or DEFAULT_MAX_TOKENS)
    if code_tool := next((tool for tool in request.tools if tool.language), None):
        return fenced_code.ask(request, code_tool, can_constrain, complete)
    if request.tools:
        return written_calls.ask(request, can_constrain, complete)
    request = request.for_small_model(request) if request.for_small_model else request
    reply, live = complete(as_plain(request), hold_calls=False)
    live.finish(reply.text)
    return reply
