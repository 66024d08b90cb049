"""Rewriting a server's JSON Schema in the form of draft 2020-12.

That draft is the protocol's default, and the only one that some providers take. But servers generate their
schemas from OpenAPI files and from libraries that write drafts 3 to 7, often with no `$schema` to say so, and
often several drafts in one schema. So each old keyword is recognised by its form, and replaced by the one that
means the same. A valid schema in the new form stays as it is.
"""

from __future__ import annotations

import re
from typing import Any

from .._core.data.errors import InvalidArguments
from .._core.data.validation import check_schema
from .._core.data.values import JsonObject

_DRAFT = "https://json-schema.org/draft/2020-12/schema"
#: The keywords whose value is a schema, or a list of schemas.
_NESTED = frozenset(
    {"allOf", "anyOf", "oneOf", "not", "if", "then", "else"}
    | {"items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"}
    | {"additionalProperties", "unevaluatedProperties", "propertyNames"}
)
#: The keywords whose value maps names to schemas.
_NAMED = frozenset(
    {"properties", "patternProperties", "$defs", "definitions", "dependencies", "dependentSchemas"}
)
_RENAMED = {"divisibleBy": "multipleOf", "$recursiveRef": "$ref"}


def modernised(schema: JsonObject) -> JsonObject:
    """A copy of `schema` in which only keywords have changed: never a property's name, or a `default`."""
    new = {
        _RENAMED.get(keyword, keyword): _rewritten(keyword, value)
        for keyword, value in schema.items()
        # Serializers write null for a keyword that is not set.
        if value is not None or keyword in ("const", "default")
    }
    _move_required(schema, new)
    _rewrite_bounds(new)
    _rewrite_tuple(new)
    _rewrite_type(new)
    _rewrite_dependencies(new)
    _rewrite_identifiers(new)
    _drop_foreign_pattern(new)
    return new


def _rewritten(keyword: str, value: Any) -> Any:
    if keyword in _NAMED and isinstance(value, dict):
        return {name: _if_schema(each) for name, each in value.items()}
    if keyword in _NAMED and value == []:  # PHP writes an empty map as a list.
        return {}
    if keyword in _NESTED:
        return [_if_schema(each) for each in value] if isinstance(value, list) else _if_schema(value)
    if keyword == "examples" and not isinstance(value, list):
        return [value]
    return value


def _if_schema(value: object) -> object:
    return modernised(value) if isinstance(value, dict) else value


def _move_required(old: JsonObject, new: JsonObject) -> None:
    """In draft 3 a property says `required: true` itself. Later, its object lists it."""
    if isinstance(new.get("required"), bool):
        del new["required"]
    listed, properties = new.get("required", []), old.get("properties")
    if isinstance(properties, dict) and isinstance(listed, list):
        flagged = (name for name, each in properties.items() if isinstance(each, dict) and _is_required(each))
        listed = [*listed, *flagged]
    if listed and isinstance(listed, list) and all(isinstance(name, str) for name in listed):
        new["required"] = list(dict.fromkeys(listed))


def _is_required(schema: JsonObject) -> bool:
    return schema.get("required") is True


def _rewrite_bounds(schema: JsonObject) -> None:
    """Up to draft 4, `exclusiveMinimum` is a flag on `minimum`. Later, it is the bound itself."""
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and bound in schema:
            schema[exclusive] = schema.pop(bound)


def _rewrite_tuple(schema: JsonObject) -> None:
    """Before 2020-12, a tuple is a list in `items`, and `additionalItems` describes what follows it."""
    if isinstance(schema.get("items"), list):
        if first := schema.pop("items"):
            schema["prefixItems"] = first
        if "additionalItems" in schema:
            schema["items"] = schema.pop("additionalItems")
    if isinstance(reference := schema.get("$ref"), str):
        reference = re.sub(r"/items(?=/\d+(/|$))", "/prefixItems", reference)
        schema["$ref"] = re.sub(r"(?<!/properties)/additionalItems(?=/|$)", "/items", reference)


def _rewrite_type(schema: JsonObject) -> None:
    """Draft 3 has the type `any`, and OpenAPI 3.0 has `nullable` in place of the type `null`."""
    given = schema.get("type")
    types = given if isinstance(given, list) else [given]
    if "any" in types:
        del schema["type"]
    elif given is not None and schema.get("nullable") is True:
        del schema["nullable"]
        schema["type"] = types if "null" in types else [*types, "null"]


def _rewrite_dependencies(schema: JsonObject) -> None:
    """Up to draft 7, `dependencies` holds both names and schemas. Later, each has its own keyword."""
    if isinstance(schema.get("dependencies"), dict):
        needs = schema.pop("dependencies").items()
        schemas = {key: need for key, need in needs if isinstance(need, dict | bool)}
        names = {key: [need] if isinstance(need, str) else need for key, need in needs if key not in schemas}
        for keyword, found in (("dependentRequired", names), ("dependentSchemas", schemas)):
            if found:
                schema.setdefault(keyword, found)


def _rewrite_identifiers(schema: JsonObject) -> None:
    """Up to draft 7, an `id` or `$id` may have a fragment. Later, that is an `$anchor`."""
    if schema.get("$schema") != _DRAFT:
        schema.pop("$schema", None)
    schema.pop("$recursiveAnchor", None)
    for keyword in ("id", "$id"):
        if isinstance(name := schema.get(keyword), str) and re.search("^#|#.", name):
            del schema[keyword]
            if anchor := re.search(r"#([A-Za-z_][\w.-]*)\Z", name, re.ASCII):
                schema["$anchor"] = anchor[1]


def _drop_foreign_pattern(schema: JsonObject) -> None:
    """Servers write patterns in their own language's dialect. One that we cannot read is theirs to check."""
    if isinstance(schema.get("pattern"), str):
        try:
            check_schema({"pattern": schema["pattern"]})
        except InvalidArguments:
            del schema["pattern"]
