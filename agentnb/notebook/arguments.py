"""Reads a magic's line. Any mistake is a UsageError."""

import argparse
import difflib
import keyword
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NoReturn

from IPython.core.error import UsageError

from agentnb.engine.errors import SetupError

_PIECE = re.compile(r"""(?<![^\s=\[({,:])(?:"[^"]*"|'[^']*')|\s|.""", re.DOTALL)


def split(line: str) -> list[str]:
    """Split on spaces outside quotes and brackets. Backslashes stay, and so do the quotes in `Literal['a', 'b']`."""
    words, word, depth = list[str](), "", 0
    for piece in _PIECE.findall(line):
        depth += (piece in ("[", "(", "{")) - (piece in ("]", ")", "}") and depth > 0)
        if piece.isspace() and not depth:
            words, word = [*words, word], ""
        else:
            word += piece[1:-1] if len(piece) > 1 and not depth else piece
    return [word for word in (*words, word) if word]


class Parser(argparse.ArgumentParser):
    def __init__(self, magic: str) -> None:
        super().__init__(magic, add_help=False, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{self.prog}: {message}. Run `{self.prog.split()[0]}?` for help.")

    def read(self, line: str, stray: str = "") -> argparse.Namespace:
        options, rest = self.parse_known_args(split(line))
        if rest and rest[0].startswith("-"):
            self.error(f"there is no option {rest[0]}{suggestion(rest[0], list(self._option_string_actions))}")
        if rest:
            self.error(f"{rest[0]!r} is not an option. {stray or 'Put quotes around text with spaces'}")
        return options


def suggestion(word: str, choices: list[str]) -> str:
    close = difflib.get_close_matches(word, choices, 1)
    return f" (did you mean {close[0]}?)" if close else ""


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def variable_name(text: str) -> str:
    if not text.isidentifier() or keyword.iskeyword(text):
        raise argparse.ArgumentTypeError(f"{text!r} cannot be a variable's name")
    return text


@contextmanager
def as_usage_errors() -> Iterator[None]:
    try:
        yield
    except SetupError as error:
        raise UsageError(str(error)) from None


def dispatch(magic: str, commands: Mapping[str, Callable[..., Any]], line: str, *context: Any) -> Any:
    """Run the command that the first word names. It is given the rest of the line if it takes any."""
    name, rest = [*line.split(None, 1), "", ""][:2]
    if name not in commands:
        hint = suggestion(name, list(commands))
        raise UsageError(
            f"{magic} has no command {name!r}{hint}. Its commands are: {', '.join(filter(None, commands))}."
        )
    takes_rest = commands[name].__code__.co_argcount > len(context)
    if rest and not takes_rest:
        raise UsageError(f"`{magic} {name}` takes nothing after it.")
    return commands[name](*context, *[rest.strip()] * takes_rest)
