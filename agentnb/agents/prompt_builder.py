"""Renders prompt templates: Jinja2, sandboxed, with unknown names fatal."""

import difflib
import re
import traceback
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import jinja2
from jinja2 import meta, nodes
from jinja2.sandbox import SandboxedEnvironment

from agentnb.engine.errors import SetupError
from agentnb.engine.messages import Json

BUILT_IN = Path(__file__).with_name("templates")
HISTORY_NAMES = ("context", "history", "history_dicts", "history_k")


@dataclass(frozen=True)
class Said:
    """One message of the history, as a template sees it."""

    role: str
    content: str


@lru_cache(maxsize=64)
def _environment(folder: Path | None) -> SandboxedEnvironment:
    loader = jinja2.FileSystemLoader([folder or BUILT_IN, BUILT_IN], encoding="utf-8-sig")
    return SandboxedEnvironment(loader=loader, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True)


class Template:
    """A parsed template, from a file or from text."""

    def __init__(self, source: str, label: str, folder: Path | None = None) -> None:
        self.label, self.is_built_in, self._folder = label, folder == BUILT_IN, folder
        environment = _environment(folder)
        with self._mistakes():
            self._tree = environment.parse(source, filename=label)
            code = environment.compile(self._tree, filename=label)
            self._compiled = jinja2.Template.from_code(environment, code, environment.make_globals(None))
            self.names = meta.find_undeclared_variables(self._tree)

    @staticmethod
    def from_file(path: Path) -> "Template":
        try:
            return _parsed(path.read_text("utf-8-sig"), str(path), path.parent)
        except (OSError, UnicodeError) as error:
            raise SetupError(f"{path} cannot be read as UTF-8 text ({error}).") from None

    def check(self, known: Collection[str], within: tuple[str, ...] = ()) -> None:
        """Report an unknown name, with its line, here or in an included file. A name tested for is allowed."""
        tests = [
            node.node
            for node in self._tree.find_all((nodes.Test, nodes.Filter))
            if node.name in ("defined", "undefined", "default", "d")
        ]
        unknown = self.names - set(known) - {node.name for node in tests if isinstance(node, nodes.Name)}
        for node in self._tree.find_all(nodes.Name):
            if node.name in unknown:
                raise SetupError(
                    f"{self.label}, line {node.lineno}: {node.name!r} is unknown. Here there are: "
                    f"{', '.join(sorted(known))}."
                )
        for used in self._tree.find_all(nodes.Filter):
            if used.name not in _environment(self._folder).filters:
                raise SetupError(f"{self.label}, line {used.lineno}: there is no filter named {used.name!r}.")
        local = {node.name for node in self._tree.find_all(nodes.Name) if node.ctx != "load"}
        for name in filter(None, meta.find_referenced_templates(self._tree)):
            if name not in within:
                own = (self._folder or BUILT_IN) / name
                Template.from_file(own if own.exists() or not (BUILT_IN / name).exists() else BUILT_IN / name).check(
                    {*known, *local}, (*within, name)
                )

    def render(self, variables: Json) -> str:
        with self._mistakes():
            return self._compiled.render(variables).strip()

    @contextmanager
    def _mistakes(self) -> Iterator[None]:
        try:
            yield
        except jinja2.TemplateSyntaxError as error:
            raise SetupError(f"{error.filename or self.label}, line {error.lineno}: {error.message}") from None
        except Exception as error:
            lines = [
                frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == self.label
            ]
            raise SetupError(
                f"{self.label}{f', line {lines[-1]}' if lines else ''}: {type(error).__name__}: {error}"
            ) from None


_parsed = lru_cache(maxsize=256)(Template)


def history_variables(history: Sequence[Any], k_limit: int | None, context: Any = None) -> Json:
    """The last `k_limit` messages, under each of the names that templates use."""
    said = [
        Said(item["role"], item["content"]) if isinstance(item, dict) else Said(item.role, item.content)
        for item in history
    ]

    def last(count: int | None) -> list[Said]:
        return said if count is None else said[-count:] if count > 0 else []

    said = last(k_limit)
    context = context or SimpleNamespace(conversation_history=said)
    return {"context": context, "history": said, "history_dicts": [vars(item) for item in said], "history_k": last}


class PromptBuilder:
    """Finds a template in `search_paths`, then in the agent's folder, then among the built-in ones, then here."""

    def __init__(self, search_paths: Iterable[str | Path] = ()) -> None:
        self.search_paths = [Path(path).expanduser().absolute() for path in search_paths]

    def find(self, template: str | Path, agent_name: str | None = None) -> Template:
        name, roots = Path(template).name, [*self.search_paths, *([Path("agents", agent_name)] if agent_name else [])]
        places = [place for root in roots for place in (root / template, root / "templates" / template, root / name)]
        built_in = [BUILT_IN / name] if name == str(template) and not agent_name else []
        here = [Path(template), Path("templates", template)]
        if file := next((place for place in [*places, *built_in, *here] if place.is_file()), None):
            if file in built_in:
                self._refuse_near_miss(name)
            return Template.from_file(file)
        roots.append(Path())
        raise SetupError(f"There is no template {template} in {', '.join(str(root.absolute()) for root in roots)}.")

    def _refuse_near_miss(self, name: str) -> None:
        """A file that was meant to replace a built-in template must not be passed over in silence."""
        folders = [folder for root in self.search_paths for folder in (root, root / "templates")]
        for file in (file for folder in folders for file in folder.glob("*.[jJ]*")):
            is_near = difflib.get_close_matches(file.name.partition(".")[0].lower(), [Path(name).stem], 1, 0.85)
            if is_near and re.search(r"(?i)\.(j2|jinja2?)(\.txt)?$", file.name):
                raise SetupError(f"{file} is not read. To replace that step's template, name it {name}.")

    async def render_from_file(
        self,
        template: str | Path,
        context: Any = None,
        extra_vars: Json | None = None,
        k_limit: int | None = None,
        agent_name: str | None = None,
    ) -> str:
        return self.render_from_file_sync(template, context, extra_vars, k_limit, agent_name)

    def render_from_file_sync(
        self,
        template: str | Path,
        context: Any = None,
        extra_vars: Json | None = None,
        k_limit: int | None = None,
        agent_name: str | None = None,
    ) -> str:
        """`context` is a list of messages, or an object whose `conversation_history` is one."""
        history = context if isinstance(context, list | tuple) else getattr(context, "conversation_history", ())
        variables = history_variables(history, k_limit, context) | (extra_vars or {})
        found = self.find(template, agent_name)
        found.check(variables)
        return found.render(variables)
