"""Settings: arguments first, then `configure()`, then the environment, then a `.env` file."""

import difflib
import os
import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from agentnb.engine.errors import SetupError
from agentnb.engine.secrets import protect, protect_environment, protect_keys_in


def _one_of(*words: str) -> Callable[[Any], str]:
    def parse(value: Any) -> str:
        if (word := str(value).strip().lower()) not in words:
            raise ValueError(f"one of {', '.join(words)}")
        return word

    return parse


def _flag(value: Any) -> bool:
    return _one_of("true", "false", "1", "0", "yes", "no", "on", "off")(value) in ("true", "1", "yes", "on")


def _count(value: Any) -> int:
    digits = str(value).strip().replace("_", "")
    if not digits.isdecimal() or int(digits) < 1:
        raise ValueError("a whole number above 0, in plain digits")
    return int(digits)


def _amount(value: Any) -> float:
    if not str(value).strip().replace(".", "", 1).isdecimal():
        raise ValueError("a number of 0 or more, such as 0.5")
    return float(value)


def _capabilities(value: Any) -> tuple[tuple[str, Any], ...]:
    """Overrides what a server says of its model, from a mapping or from text such as `tools=off,vision=on`."""
    if isinstance(value, str):
        value = {name: word for name, _, word in (part.partition("=") for part in value.split(","))}
    given = {
        name.strip().removeprefix("supports_"): item for name, item in dict(getattr(value, "__dict__", value)).items()
    }
    if given.keys() - {"tools", "vision", "schema", "window"}:
        raise ValueError("some of tools, vision, schema and window, as in tools=off,vision=on")
    return tuple(
        (name, _count(item) if name == "window" else _flag(item)) for name, item in given.items() if item is not None
    )


def _text(value: Any) -> str:
    return str(value).strip()


def _path(value: Any) -> str:
    return os.path.abspath(os.path.expanduser(_text(value)))


def _tape(value: Any) -> str:
    if _text(value).lower() in ("on", "true"):
        raise ValueError("a file's name, or off")
    return "off" if _text(value).lower() in ("off", "false") else _path(value)


_PARSERS: dict[str, Callable[[Any], Any]] = {
    "model": lambda value: value.strip() if isinstance(value, str) else value,
    "base_url": _text,
    "api_key": _text,
    "home": _path,
    "approve": _one_of("ask", "all", "none"),
    "tape": _tape,
    "tape_mode": _one_of("auto", "replay"),
    "local_only": _flag,
    "temperature": _amount,
    "max_tokens_per_response": _count,
    "max_tokens_budget": _count,
    "max_turns": _count,
    "context_window": _count,
    "capabilities": _capabilities,
    "timeout": _amount,
    "instructions": _text,
    "semantic_memory": _flag,
    "workspace_root": _path,
    "default_model": _text,
    "max_iterations": _count,
    "memory_file": _path,
}
NAMES = tuple(_PARSERS)
_VARIABLES = {name: f"AGENTNB_{name.upper()}" for name in NAMES} | {"memory_file": "MEMORY_FILE"}

_configured: dict[str, Any] = {}


def parse(name: str, value: Any, shown_as: str | None = None) -> Any:
    if name not in _PARSERS:
        close = difflib.get_close_matches(name, NAMES, 1)
        hint = f"Did you mean {close[0]}?" if close else f"The settings are: {', '.join(NAMES)}."
        raise SetupError(f"There is no setting named {name!r}. {hint}")
    try:
        return None if value is None or value == "" else _PARSERS[name](value)
    except ValueError as error:
        raise SetupError(f"{shown_as or name} must be {error}, not {value!r}.") from None


def configure(**values: Any) -> None:
    """Change settings for this process. A value of None returns a setting to the environment's."""
    parsed = {name: parse(name, value) for name, value in values.items()}
    protect(parsed.get("api_key"))
    _configured.update(parsed)


def configured() -> dict[str, Any]:
    return {name: value for name, value in _configured.items() if value is not None}


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size


@lru_cache(maxsize=16)
def _dotenv_places(folder: str) -> list[str]:
    """The working folder, and the root of the project that holds it."""
    roots = [up for up in Path(folder).parents if (up / ".git").exists() or (up / "pyproject.toml").exists()]
    return [os.path.join(place, ".env") for place in (Path(folder), *roots[:1])]


