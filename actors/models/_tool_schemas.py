"""A tool's schema in the part of JSON Schema that providers take.

One schema that a provider dislikes makes it refuse the whole request. What cannot be sent as a rule goes as
words instead. Nothing is lost by that but a hint, since the runtime checks each call against the tool's own schema.
"""

from __future__ import annotations

import re

from .._core.data.values import Json, JsonObject, as_text
from .._define.model import ToolSpec

_NOT_AT_THE_ROOT = ("anyOf", "oneOf", "allOf", "not", "enum", "const")
_HOLDS_ONE = ("items", "additionalProperties", "contains", "propertyNames", "not", "if", "then", "else")
_HOLDS_A_LIST = ("anyOf", "oneOf", "allOf", "prefixItems")
_HOLDS_BY_NAME = ("properties", "patternProperties", "$defs", "definitions")
#: Lookaround, references to groups, and Unicode properties, none of which OpenAI compiles.
_UNCOMMON_REGEX = re.compile(r"\(\?<?[=!]|\\[1-9]|\\k<|\(\?P=|\\[pP]\{")
_PROPERTY_NAME = re.compile(r"[a-zA-Z0-9_.-]{1,64}")
_TYPES = ("string", "number", "integer", "boolean", "object", "array")


def portable(tool: ToolSpec) -> ToolSpec:
    """The tool with a plain object at its schema's root, and none of the forms that are known to be refused."""
    schema = {"properties": {}, **tool.parameters, "type": "object"}
    rules = {key: schema.pop(key) for key in _NOT_AT_THE_ROOT if key in schema}
    return ToolSpec(tool.name, _described(tool, rules), _portable(schema))


def worded(tool: ToolSpec) -> ToolSpec:
    """The tool with its whole schema in its description, and only its parameters' names and types as rules."""
    given = tool.parameters.get("properties")
    properties = {
        name: {"type": node["type"]} if isinstance(node, dict) and node.get("type") in _TYPES else {}
        for name, node in (given.items() if isinstance(given, dict) else ())
        if _PROPERTY_NAME.fullmatch(name)
    }
    return ToolSpec(tool.name, _described(tool, tool.parameters), {"properties": properties})


def _described(tool: ToolSpec, rules: JsonObject) -> str:
    note = f"\n\nThe arguments must also fit this JSON Schema: {as_text(rules)}" if rules else ""
    return tool.description + note


def _portable(schema: Json) -> Json:
    if not isinstance(schema, dict):
        return {} if schema is True else schema
    node = _mended(schema)
    for key, value in node.items():
        if key in _HOLDS_ONE and isinstance(value, dict):
            node[key] = _portable(value)
        elif key in _HOLDS_A_LIST and isinstance(value, list):
            node[key] = [_portable(one) for one in value]
        elif key in _HOLDS_BY_NAME and isinstance(value, dict):
            node[key] = {name: _portable(one) for name, one in value.items()}
    return node


def _mended(schema: JsonObject) -> JsonObject:
    """A copy of one schema, whose own keywords are all in a form that is taken."""
    node, kind = dict(schema), schema.get("type")
    if isinstance(node.get("items"), list):  # This is how older drafts describe a tuple.
        node["prefixItems"], node["items"] = node["items"], node.pop("additionalItems", {})
    if "array" in (kind if isinstance(kind, list) else [kind]) and not isinstance(node.get("items"), dict):
        if node.get("items") is False:
            node.setdefault("maxItems", len(node.get("prefixItems", ())))
        node["items"] = {}
    if isinstance(pattern := node.get("pattern"), str) and _UNCOMMON_REGEX.search(pattern):
        del node["pattern"]
        node["description"] = f"{node.get('description', '')} It must match the regex {pattern}".lstrip()
    return node
