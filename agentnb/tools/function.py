"""Makes a tool of a typed function: the schema from its hints, the descriptions from its docstring."""

import inspect
import re
import typing
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Annotated, Any, ClassVar, NotRequired

from agentnb.engine.errors import SetupError
from agentnb.engine.messages import Json
from agentnb.engine.schema import coerce, inline
from agentnb.engine.shape import pydantic_problems
from agentnb.engine.tool import ToolDef

_SECTION = re.compile(
    r"^\s*(?:(:param )|(Parameters\n\s*---)|(?:Args|Arguments|Parameters|Returns|Raises):)", re.MULTILINE
)
_Signature = tuple[str, Json, Callable[[Json], Json]]
_signatures: dict[Any, _Signature] = {}


class BaseTool:
    """Subclass this with a name, a description and a typed `execute` method, sync or async."""

    name: ClassVar[str] = ""
    description: ClassVar[str] = ""
    requires_confirmation: ClassVar[bool] = False
    execute: Callable[..., Any]

    def as_tool(self) -> ToolDef:
        if not hasattr(self, "execute"):
            raise SetupError(f"{type(self).__name__} needs an `execute` method.")
        name = self.name or type(self).__name__
        return function_tool(self.execute, name, self.description, requires_confirmation=self.requires_confirmation)


def as_tool(thing: Any) -> ToolDef:
    """A tool from a function, a ToolDef, a BaseTool or a pup."""
    if isinstance(thing, type) and issubclass(thing, BaseTool):
        thing = thing()
    if hasattr(thing, "as_tool"):
        thing = thing.as_tool()
    if isinstance(thing, ToolDef):
        return thing
    if not callable(thing):
        raise SetupError(f"A tool is a function, a ToolDef, a BaseTool or a pup, not {type(thing).__name__}.")
    return function_tool(thing)


def as_tools(things: Any) -> list[ToolDef]:
    items = things.values() if isinstance(things, dict) else things or ()
    items = items if isinstance(items, Iterable) else [items]
    tools = [as_tool(thing) for thing in items]
    if twice := {tool.name for tool in tools if sum(other.name == tool.name for other in tools) > 1}:
        raise SetupError(f"Two tools are named {min(twice)}. Give each its own name.")
    return tools


def function_tool(
    function: Callable[..., Any], name: str | None = None, description: str | None = None, **options: Any
) -> ToolDef:
    summary, parameters, convert = _signature(function)
    name = name or getattr(getattr(function, "func", function), "__name__", type(function).__name__)
    return ToolDef(str(name), description or summary, parameters, function, convert=convert, **options)


def _signature(function: Any) -> _Signature:
    """A server defines its tools anew for each request, so the work is kept by the function's code."""
    key = None
    with suppress(AttributeError, TypeError, NameError):
        inner = inspect.unwrap(function)
        defaults = repr(inner.__defaults__), repr(inner.__kwdefaults__)
        hints = inner.__annotations__
        hints = typing.get_type_hints(inner, include_extras=True) if str in map(type, hints.values()) else hints
        key = inner.__code__, inspect.ismethod(function), function.__doc__, defaults, *hints.items()
        return _signatures.get(key) or _remember(key, _build(function))
    return _build(function)


def _remember(key: Any, signature: _Signature) -> _Signature:
    if len(_signatures) > 1000:
        _signatures.clear()
    return _signatures.setdefault(key, signature)


def _build(function: Any) -> _Signature:
    import pydantic
    from pydantic.fields import FieldInfo
    from typing_extensions import TypedDict

    target = function.func if isinstance(function, partial) else function
    name = getattr(target, "__name__", type(target).__name__)
    summary, described = _read_docstring(inspect.getdoc(target) or "")
    fields: Json = {}
    takes_any, already_given = False, getattr(function, "keywords", ())
    try:
        hints = typing.get_type_hints(
            target if inspect.isroutine(target) else type(target).__call__, include_extras=True
        )
        for key, parameter in inspect.signature(function).parameters.items():
            takes_any = takes_any or parameter.kind is parameter.VAR_KEYWORD
            if parameter.kind is parameter.POSITIONAL_ONLY:
                raise TypeError(f"{key} cannot be passed by name")
            if parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL) or key in already_given:
                continue
            hint, default = hints.get(key, Any), parameter.default
            if key in described:
                hint = Annotated[hint, pydantic.Field(description=described[key])]
            if isinstance(default, FieldInfo):
                fields[key] = Annotated[hint, default]
            elif default is parameter.empty:
                fields[key] = hint
            else:
                shown: Json = {"default": default} if isinstance(default, str | int | float) else {}
                fields[key] = NotRequired[Annotated[hint, pydantic.Field(json_schema_extra=shown)]]
        arguments = typing.cast(Any, TypedDict)("arguments", fields)
        arguments.__pydantic_config__ = {"extra": "allow" if takes_any else "forbid", "coerce_numbers_to_str": True}
        adapter = pydantic.TypeAdapter(arguments)
        schema = inline(adapter.json_schema())
    except (pydantic.PydanticUserError, NameError, TypeError, ValueError) as error:
        cause = str(error).split(". ")[0]
        raise SetupError(f"{name} cannot be a tool ({cause}). Its parameters need types that JSON can carry.") from None
    schema.pop("additionalProperties", None)
    return summary or name.replace("_", " "), schema, _Converter(function, adapter, schema)


class _Converter:
    """Validates arguments. It crosses to another process as its function, and is built again there."""

    def __init__(self, function: Any, adapter: Any, schema: Json) -> None:
        self._function, self._adapter, self._schema = function, adapter, schema

    def __call__(self, arguments: Json) -> Json:
        try:
            values: Json = self._adapter.validate_python(coerce(self._schema, arguments))
        except ValueError as error:
            raise ValueError(pydantic_problems(error)) from None
        return values

    def __reduce__(self) -> tuple[Any, ...]:
        return _converter, (self._function,)


def _converter(function: Any) -> Callable[[Json], Json]:
    return _signature(function)[2]


def _read_docstring(text: str) -> tuple[str, dict[str, str]]:
    """The summary and each parameter's description, from a Google, NumPy or Sphinx docstring."""
    section = _SECTION.search(text)
    if not section:
        return text.strip(), {}
    import griffe

    style: Any = "sphinx" if section[1] else "numpy" if section[2] else "google"
    # griffe finds a section only after a summary and a blank line, which people often leave out.
    summary = text[: section.start()].strip()
    sections = griffe.Docstring(f"Summary.\n\n{text[section.start() :].lstrip()}").parse(style, warnings=False)
    listed = [entry for part in sections if part.kind.value == "parameters" for entry in part.value]
    return summary, {entry.name: " ".join(entry.description.split()) for entry in listed}
