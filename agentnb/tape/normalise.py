"""Takes out of a tool's result what varies from one machine to the next, before it is compared."""

import os
import re
import sys
import tempfile
from functools import lru_cache

_NOISE = [
    (re.compile(r" at 0x[0-9a-fA-F]{6,}"), ""),
    (re.compile(r"^\S[^\n]{0,400}:\d+: \w*Warning: .*(\n  .*)?\n?", re.MULTILINE), ""),
    (re.compile(r'^  File ".*", line \d+.*\n(    .*\n)*', re.MULTILINE), ""),
    (re.compile(r"\bnp\.(?:float|int|uint|str|bool)\w*\(([^()]*)\)"), r"\1"),
    (re.compile(r"\b(datetime64|timedelta64)\[[mun]?s"), r"\1["),
    (re.compile(r"<class 'pandas\.(?:\w+\.)*"), "<class '"),
]
_DTYPES = [
    (re.compile(r"^(dtypes|memory usage): .*$", re.MULTILINE), ""),
    (re.compile(r"\b(object|str|string)(?=[ \t]*$|'\))", re.MULTILINE), "text"),
    (re.compile(r"[ \t]+"), " "),
    (re.compile(r"-{3,}"), "-"),
]


@lru_cache(maxsize=8)
def _places(folder: str) -> re.Pattern[str]:
    """The folders whose names differ by machine. Other paths may be data, so they stay."""
    roots = {folder, os.path.realpath(folder), sys.prefix, sys.base_prefix, os.path.expanduser("~")}
    named = [re.escape(root) for root in sorted(roots, key=len, reverse=True) if len(root) > 3]
    scratch = re.escape(tempfile.gettempdir()) + r"(?:[/\\](?:tmp\w{8}|ipykernel_\d+))?"
    return re.compile(rf"(?:{'|'.join([*named, scratch])})(?![\w-])")


def normalise(text: str) -> str:
    text = _places(os.getcwd()).sub("<folder>", text.replace("\r\n", "\n"))
    for pattern, replacement in _NOISE + (_DTYPES if re.search(r"\bdtypes?[:=]", text) else []):
        text = pattern.sub(replacement, text)
    return text.rstrip()
