"""Reads a project's key files on demand, and a skill's own files, without leaving their folder."""

from contextlib import suppress
from pathlib import Path

from agentnb.engine.errors import ToolError
from agentnb.engine.tool import ToolDef
from agentnb.tools.function import function_tool
from agentnb.tools.place import Place

PAGE_CHARACTERS = 12_000


def read_inside(root: Path, name: str, start: int = 0) -> str:
    """A text file, or a folder's listing. Links out of `root` and hidden files are refused."""
    root = root.resolve()
    path = (root / name).resolve()
    if not path.is_relative_to(root) or any(part.startswith(".") for part in path.relative_to(root).parts):
        raise ToolError(f"{name} is hidden, or outside the folder that may be read.")
    if path.is_dir():
        names = sorted(item.name + "/" * item.is_dir() for item in path.iterdir() if item.name[0] != ".")
        text = "\n".join(names)[start:]
    elif not path.is_file():
        raise ToolError(f"There is no file {name}.")
    else:
        text = "\0"
        with suppress(UnicodeError), path.open(encoding="utf-8-sig") as file:
            file.read(start)
            text = file.read(PAGE_CHARACTERS + 1)
    if "\0" in text:
        raise ToolError(f"{name} is not a text file in UTF-8.")
    more = f"\n[There is more. Read on with start={start + PAGE_CHARACTERS}.]" if len(text) > PAGE_CHARACTERS else ""
    return text[:PAGE_CHARACTERS] + more or "(empty)"


def key_file_tool(place: Place) -> ToolDef:
    def read_key_file(path: str, start: int = 0) -> str:
        """Read one of the project's key files, or list or read inside one of its key folders."""
        allowed = place.project.key_files if place.project else []
        target = (place.workspace / path).resolve()
        if not any(target.is_relative_to((place.workspace / name).resolve()) for name in allowed):
            raise ToolError(f"{path} is not among the key files: {', '.join(allowed)}.")
        return read_inside(place.workspace, path, max(start, 0))

    return function_tool(read_key_file)
