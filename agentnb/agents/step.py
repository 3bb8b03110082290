"""Step: one link of a chain."""

import inspect
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from agentnb.agents.face import ModelName
from agentnb.agents.prompt_builder import PromptBuilder, Template
from agentnb.agents.pup import Pup
from agentnb.engine.errors import InvalidAnswer, SetupError
from agentnb.engine.messages import Json
from agentnb.engine.shape import Shape
from agentnb.tools.function import as_tools

_OUTPUT_OF = {"analyze": "analysis", "answer": "draft"}
_PASSES = re.compile(r"\W*(ok|okay|pass|passed|yes)\b(?!.*\b(but|however|except)\b)", re.IGNORECASE | re.DOTALL)


class Sections(Shape):
    """An answer in Markdown that has these headings."""

    def __init__(self, headings: Sequence[str]) -> None:
        self.kind = self.identity = [headings] if isinstance(headings, str) else list(map(str, headings))
        self.schema = None

    def instructions(self) -> str:
        return "Write Markdown with exactly these headings, each followed by its text:\n" + "\n".join(
            f"## {name}" for name in self.kind
        )

    def parse(self, text: str) -> dict[str, str]:
        names = {name.casefold(): name for name in self.kind}
        _, *parts = re.split(rf"(?im)^#+[ \t*]*({'|'.join(map(re.escape, self.kind))})[ \t*:]*$", text)
        found = {names[title.casefold()]: body.strip() for title, body in zip(parts[::2], parts[1::2], strict=True)}
        if missing := [f"## {name}" for name in self.kind if not found.get(name)]:
            raise InvalidAnswer(f"These sections are missing or empty: {', '.join(missing)}.", reply=text)
        return found


class Step:
    """A prompt for a model, a pup or a function. Later steps see its result under `output`, by default its name.

    `template` is a .j2 file or the template's text; without one, the file is the step's name. A step with `back_to`
    is a check: unless it answers OK, the chain goes back to that step, at most `max_loops` times. An `optional`
    step that answers nothing leaves the result before it.
    """

    def __init__(
        self,
        name: str,
        template: str | Path | None = None,
        *,
        output: str | None = None,
        model: ModelName = None,
        tools: Iterable[Any] = (),
        pup: Pup | None = None,
        function: Callable[..., Any] | None = None,
        schema: Any = None,
        sections: Sequence[str] | None = None,
        k_limit: int = 6,
        optional: bool = False,
        back_to: str | None = None,
        max_loops: int = 2,
    ) -> None:
        if not isinstance(template, str | Path | None):
            raise SetupError(
                f"The template of the step {name!r} must be text or a path. Use pup= or function= for those."
            )
        if function and (template or pup):
            raise SetupError(f"The step {name!r} is a function, so it takes no template and no pup.")
        self.name, self.template, self.output = name, template, output or _OUTPUT_OF.get(name, name)
        self.model, self.tools, self.pup, self.function = model, as_tools(tools), pup, function
        self.shape = Shape(schema) if schema is not None else Sections(sections) if sections else None
        self.k_limit, self.optional, self.back_to, self.max_loops = k_limit, optional, back_to, max_loops

    def __repr__(self) -> str:
        return f"Step({self.name!r})"

    def load(self, builder: PromptBuilder, known: set[str]) -> Template | None:
        """The template, read anew so that edits count, and checked against the names known at this step."""
        if self.function:
            self.arguments(dict.fromkeys(known))
            return None
        source = self.template or ("{{ previous }}" if self.pup else f"{self.name}.j2")
        is_file = isinstance(source, Path) or re.fullmatch(r"[^\n{]+\.(j2|jinja2?)|[^\s{]+\.(txt|md)", source)
        template = builder.find(source) if is_file else Template(str(source), f"The template of the step {self.name!r}")
        template.check(known)
        return template

    def arguments(self, variables: Json) -> Json:
        """A function's parameters are filled by name. A lone parameter of any other name gets the result before it."""
        assert self.function
        parameters = inspect.signature(self.function).parameters.values()
        if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
            return dict(variables)
        needed = [parameter.name for parameter in parameters if parameter.default is parameter.empty]
        unknown = [name for name in needed if name not in variables]
        if unknown and len(needed) > 1:
            raise SetupError(
                f"The step {self.name!r} takes {unknown[0]!r}, which is unknown. Here there are: "
                f"{', '.join(sorted(variables))}."
            )
        named = {parameter.name: variables[parameter.name] for parameter in parameters if parameter.name in variables}
        return named | dict.fromkeys(unknown, variables["previous"])


def objection(verdict: Any) -> str | None:
    """What a check found wrong. OK, True and nothing at all are passes."""
    if verdict is False:
        return "The check failed."
    return None if verdict is True or not verdict or _PASSES.match(str(verdict)) else str(verdict)
