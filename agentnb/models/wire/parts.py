"""Pieces of a request that several protocols write alike."""

from collections.abc import Iterable

from agentnb.engine.messages import Image, Json, Message
from agentnb.engine.schema import inline, rewrite

_PLAIN_KEYWORDS = {"type", "description", "properties", "required", "items", "enum", "anyOf", "minimum", "maximum"}
_STRICT_KEYWORDS = {"type", "description", "properties", "required", "items", "enum", "const", "anyOf"}


def strict_schema(schema: Json) -> Json | None:
    """The schema in the closed form that hosted APIs enforce, or None if that would change its meaning."""
    possible = True

    def close(node: Json) -> Json:
        nonlocal possible
        fields = node.get("properties")
        open_ended = node.get("type") == "object" and (not fields or node.get("additionalProperties"))
        optional = fields and any(
            "default" not in fields[name] for name in fields.keys() - set(node.get("required", ()))
        )
        if open_ended or optional or "prefixItems" in node or not node.keys() & {"type", "anyOf", "enum", "const"}:
            possible = False
        return node

    def narrow(node: Json) -> Json:
        node = {key: value for key, value in node.items() if key in _STRICT_KEYWORDS}
        return node | (
            {"required": list(node["properties"]), "additionalProperties": False} if "properties" in node else {}
        )

    rewrite(schema, close)
    return rewrite(schema, narrow) if possible else None


def plain_schema(schema: Json) -> Json:
    def simplify(node: Json) -> Json:
        constant = {"enum": [node["const"]]} if "const" in node else {}
        return {key: value for key, value in node.items() if key in _PLAIN_KEYWORDS} | constant

    plain: Json = rewrite(inline(schema), simplify)
    return plain


def images_after_results(messages: Iterable[Message]) -> Iterable[Message]:
    """Tool results cannot hold images here, so those follow the last result as a user message."""
    waiting: tuple[Image, ...] = ()
    for message in messages:
        if waiting and message.role != "tool":
            yield Message("user", "The images from those results:", waiting)
            waiting = ()
        if message.role == "tool":
            waiting += message.images
        yield message
    if waiting:
        yield Message("user", "The images from those results:", waiting)
