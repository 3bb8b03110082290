"""Tool calling for models that have none: calls and results are written as text, and read back as calls."""

from agentnb.engine.model import Reply, Request
from agentnb.models import fenced_code, written_calls
from agentnb.models.text_history import Complete, as_plain


def ask(request: Request, can_constrain: bool, complete: Complete) -> Reply:
    if code_tool := next((tool for tool in request.tools if tool.language), None):
        return fenced_code.ask(request, code_tool, complete)
    if request.tools:
        return written_calls.ask(request, can_constrain, complete)
    reply, live = complete(as_plain(request), hold_calls=False)
    live.finish(reply.text)
    return reply
