"""Turns a server's error into one that names the cause and the fix, and says whether to try again."""

import email.utils
import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from agentnb.engine.errors import CallRejected, ContextOverflow, ModelError, ModelUnavailable, ToolsRefused
from agentnb.engine.messages import Json, clip

_OVERFLOW = re.compile(
    r"context[ _](length|size|window)|prompt (is )?too long|no user query found|maximum number of tokens allowed"
    r"|reduce the length of the messages|too large for model with"
)
_WINDOW = re.compile(r'n_ctx": (\d+)|context length is (\d+)|> (\d+) maximum|allowed \((\d+)\)|with (\d+) maximum')
_NO_TOOLS = re.compile(r"does not support tools|requires --jinja|enable-auto-tool-choice|support tool use")
_BAD_CALL = re.compile(r"tool_use_failed|error parsing tool call|failed to parse tool call")
_NO_CREDIT = re.compile(r"insufficient_quota|spend_limit|credit.balance|usage_limit_exceeded")
_BAD_KEY = re.compile(r"api.key not valid|valid api key|api_key_invalid")
_NO_MODEL = re.compile(r"model_not_found|model\b.{0,80}(not found|does not exist)|not a valid model|invalid model")
_PERMANENT = re.compile(r"jinja exception|request too large|requires more system memory")
_STATUS_OF = {
    "overloaded_error": 529,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "api_error": 500,
    "server_error": 500,
}


class FieldRefused(ModelError):
    """The server named a field of the request that it does not take."""

    field = ""


_OPTIONAL_FIELDS = (
    "reasoning_effort",
    "temperature",
    "stream_options",
    "response_format",
    "output_config",
    "max_tokens",
    "max_completion_tokens",
    "stop",
    "include",
    "messages[0].role",
)
_REFUSAL = re.compile(r"unsupported|not support|unknown|unrecognized|not permitted|deprecated|unavailable|extra.input")


def failure(status: int, body: Any, headers: Mapping[str, str], who: str, model: str, key_hint: str) -> ModelError:
    """`body` is the decoded JSON, or the text. An error inside a 200 reply carries its own status, if any."""
    error = _error_object(body)
    detail = clip(_message(error), 400).strip()
    everything = json.dumps(error).lower()
    if status < 300:
        codes = [error.get(name) for name in ("status_code", "code", "type")]
        status = next(filter(None, [code if isinstance(code, int) else _STATUS_OF.get(str(code)) for code in codes]), 0)
    said = f"{who} answered{f' {status}' if status else ''}: {detail}"
    wait = _retry_after(headers, everything)

    if _BAD_CALL.search(everything):
        return CallRejected(f"{detail} {clip(str(error.get('failed_generation', '')), 400)}".strip())
    if _NO_TOOLS.search(everything):
        return ToolsRefused(said, status=status)
    if status == 401 or _BAD_KEY.search(everything):
        # The server's own words are left out, because some quote part of the key.
        return ModelUnavailable(f"{who} refused the API key ({status}). {key_hint}", status=status)
    if _NO_CREDIT.search(everything) or (status == 402 and wait is None):
        return ModelUnavailable(f"{said}\nThe account has no credit left. Add some, or choose another model.")
    if status != 429 and _OVERFLOW.search(everything):
        overflow = ContextOverflow(f"{said}\nShorten the request, or use a model with a larger window.", status=status)
        if found := _WINDOW.search(everything):
            overflow.window = int(next(filter(None, found.groups())))
        return overflow
    if status in (400, 422) and (field := _refused_field(error, everything)):
        refused = FieldRefused(said, status=status)
        refused.field = field
        return refused
    if status == 404 or _NO_MODEL.search(everything):
        return ModelUnavailable(f"{said}\nCheck the model's name ({model!r}) and the server's address.", status=404)
    if 300 <= status < 400:
        return ModelUnavailable(f"{who} redirects to {headers.get('location')}. Use that address as base_url.")
    if status == 403 and "moderation" not in everything and "flagged" not in everything:
        return ModelUnavailable(f"{said}\nThis key may not use {model!r}. {key_hint}", status=status)
    temporary = (status in (402, 408, 409, 429) or status >= 500) and not _PERMANENT.search(everything)
    temporary = {"true": True, "false": False}.get(headers.get("x-should-retry", ""), temporary)
    return ModelError(said, status=status, temporary=temporary, retry_after=wait)


def _error_object(body: Any) -> Json:
    if isinstance(body, list) and body:
        body = body[0]
    if not isinstance(body, dict):
        return {"message": " ".join(re.sub(r"<[^<>]*>", " ", str(body)[:5000]).split()) or "(no details)"}
    inner = body.get("error") or body.get("detail") or body
    return inner if isinstance(inner, dict) else {"message": inner}


def _message(error: Json) -> str:
    metadata = error.get("metadata")
    raw = metadata.get("raw") if isinstance(metadata, dict) else None
    return f"{error.get('message') or error}{f' ({raw})' if raw else ''}"


def _refused_field(error: Json, everything: str) -> str | None:
    if error.get("param") in _OPTIONAL_FIELDS and (_REFUSAL.search(everything) or "invalid schema" in everything):
        return str(error["param"])
    if _REFUSAL.search(everything):
        return next((name for name in _OPTIONAL_FIELDS if re.search(rf"\b{re.escape(name)}\b", everything)), None)
    return None


def _retry_after(headers: Mapping[str, str], everything: str) -> float | None:
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0.0, email.utils.parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    found = re.search(r'retrydelay": "(\d+(?:\.\d+)?)s', everything)
    return float(found[1]) if found else None
