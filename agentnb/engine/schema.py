"""Checks values against JSON Schema, and rewrites schemas into the plain form that servers accept."""

import json
from functools import lru_cache
from typing import Any

from agentnb.engine.errors import SetupError
from agentnb.engine.messages import Json, clip

_HOLDS_ONE = ("items", "additionalProperties", "not")
_HOLDS_MANY = ("anyOf", "oneOf", "allOf", "prefixItems")
_PYTHON_TYPES: Json = {
    "integer": int,
    "number": int | float,
    "boolean": bool,
    "array": list,
    "object": dict,
    "null": type(None),
}


@lru_cache(maxsize=512)
def validator_for(schema_text: str) -> Any:
    import jsonschema_rs

    try:
        return jsonschema_rs.validator_for(json.loads(schema_text), offline=True)
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise SetupError(f"This is not a valid JSON Schema: {str(error).splitlines()[0]}") from None


def check(schema: Json, value: Any) -> None:
    """Raise ValueError, naming each place where the value breaks the schema."""
    validator = validator_for(json.dumps(schema))
    if not validator.is_valid(value):
        problems = [(error.instance_path, error.message) for error in validator.iter_errors(value)]
        raise ValueError(list_problems(problems))


def list_problems(problems: list[tuple[Any, str]]) -> str:
    lines = [f"{'.'.join(map(str, path))}: {text}" if path else text for path, text in problems[:5]]
    return "; ".join(clip(line, 300) for line in lines)


def check_arguments(schema: Json, arguments: Json) -> Json:
    arguments = coerce(schema, arguments)
    check(schema, arguments)
    return arguments


def coerce(schema: Json, arguments: Json) -> Json:
    """Decode values that came as strings where the schema wants another type, and drop nulls for optional ones."""
    fields, result = schema.get("properties", {}), {}
    for name, value in arguments.items():
        types = _types(fields.get(name))
        if value is None and types and "null" not in types and name not in schema.get("required", ()):
            continue
        if isinstance(value, str) and types and "string" not in types:
            value = _decoded(value, types)
        if isinstance(value, float) and types == ["integer"] and value.is_integer():
            value = int(value)
        result[name] = coerce(fields[name], value) if isinstance(value, dict) and types == ["object"] else value
    return result


def _types(schema: Any) -> list[str]:
    if not isinstance(schema, dict):
        return []
    if "anyOf" in schema:
        options = [_types(option) for option in schema["anyOf"]]
        return [kind for kinds in options for kind in kinds] if all(options) else []
    kind = schema.get("type", [])
    return [kind] if isinstance(kind, str) else list(kind)


def _decoded(text: str, types: list[str]) -> Any:
    try:
        value = json.loads({"True": "true", "False": "false", "None": "null"}.get(text, text))
    except (ValueError, RecursionError):
        return text
    return value if any(isinstance(value, _PYTHON_TYPES[kind]) for kind in types) else text


def rewrite(schema: Any, change: Any) -> Any:
    """Apply `change` to every subschema, innermost first. Property names and enum values are left alone."""
    if not isinstance(schema, dict):
        return schema
    node = dict(schema)
    for key in ("properties", "$defs"):
        if key in node:
            node[key] = {name: rewrite(item, change) for name, item in node[key].items()}
    for key in _HOLDS_ONE:
        if key in node:
            node[key] = rewrite(node[key], change)
    for key in _HOLDS_MANY:
        if key in node:
            node[key] = [rewrite(item, change) for item in node[key]]
    return change(node)


def without_wording(schema: Json) -> Json:
    bare: Json = rewrite(
        schema, lambda node: {key: item for key, item in node.items() if key not in ("description", "title")}
    )
    return bare


def inline(schema: Json) -> Json:
    """Replace references by what they name, and drop titles. A recursive reference accepts any object."""

    def expand(node: Any, within: tuple[str, ...]) -> Any:
        def change(part: Json) -> Json:
            part = {key: item for key, item in part.items() if key not in ("title", "$schema")}
            if (reference := part.pop("$ref", None)) is None:
                return part
            if reference in within or not reference.startswith("#/"):
                return {"type": "object", **part}
            target = schema
            for step in reference.split("/")[1:]:
                target = target[step]
            return {**expand(target, (*within, reference)), **part}

        return rewrite(node, change)

    root: Json = expand({key: item for key, item in schema.items() if key not in ("$defs", "definitions")}, ())
    return root
