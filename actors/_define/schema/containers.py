"""The forms of values that hold others: arrays, mappings, and objects with named fields."""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from ..._core.data.coercion import coerced
from ..._core.data.values import Json, JsonObject, copied
from .form import Factory, Form, Mismatch, Parser, Problem, expected, shown, validator_mismatch


def array(item: Form, build: Callable[[list[Any]], Any]) -> Form:
    """Any number of items, as a list or a tuple."""
    parsers = itertools.repeat(item.parse)
    return Form({"type": "array", "items": item.schema}, lambda value: build(_items(parsers, value)))


def unique_array(item: Form, build: Callable[[list[Any]], Any]) -> Form:
    """Any number of different items, as a set."""

    def distinct(items: list[Any]) -> Any:
        try:
            result = build(items)
        except TypeError:
            raise Mismatch("the items of this set cannot be arrays or objects") from None
        if len(result) != len(items):
            raise Mismatch("the items must all be different")
        return result

    return array(item, distinct).noting(uniqueItems=True)


def fixed_array(items: Sequence[Form]) -> Form:
    """One item of each form, as a tuple."""
    parsers = [item.parse for item in items]

    def parse(value: Json) -> tuple[Any, ...]:
        if type(value) is list and len(value) != len(items):
            raise Mismatch(f"expected {len(items)} items, got {len(value)}")
        return tuple(_items(parsers, value))

    schemas = [item.schema for item in items]
    schema: JsonObject = {"type": "array", "minItems": len(items), "maxItems": len(items)}
    if schemas and all(other == schemas[0] for other in schemas):
        schema["items"] = schemas[0]
    elif schemas:  # `items` adds nothing, but some providers refuse an array without it
        schema |= {"prefixItems": schemas, "items": {"anyOf": schemas}}
    return Form(schema, parse)


def _items(parsers: Iterable[Parser], value: Json) -> list[Any]:
    if type(value) is not list:
        raise expected("an array", value)
    items: list[Any] = []
    try:
        for parse, item in zip(parsers, value, strict=False):
            items.append(parse(item))
    except Mismatch as mismatch:
        raise Mismatch(mismatch.under(len(items))) from None
    return items


def mapping(keys: Form, values: Form) -> Form:
    """An object with any keys of one form, as a dict."""

    def parse(value: Json) -> dict[Any, Any]:
        if type(value) is not dict:
            raise expected("an object", value)
        result = {}
        for name, item in value.items():
            try:
                if (key := keys.parse(coerced(keys.schema, name))) in result:
                    raise Mismatch("another key means the same")
                result[key] = values.parse(item)
            except Mismatch as mismatch:
                raise Mismatch(mismatch.under(name)) from None
        return result

    schema = {"type": "object", "additionalProperties": values.schema or True}
    names = _key_schema(keys.schema)
    return Form(schema | {"propertyNames": names} if names else schema, parse)


def _key_schema(schema: JsonObject) -> JsonObject:
    kind = schema.get("type")
    if kind == "integer":
        return {"enum": list(map(str, schema["enum"]))} if "enum" in schema else {"pattern": "^-?[0-9]+$"}
    if kind == "string" or not schema:
        return {keyword: value for keyword, value in schema.items() if keyword != "type"}
    raise TypeError("the keys of a dict must be written as strings or integers")


def fields(
    forms: Mapping[str, Form],
    required: Sequence[str],
    build: Callable[..., Any],
    factories: Mapping[str, Factory],
) -> Form:
    """An object with these keys and no others, passed to `build` by keyword.

    A field's `default`, in its schema, is parsed as if it had been sent: no two calls share one.
    """
    defaults = {name: form.schema["default"] for name, form in forms.items() if "default" in form.schema}

    def parse(value: Json) -> Any:
        if type(value) is not dict:
            raise expected("an object", value)
        keywords = _members(forms, required, copied(defaults) | value if defaults else value)
        try:
            for name, make in factories.items():
                if name not in keywords:
                    keywords[name] = make(keywords)
            return keywords if build is dict else build(**keywords)
        except Exception as error:
            raise validator_mismatch(error) from error

    properties = {name: form.schema for name, form in forms.items()}
    schema = {"type": "object", "properties": properties, "required": list(required)}
    return Form(schema | {"additionalProperties": False}, parse)


def _members(forms: Mapping[str, Form], required: Sequence[str], value: JsonObject) -> dict[str, Any]:
    members, problems = {}, list[Problem]()
    for name, form in forms.items():
        try:
            if name in value:
                members[name] = form.parse(value[name])
            elif name in required:
                raise Mismatch("required, but missing")
        except Mismatch as mismatch:
            problems += mismatch.under(name)
    if unknown := value.keys() - forms.keys():
        named = ", ".join(map(shown, heapq.nsmallest(5, unknown)))
        problems.append(((), f"unknown key {named} (allowed: {', '.join(forms) or 'none'})"))
    if problems:
        raise Mismatch(problems)
    return members
