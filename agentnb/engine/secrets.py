"""Keeps API keys out of everything that is shown, stored or sent as text."""

import os
import re
from collections.abc import Mapping
from typing import Any

MASK = "[hidden]"
_SECRET_NAME = re.compile(
    r"passw(?:or)?d|passphrase|secret|credential|authorization"
    r"|(?:^|_|api|access|auth)(?:token|pass|pwd)(?:_|\d*$)|(?:^|_|api|access)key(?:_|\d*$)"
)
_KEY_OF_A_TABLE = re.compile(r"(?:^|_)(?:join|primary|foreign|sort|group|partition|merge|index)_key|key_(?:col|field)")
_SECRET_VALUE = re.compile(
    r"\b(?:sk-|gsk_|ghp_|hf_|xox[bp]-|AKIA|AIza)[\w-]{12,}|(?<=://)[^/\s:@]*:[^/\s@]+(?=@)"
    r"|(?i:(?<=password=)|(?<=\bpwd=)|(?<=token=)|(?<=secret=)|(?<=api_key=)|(?<=apikey=))[^\s;&]+"
)
_TELLING = 16
"""So many of a long key's first characters give it away."""
# Local servers are often given a word in place of a key. Hiding such words would mangle ordinary text.
_PLACEHOLDERS = {"lm-studio", "not-needed", "no-key-required", "placeholder", "anything"}

_known: tuple[str, ...] = ()
_environment_size = -1


def protect(key: str | None) -> None:
    """From now on, `redact` hides this key."""
    global _known
    if key and len(key) >= 8 and key not in _known and key not in _PLACEHOLDERS:
        _known = tuple(sorted((*_known, key), key=len, reverse=True))


def protect_keys_in(variables: Mapping[str, str | None]) -> None:
    for name in variables:
        if name.rstrip("_0123456789").endswith(("_API_KEY", "_API_TOKEN", "_AD_TOKEN", "HF_TOKEN")):
            protect(variables[name])


def protect_environment(*, always: bool = False) -> None:
    """Learn the keys in the environment. Reading all of it is slow, so by default only when it has grown or shrunk."""
    global _environment_size
    if always or len(os.environ) != _environment_size:
        _environment_size = len(os.environ)
        protect_keys_in(os.environ)


def redact(text: str, *, cut_ones: bool = True) -> str:
    """Hide the known keys, and those that something like a table's column width has cut short."""
    for key in _known:
        if key in text:
            text = text.replace(key, MASK)
    for key in _known if cut_ones else ():
        if len(key) > _TELLING + 8 and key[:_TELLING] in text:
            for size in range(len(key) - 1, _TELLING - 1, -1):
                text = text.replace(key[:size], MASK)
    return text


def redact_all(value: Any) -> Any:
    """Redact every string in a JSON-like value."""
    if isinstance(value, str):
        return redact(value)
    if isinstance(value, dict):
        return {name: redact_all(item) for name, item in value.items()}
    if isinstance(value, list):
        return [redact_all(item) for item in value]
    return value


def unfinished_key(text: str) -> int:
    """How many characters at the end of a stream could be the start of a key, and so must wait."""
    return max((size for key in _known for size in range(1, len(key)) if text.endswith(key[:size])), default=0)


def without_secrets(variables: Mapping[str, str]) -> dict[str, str]:
    return {
        name: value
        for name, value in variables.items()
        if name in ("PWD", "OLDPWD") or mask_setting(name, value) == value
    }


def mask_setting(name: str, value: str) -> str:
    """Hide a value whose name or form suggests a secret."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|\W", "_", name).lower()
    return MASK if _SECRET_NAME.search(_KEY_OF_A_TABLE.sub("", words)) else _SECRET_VALUE.sub(MASK, redact(value))
