"""Reading what a model meant, where it wrote a value in the wrong JSON type and nothing is lost by that.

Models make two such slips. They put JSON inside a string, as in `"5"`, `"true"` or `"[1, 2]"`. And they write null
for a key that they mean to leave out. Every kind of tool has a JSON Schema, so the schema alone decides what is
mended here, and the parsers and validators that come afterwards are strict.

Nothing is refused here. A value that fits stays as it is, and so does one that could be read in two ways. Only
types, choices and keys are looked at, so a value that "fits" may still break a bound or a pattern.
"""

from __future__ import annotations

import decimal
import json
import urllib.parse
from typing import NoReturn, TypeAlias

from ..._unique_keys import unique_keys
from .values import Json, JsonObject, same

JSON_TYPES: dict[type, str] = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    type(None): "null",
    list: "array",
    dict: "object",
}
# Most values are scalars that meet just such a schema, and a list may hold very many.
_PLAINEST = {cls: {"type": JSON_TYPES[cls]} for cls in (str, int, float, bool)}

#: A value, which is the very object that was given if nothing in it was mended, and whether it fits.
_Reading: TypeAlias = tuple[Json, bool]


def coerced(schema: JsonObject, value: Json) -> Json:
    """`value` with its slips mended. It is not changed in place, but the two may share parts."""
    return _Reader(schema).read(schema, value)[0]


def unquoted(value: Json) -> Json:
    """The value whose JSON a string holds. Anything else, and a string that cannot be read exactly, as it is."""
    if type(value) is not str:
        return value
    try:
        inner = _EXACT.decode(value)
    except (ValueError, ArithmeticError, RecursionError):
        return value
    is_bare_scalar = type(inner) is not str and value == value.strip()
    return inner if is_bare_scalar or isinstance(inner, dict | list) else value


def exact_float(number: str | int) -> float:
    """Raises `ValueError` unless a float holds every digit of `number`."""
    exact = decimal.Decimal(number)
    near = float(exact)
    if exact not in (decimal.Decimal(repr(near)), decimal.Decimal.from_float(near)):
        raise ValueError("a float cannot hold it")
    return near


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")


_EXACT = json.JSONDecoder(object_pairs_hook=unique_keys, parse_float=exact_float, parse_constant=_refuse)


class _Reader:
    def __init__(self, root: JsonObject) -> None:
        self._root = root
        # A recursive union whose members look alike would take time that doubles with every level of the value.
        # So each reference is applied to each object once, and a string gives the same objects each time.
        self._followed: dict[tuple[str, int], tuple[Json, _Reading]] = {}
        self._unquoted: dict[str, Json] = {}

    def read(self, schema: Json, value: Json) -> _Reading:
        if schema is True or (_PLAINEST.get(type(value)) == schema):
            return value, True
        reading = self._apply(schema, value)
        if reading[1] or type(value) is not str:
            return reading
        if value not in self._unquoted:
            self._unquoted[value] = unquoted(value)
        inner, fits = self._apply(schema, self._unquoted[value])
        # A collection is kept even if it does not fit, so that the error can point at the member that is wrong.
        return (inner, fits) if fits or isinstance(inner, dict | list) else reading

    def _apply(self, schema: Json, value: Json) -> _Reading:
        if not isinstance(schema, dict) or ("$id" in schema and schema is not self._root):
            # Below an `$id`, references mean something else, so that part is left to the validator.
            return value, schema is not False
        if not _allows(schema, value):
            return value, False
        fits = True
        if type(value) is dict:
            value, fits = self._object(schema, value)
        elif type(value) is list:
            value, fits = self._array(schema, value)
        if "$ref" in schema:
            value, fits = _both(fits, self._follow(schema["$ref"], value))
        for part in schema.get("allOf", ()):
            value, fits = _both(fits, self._apply(part, value))
        for keyword in ("anyOf", "oneOf"):
            if keyword in schema:
                value, fits = _both(fits, self._either(schema[keyword], value))
        return value, fits

    def _object(self, schema: JsonObject, value: JsonObject) -> _Reading:
        named, required = schema.get("properties", {}), schema.get("required", ())
        others = True if "patternProperties" in schema else schema.get("additionalProperties", True)
        members, fits, is_same = {}, all(key in value for key in required), True
        for key, given in value.items():
            member, member_fits = self.read(named.get(key, others), given)
            if given is None and not member_fits and key in named and key not in required:
                is_same = False
            else:
                members[key], fits, is_same = member, fits and member_fits, is_same and member is given
        return value if is_same else members, fits

    def _array(self, schema: JsonObject, value: list[Json]) -> _Reading:
        first, rest = schema.get("prefixItems", ()), schema.get("items", True)
        if isinstance(rest, list):  # This is how drafts before 2020-12 describe a tuple.
            first, rest = rest, schema.get("additionalItems", True)
        items, fits, is_same = [], schema.get("minItems", 0) <= len(value), True
        for index, given in enumerate(value):
            item, item_fits = self.read(first[index] if index < len(first) else rest, given)
            items.append(item)
            fits, is_same = fits and item_fits, is_same and item is given
        return value if is_same else items, fits and len(value) <= schema.get("maxItems", len(value))

    def _either(self, alternatives: list[Json], value: Json) -> _Reading:
        fitting, mended = list[Json](), list[Json]()
        for alternative in alternatives:
            read, fits = self._apply(alternative, value)
            if read is not value:
                (fitting if fits else mended).append(read)
            elif fits:
                return value, True
        readings = fitting or mended
        if readings and all(same(readings[0], other) for other in readings[1:]):
            return readings[0], bool(fitting)
        return value, False

    def _follow(self, reference: str, value: Json) -> _Reading:
        key = reference, id(value)
        if key not in self._followed:
            # The value is kept, so that no other takes its id. The first entry ends a loop of references.
            self._followed[key] = value, (value, True)
            self._followed[key] = value, self._apply(_target(self._root, reference), value)
        return self._followed[key][1]


def _both(fits: bool, reading: _Reading) -> _Reading:
    return reading[0], fits and reading[1]


def _allows(schema: JsonObject, value: Json) -> bool:
    """Whether the schema's own `type`, `enum` and `const` allow the value."""
    kind, wanted = JSON_TYPES.get(type(value)), schema.get("type")
    if wanted is not None and wanted != kind:
        kinds = {kind, "number"} if kind == "integer" else {kind}
        if kind == "number" and value.is_integer():
            kinds.add("integer")
        if kinds.isdisjoint([wanted] if isinstance(wanted, str) else wanted):
            return False
    if "const" in schema and not same(schema["const"], value):
        return False
    return "enum" not in schema or any(same(option, value) for option in schema["enum"])


def _target(root: JsonObject, reference: str) -> Json:
    """What a JSON Pointer refers to. For any other reference, such as an anchor, the schema that allows all."""
    start, *steps = urllib.parse.unquote(reference).split("/")
    found: Json = root
    try:
        for step in steps:
            found = found[
                int(step) if isinstance(found, list) else step.replace("~1", "/").replace("~0", "~")
            ]
    except (LookupError, ValueError, TypeError):
        return True
    return found if start == "#" else True