@lru_cache(maxsize=16)
def _read_dotenv(path: str, _stamp: tuple[int, int]) -> Mapping[str, str | None]:
    from dotenv.parser import parse_stream

    try:
        # Nothing is interpolated, or the file could pass off a key from the environment as its own.
        with open(path, encoding="utf-8-sig") as file:
            lines = list(parse_stream(file))
    except (OSError, UnicodeError) as error:
        raise SetupError(f"{path} cannot be read as UTF-8 text ({error}). Save it again as UTF-8.") from None
    for line in lines:
        if line.error and re.search("(?i)AGENTNB_|_API_KEY", line.original.string):
            raise SetupError(f"{path}, line {line.original.line}: write each setting as NAME=value.")
    values = {line.key.upper(): line.value for line in lines if line.key}
    protect_keys_in(values)
    return values


class Settings:
    """The settings in force for one run. Layer 0 is the arguments, and layer 3 the `.env` file."""

    DOTENV = 3

    def __init__(self, folder: str | None = None, is_guest: bool = False, **arguments: Any) -> None:
        protect_environment()
        self.folder = folder or os.getcwd()
        self._arguments = {name: parse(name, value) for name, value in arguments.items() if value is not None}
        self.configured = configured()
        self._is_guest = is_guest
        self._found: dict[tuple[str, bool], Any] = {}
        self._dotenv: Mapping[str, str | None] = {}
        for path in _dotenv_places(self.folder):
            if stamp := _stamp(path):
                self._dotenv = _read_dotenv(path, stamp)
                break

    def override(self, **arguments: Any) -> None:
        self._arguments |= arguments
        self._found = {}

    def detached(self, **arguments: Any) -> "Settings":
        """The values in force, as arguments, for another process. The `.env` file's other contents stay behind."""
        alone = Settings(self.folder)
        alone._arguments, alone.configured, alone._dotenv = {name: self.get(name) for name in NAMES} | arguments, {}, {}
        alone._arguments["approve"] = self.approve
        return alone

    def at(self, layer: int, name: str) -> Any:
        if layer in (1, 2) and self._is_guest:
            return None
        if layer < 2:
            return (self.configured if layer else self._arguments).get(name)
        variable = _VARIABLES[name]
        text = self.variable_at(layer, variable)
        return parse(name, text, variable) if text else None

    def variable_at(self, layer: int, variable: str) -> str | None:
        """An environment variable, such as a provider's key."""
        text = os.environ.get(variable) if layer == 2 else self._dotenv.get(variable) if layer == 3 else None
        return text.strip() if text else None

    def variable(self, variable: str) -> str | None:
        return self.variable_at(2, variable) or self.variable_at(self.DOTENV, variable)

    def get(self, name: str, default: Any = None, *, from_dotenv: bool = True) -> Any:
        if (key := (name, from_dotenv)) not in self._found:
            values = (self.at(layer, name) for layer in range(4 if from_dotenv and self._dotenv else 3))
            self._found[key] = next((value for value in values if value is not None), None)
        return default if self._found[key] is None else self._found[key]

    @property
    def approve(self) -> str:
        """A `.env` file comes with a folder, so it may refuse approval and never grant it."""
        policy: str = self.get("approve", from_dotenv=False) or ("none" if self.get("approve") == "none" else "ask")
        return policy

    def home(self, *, from_dotenv: bool = True) -> Path:
        """The folder of all stored data, made if need be and readable by its owner alone."""
        return _private_folder(self.get("home", from_dotenv=from_dotenv))

    def refuse_if_local_only(self, what: str) -> None:
        if self.get("local_only"):
            raise SetupError(f"{what} would leave this machine, and AGENTNB_LOCAL_ONLY forbids that.")


def _private_folder(named: str | None) -> Path:
    if named is None:
        import platformdirs

        named = platformdirs.user_data_dir("agentnb", appauthor=False)
    folder = Path(named)
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if folder.stat().st_mode & 0o077:
            folder.chmod(0o700)
    except OSError as error:
        raise SetupError(
            f"{folder} cannot hold agentnb's data ({error}). Set AGENTNB_HOME to a folder of yours."
        ) from None
    return folder
