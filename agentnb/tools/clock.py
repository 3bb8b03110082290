"""The `datetime` and `get_datetime` tools."""

from datetime import datetime
from typing import Literal

from agentnb.engine.errors import ToolError
from agentnb.engine.tool import ToolDef
from agentnb.store.jobs import zone
from agentnb.tools.function import function_tool

_FORMATS = {
    "full": "%A %Y-%m-%d %H:%M:%S %Z (UTC%z)",
    "date": "%Y-%m-%d",
    "time": "%H:%M:%S",
    "simple": "%d %b %Y, %H:%M",
}


def _moment(text: str, timezone: str, pattern: str = "") -> datetime:
    where = zone(timezone)
    if not text.strip():
        return datetime.now(where)
    try:
        moment = datetime.strptime(text.strip(), pattern) if pattern else datetime.fromisoformat(text.strip())
    except ValueError:
        raise ToolError(
            f"{text!r} is not {pattern or 'a date like 2027-01-31 14:00'}. "
            "To parse or diff another form, give its format_string."
        ) from None
    return moment.astimezone(where) if moment.tzinfo else moment.replace(tzinfo=where)


def _datetime(
    operation: Literal["now", "format", "parse", "diff"] = "now",
    value: str = "",
    other: str = "",
    format_string: str = "",
    timezone: str = "",
) -> str:
    """Get the current date and time, format or parse the date `value`, or give the time from `value` to `other`.

    An empty date means now. timezone is like Europe/Paris, and format_string like %d/%m/%Y.
    """
    if operation == "parse":
        return _moment(value, timezone, format_string).isoformat()
    if operation == "diff":
        seconds = (
            _moment(other, timezone, format_string).timestamp() - _moment(value, timezone, format_string).timestamp()
        )
        return f"{seconds / 86400:.2f} days ({seconds / 3600:.2f} hours, {seconds:.0f} seconds)"
    return _moment(value if operation == "format" else "", timezone).strftime(format_string or _FORMATS["full"])


def get_datetime(format: Literal["full", "date", "time", "simple"] = "full", timezone: str = "") -> str:
    """Get the current date and time. timezone is like Europe/Paris."""
    return _datetime("now", format_string=_FORMATS[format], timezone=timezone)


def datetime_tool() -> ToolDef:
    return function_tool(_datetime, "datetime", reads_world=True)


def get_datetime_tool() -> ToolDef:
    return function_tool(get_datetime, reads_world=True)
