"""Which output schemas a provider can enforce. The runtime checks every answer in any case."""

from __future__ import annotations

from collections.abc import Iterator

from .._core.data.values import Json, JsonObject

_STRICT_KEYWORDS = frozenset(
    {"type", "properties", "required", "additionalProperties", "items", "anyOf", "enum", "const"}
    | {"$ref", "$defs", "title", "description", "minimum", "maximum", "minItems", "maxItems"}
)


def openai_format(schema: JsonObject | None) -> JsonObject | None:
    """The fields of a `json_schema` format, or None where the API takes no such schema."""
    if schema is None or schema.get("type") != "object" or {"anyOf", "oneOf", "allOf", "not"} & schema.keys():
        return None
    return {"name": "answer", "schema": schema, "strict": all(map(_is_strict, _nodes(schema)))}


def anthropic_format(schema: JsonObject | None) -> JsonObject | None:
    """An `output_config.format`, or None where enforcing the schema would rule out a right answer."""
    from anthropic import transform_schema

    if schema is None or not all(map(_can_be_closed, _nodes(schema))) or _is_recursive(schema, schema, ()):
        return None
    try:
        return {"type": "json_schema", "schema": transform_schema(schema)}
    except (ValueError, TypeError):
        return None


def _nodes(schema: Json) -> Iterator[Json]:
    yield schema
    if not isinstance(schema, dict):
        return
    children = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values()]
    children += [child for key in ("anyOf", "oneOf", "allOf") for child in schema.get(key, ())]
    for child in [*children, schema["items"]] if "items" in schema else children:
        yield from _nodes(child)


def _has_type(node: JsonObject, name: str) -> bool:
    kind = node.get("type")
    return kind == name or (isinstance(kind, list) and name in kind)


def _is_strict(node: Json) -> bool:
    if not isinstance(node, dict) or not node.keys() <= _STRICT_KEYWORDS:
        return False
    if "$ref" in node:
        return len(node) == 1
    if _has_type(node, "object"):
        every = "properties" in node and set(node.get("required", ())) == node["properties"].keys()
        return every and node.get("additionalProperties") is False
    return "items" in node if _has_type(node, "array") else "type" in node or "anyOf" in node


def _can_be_closed(node: Json) -> bool:
    """The SDK's transform forbids every key that is not listed, which would empty a mapping."""
    if not isinstance(node, dict) or {"patternProperties", "prefixItems", "allOf"} & node.keys():
        return False
    if not _has_type(node, "object"):
        return True
    listed = node.get("properties", {}).keys()
    closed = node.get("additionalProperties", not listed) is False
    return closed and listed >= set(node.get("required", ())) and not {"anyOf", "oneOf"} & node.keys()


def _is_recursive(node: Json, root: JsonObject, path: tuple[str, ...]) -> bool:
    """A reference that leads anywhere but into `$defs` counts too: it cannot be followed."""
    body = {key: value for key, value in node.items() if key != "$defs"}
    for reference in {inner["$ref"] for inner in _nodes(body) if "$ref" in inner}:
        target = root.get("$defs", {}).get(reference.removeprefix("#/$defs/"))
        if target is None or reference in path or _is_recursive(target, root, (*path, reference)):
            return True
    return False
