"""Tools as Python signatures, and calls as Python source. The source is parsed, and never evaluated."""

import ast
import json
import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from agentnb.engine.messages import Json, ToolCall
from agentnb.engine.schema import inline
from agentnb.engine.tool import ToolDef

_TYPES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "array": "list", "object": "dict"}
_JSON_NAMES = {"true": True, "false": False, "null": None}


def _identifier(name: str) -> str:
    return re.sub(r"\W", "_", name)


def _fields(tool: ToolDef) -> dict[str, Json]:
    """The parameters, required ones first, as the signature has them."""
    fields = inline(tool.parameters)["properties"]
    order = sorted(fields, key=lambda name: name not in tool.parameters.get("required", ()))
    return {name: fields[name] if isinstance(fields[name], dict) else {} for name in order}


def _type(field: Any) -> str:
    if not isinstance(field, dict):
        return "object"
    if "enum" in field:
        return f"Literal{json.dumps(field['enum'], ensure_ascii=False)}"
    if options := [option for option in field.get("anyOf", ()) if option.get("type") != "null"]:
        return " | ".join(map(_type, options))
    if field.get("properties"):
        return "{" + ", ".join(f"{json.dumps(key)}: {_type(inner)}" for key, inner in field["properties"].items()) + "}"
    return f"list[{_type(field['items'])}]" if field.get("items") else _TYPES.get(str(field.get("type")), "object")


def signature(tool: ToolDef) -> str:
    fields, required = _fields(tool), tool.parameters.get("required", ())
    parameters = [
        f"{_identifier(name)}: {_type(field)}" + (name not in required) * f" = {field.get('default')!r}"
        for name, field in fields.items()
    ]
    notes = "".join(
        f"\n    {_identifier(name)}: {field['description']}"
        for name, field in fields.items()
        if field.get("description")
    )
    return f'def {_identifier(tool.name)}({", ".join(parameters)}):\n    """{tool.description}{notes}\n    """'


def source_of(calls: Sequence[ToolCall]) -> str:
    lines = []
    for call in calls:
        arguments = [f"{_identifier(name)}={_literal(value)}" for name, value in call.arguments.items()]
        lines.append(f"{_identifier(call.name)}({', '.join(arguments)})")
    return "\n".join(["```python", *lines, "```"])


def _literal(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)


def parse_quietly(source: str | bytes) -> ast.Module:
    """Reading a model's code must not print warnings about its escapes. Running it will."""
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(source)


def read_calls(source: str, tools: Mapping[str, ToolDef], *, alone: bool = False) -> list[ToolCall]:
    """The calls of these tools in the source. With `alone`, none unless the source does nothing else."""
    try:
        tree = parse_quietly(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []
    calls, values = [], dict(_JSON_NAMES)
    for statement in tree.body:
        match statement:
            case ast.Expr(ast.Call(ast.Name("print"), [ast.Call() as node])) | ast.Expr(ast.Call() as node) if (
                tool := _tool(node, tools)
            ):
                calls.append(_call(node, tool, values))
            case _ if alone:
                return []
            case ast.Assign(_, ast.Call() as node) if tool := _tool(node, tools):
                calls.append(_call(node, tool, values))
            case ast.Assign([ast.Name(name)], node):
                try:
                    values[name] = _value(node, values)
                except ValueError:
                    values.pop(name, None)
    return calls


def _tool(node: ast.Call, tools: Mapping[str, ToolDef]) -> ToolDef | None:
    """Models drop the prefix of a long name, or write it as a module."""
    written = _identifier(ast.unparse(node.func))
    exact = [tool for name, tool in tools.items() if _identifier(name) == written]
    near = [tool for name, tool in tools.items() if "_" in written and _identifier(name).endswith(f"_{written}")]
    return (exact or near)[0] if len(exact or near) == 1 else None


def _call(node: ast.Call, tool: ToolDef, values: Json) -> ToolCall:
    names = {_identifier(name): name for name in _fields(tool)}
    try:
        if len(node.args) > len(names):
            raise ValueError
        given = dict(zip(names, node.args, strict=False)) | {word.arg or "": word.value for word in node.keywords}
        arguments = {names.get(name, name): _value(part, values) for name, part in given.items()}
    except ValueError:
        return ToolCall(
            tool.name,
            problem=f"Not run: give each argument by name, as a plain value. You wrote: {ast.unparse(node)[:300]}",
        )
    required = tool.parameters.get("required", ())
    return ToolCall(
        tool.name, {name: value for name, value in arguments.items() if value is not None or name in required}
    )


def _value(node: ast.expr, values: Json) -> Any:
    match node:
        case ast.Name(name) if name in values:
            return values[name]
        case ast.List(items) | ast.Tuple(items) | ast.Set(items):
            return [_value(item, values) for item in items]
        case ast.Dict(keys, items) if None not in keys:
            return {
                str(_value(key, values)): _value(item, values) for key, item in zip(keys, items, strict=True) if key
            }
    if not isinstance(value := ast.literal_eval(node), str | int | float | None):
        raise ValueError
    return value
