"""Finds the @names in a prompt, and makes a size-capped preview of each variable or file that they name."""

import csv
import inspect
import io
import re
import reprlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agentnb.engine.errors import SetupError
from agentnb.engine.messages import Image, clip
from agentnb.notebook.variables import describe, is_a

MAX_CHARACTERS, ROWS, COLUMNS, MAX_ATTACHMENTS = 3000, 10, 30, 20
_CODE = re.compile(
    r"""(```|~~~)(?s:.*?)(?:\1|\Z) | (`+).*?\2    # fences and spans
    | ^(?:\ {4}|\t)(?![ \t]*[-*]\ ).*               # an indented line, unless it is a bullet
    | \w\(\s*(['"]).*?\3                            # a string argument, as in df.query('a > @b')
    | ^[ \t]*@.*(?=\n(?:[ \t]*@.*\n)*[ \t]*(?:def|class|async)\ )""",
    re.MULTILINE | re.VERBOSE,
)
_MENTION = re.compile(r"""(?<![^\s(])@(?:"([^"\n]+)"|([\w./\\-]*\w)(?=(?:'s)?[.,;:!?)]*(?:\s|\Z)))""")
_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")


@dataclass
class Attachment:
    name: str
    text: str
    image: Image | None = None
    hint: str = ""
    """agentnb's own words about it, which the tape does not compare."""


def attachments(prompt: str, namespace: Mapping[str, Any]) -> list[Attachment]:
    """A word that names neither a variable nor a file is just text."""
    found = []
    for name in dict.fromkeys(quoted or bare for quoted, bare in _MENTION.findall(_CODE.sub(" ", prompt))):
        if name in namespace and not name.startswith("_"):
            try:
                found.append(_variable(name, namespace[name]))
            except Exception as error:
                raise SetupError(f"@{name} cannot be previewed ({type(error).__name__}: {error}).") from None
        elif _is_visible_file(name):
            found.append(_file(name))
        if len(found) > MAX_ATTACHMENTS:
            raise SetupError(
                f"A prompt can attach at most {MAX_ATTACHMENTS} things. Let the agent's code read the rest."
            )
    return found


def _is_visible_file(name: str) -> bool:
    with suppress(OSError, ValueError):
        path, here = Path(name).resolve(), Path.cwd().resolve()
        # Folders above the notebook's may be hidden without making everything below them a secret.
        below = [part for at, part in enumerate(path.parts) if path.parts[: at + 1] != here.parts[: at + 1]]
        return path.is_file() and not any(part.startswith(".") for part in [*below, Path(name).name])
    return False


def _file(name: str) -> Attachment:
    path = Path(name)
    if path.suffix.lower() in _IMAGE_SUFFIXES:
        return Attachment(name, "(an image)", Image.from_file(path))
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_CHARACTERS + 1)
    except (OSError, UnicodeError):
        text = "\0"
    if "\0" in text:
        raise SetupError(f"@{name} is neither UTF-8 text nor an image. Load it into a variable, and attach that.")
    return Attachment(
        name, text[:MAX_CHARACTERS] + ("\n[the rest of the file is left out]" if len(text) > MAX_CHARACTERS else "")
    )


def _variable(name: str, value: Any) -> Attachment:
    if is_a(value, "matplotlib.axes", "Axes"):
        value = value.figure
    if is_a(value, "matplotlib.figure", "Figure") or is_a(value, "PIL.Image", "Image"):
        buffer = io.BytesIO()
        if hasattr(value, "savefig"):
            value.savefig(buffer, format="png", dpi=min(100, 1600 / max(value.get_size_inches())), bbox_inches="tight")
        else:
            small = value.convert("RGB")
            small.thumbnail((1600, 1600))
            small.save(buffer, "png")
        return Attachment(name, "(an image)", Image.from_bytes(buffer.getvalue()))
    return Attachment(name, clip(_preview(value), MAX_CHARACTERS))


def _preview(value: Any) -> str:
    if is_a(value, "pandas", "DataFrame", "Series") or is_a(value, "polars", "DataFrame", "Series"):
        return _table_preview(value)
    if is_a(value, "numpy", "ndarray"):
        corner = value[(slice(ROWS if value.ndim < 3 else 2),) * value.ndim]
        return f"{describe(value)}{'; its start' if corner.size < value.size else ''}:\n{corner.tolist()}"
    if inspect.isfunction(value) or inspect.isclass(value):
        with suppress(OSError, TypeError):
            return inspect.getsource(value)
        return f"{describe(value)}\n{inspect.getdoc(value) or ''}"
    if isinstance(value, str):
        return value
    if type(value).__name__ == "LazyFrame" or hasattr(type(value), "__dask_graph__"):
        return f"{describe(value)}: a lazy query, which was not run"
    short = reprlib.Repr()
    short.maxlist = short.maxtuple = short.maxset = short.maxdict = 50
    short.maxstring, short.maxother, short.maxlevel = 300, MAX_CHARACTERS, 3
    return short.repr(value)


def _table_preview(table: Any) -> str:
    """CSV, whose form does not change with the library's version or the display settings."""
    head = table.head(ROWS)
    frame = head.to_frame() if len(table.shape) == 1 else head
    if hasattr(frame, "iloc"):
        short = frame.iloc[:, :COLUMNS].map(lambda cell: clip(cell, 200) if isinstance(cell, str) else cell)
        text = short.to_csv(index=type(table.index).__name__ != "RangeIndex", lineterminator="\n")
    else:
        rows = [[clip(str(cell), 200) for cell in row[:COLUMNS]] for row in [frame.columns, *frame.rows()]]
        csv.writer(buffer := io.StringIO(), lineterminator="\n").writerows(rows)
        text = buffer.getvalue()
    columns = f" and {COLUMNS} of {frame.shape[1]} columns" if frame.shape[1] > COLUMNS else ""
    return f"{len(frame)} of {len(table)} rows{columns}:\n{text.rstrip()}"
