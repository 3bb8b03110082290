"""Lets a model without native calls use tools by writing JSON."""

import json

from agentnb.engine.model import Reply, Request
from agentnb.models.call_markup import recover_calls
from agentnb.models.text_history import Complete, as_plain


def ask(request: Request, can_constrain: bool, complete: Complete) -> Reply:
    listed = json.dumps(
        [{"name": t.name, "description": t.description, "parameters": t.parameters} for t in request.tools]
    )
    reply, live = complete(as_plain(request, f"<tools>{listed}</tools>"), hold_calls=True)
    reply.text, reply.calls = recover_calls(reply.text, {tool.name: tool for tool in request.tools})
    live.finish(reply.text)
    return reply
