"""Keeps API keys out of everything that is shown, stored or sent as text."""

import os
import re
from collections.abc import Mapping
from typing import Any

MASK = "[hidden]"
_SECRET_NAME = re.compile(
    r"(?i)(?:^|[^a-z]|api|access)(?:key|token|secret|password|passwd|pwd|credentials?|authorization)$|secret"
)
_SECRET_VALUE = re.compile(r"\b(?:sk-|gsk_|ghp_|hf_|xox[bp]-|AKIA|AIza)[\w-]{12,}|(?<=://)[^/\s:@]*:[^/\s@]+(?=@)")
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
        if name.endswith(("_API_KEY", "_API_TOKEN", "_AD_TOKEN", "HF_TOKEN")):
            protect(variables[name])


def protect_environment(*, always: bool = False) -> None:
    """Learn the keys in the environment. Reading all of it is slow, so by default only when it has grown or shrunk."""
    global _environment_size
    if always or len(os.environ) != _environment_size:
        _environment_size = len(os.environ)
        protect_keys_in(os.environ)


def redact(text: str) -> str:
    for key in _known:
        if key in text:
            text = text.replace(key, MASK)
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
    return {name: value for name, value in variables.items() if name == "PWD" or mask_setting(name, value) == value}


def mask_setting(name: str, value: str) -> str:
    """Hide a value whose name or form suggests a secret."""
    return MASK if _SECRET_NAME.search(name) else _SECRET_VALUE.sub(MASK, redact(value))
