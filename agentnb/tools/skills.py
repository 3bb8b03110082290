"""Agent Skills: folders with a SKILL.md, whose body reaches the model only when it asks. Loading runs nothing."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from agentnb.engine.errors import SetupError, ToolError
from agentnb.engine.messages import Json
from agentnb.engine.tool import ToolDef
from agentnb.tools.files import read_inside
from agentnb.tools.function import function_tool

MAX_SKILL_BYTES = 1_000_000
_FOLDERS = (".agents/skills", ".agent/skills", "_agents/skills", "_agent/skills")
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)\n---[ \t]*(?:\n|\Z)(.*)", re.DOTALL)


@dataclass
class Skill:
    name: str
    description: str
    instructions: str = ""
    folder: Path | None = None

    @classmethod
    def load(cls, path: str | Path) -> "Skill":
        """Read a skill from its folder or its SKILL.md."""
        path = Path(path).expanduser()
        file = (_skill_file(path) or path / "SKILL.md") if path.is_dir() else path
        try:
            if file.stat().st_size > MAX_SKILL_BYTES:
                raise SetupError(f"{file} is over 1 MB. Move the detail into other files in its folder.")
            found = _FRONT_MATTER.match(file.read_text("utf-8-sig"))
        except (OSError, UnicodeError) as error:
            raise SetupError(f"{file} cannot be read as UTF-8 text ({error}).") from None
        fields = _fields(found[1]) if found else {}
        if not found or not fields.get("description"):
            raise SetupError(f"{file} must begin with `name:` and `description:` between two lines of ---.")
        name = str(fields.get("name") or file.parent.name).strip()
        return cls(name, " ".join(str(fields["description"]).split())[:1024], found[2].strip(), file.parent.resolve())


def _fields(header: str) -> Json:
    import yaml

    with suppress(yaml.YAMLError, AttributeError):
        return {
            key.lower(): value for key, value in yaml.load(header, yaml.BaseLoader).items() if isinstance(value, str)
        }
    # Real files often have an unquoted colon in the description, which is not valid YAML.
    fields: Json = {}
    for entry, key, text in re.findall(r"^((\w+):[ \t]*(.*(?:\n[ \t]+.*)*))", header, re.MULTILINE):
        fields[key.lower()] = text
        with suppress(yaml.YAMLError, TypeError):
            fields[key.lower()] = yaml.load(entry, yaml.BaseLoader)[key]
    return fields


def _skill_file(folder: Path) -> Path | None:
    return next((file for file in sorted(folder.iterdir()) if file.name.lower() == "skill.md"), None)


def skill_folders(*roots: Path) -> list[Path]:
    places = [place for root in roots for name in _FOLDERS for place in sorted((root / name).glob("*"))]
    return [place for place in dict.fromkeys(places) if place.is_dir() and _skill_file(place)]


def find_skill(wanted: "str | Path | Skill", workspace: Path) -> Skill:
    """A skill by its name, in the workspace or the home folder, or by its path."""
    if isinstance(wanted, Skill):
        return wanted
    folders = skill_folders(workspace, Path.home())
    if folder := next((folder for folder in folders if folder.name == wanted), None):
        return Skill.load(folder)
    for folder in folders:
        with suppress(SetupError):
            if (skill := Skill.load(folder)).name == wanted:
                return skill
    if Path(wanted).expanduser().exists():
        return Skill.load(wanted)
    known = ", ".join(folder.name for folder in folders) or "none"
    raise SetupError(f"There is no skill {str(wanted)!r}. Skills are folders in .agents/skills, which has: {known}.")


def skill_tool(skills: Mapping[str, Skill]) -> ToolDef:
    def load_skill(name: str, file: str = "", start: int = 0) -> str:
        """Read a skill's instructions, or a file that they mention."""
        if name not in skills:
            raise ToolError(f"There is no skill {name!r}. The skills are: {', '.join(skills)}.")
        folder = skills[name].folder
        if file and folder is None:
            raise ToolError("This skill has no files.")
        return (
            read_inside(folder, file, max(start, 0)) if file and folder else skills[name].instructions[max(start, 0) :]
        )

    return function_tool(load_skill)
