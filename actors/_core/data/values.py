"""Plain JSON values: making them from Python objects, copying them, and their bytes."""

from __future__ import annotations

import dataclasses
import datetime
import decimal
import enum
import json
import math
import pathlib
import uuid
from collections.abc import Mapping
from typing import Any, TypeAlias

import attrs
import orjson

from .errors import InvalidArguments, LimitExceeded

#: None, a bool, a number, a string, or lists and string-keyed dicts of those.
Json: TypeAlias = Any
JsonObject: TypeAlias = dict[str, Any]

_AS_IS = frozenset({str, bool, type(None)})
_CONTAINERS = (dict, list, tuple)
# Python refuses to print or parse an integer of more than 4,300 digits.
_INTEGER_BITS = 14_000


def plain(value: object, depth: int = 64) -> Json:
    """A fresh copy of `value` made only of JSON's types.

    Raises `InvalidArguments` if it has no such form, and `LimitExceeded` if it nests past `depth`.
    """
    if type(value) in _AS_IS or (type(value) is int and value.bit_length() <= _INTEGER_BITS):
        return value
    if isinstance(value, _CONTAINERS):
        if depth <= 0:
            raise LimitExceeded("the value is nested too deeply (Limits.json_depth)")
        if isinstance(value, dict):
            return _plain_object(value, depth - 1)
        return [plain(item, depth - 1) for item in value]
    if isinstance(value, enum.Enum):
        return plain(value.value, depth)
    if isinstance(value, int):
        if value.bit_length() > _INTEGER_BITS:
            raise InvalidArguments("an integer is too long to be written as JSON")
        return int(value)
    if isinstance(value, float):
        if not math.isfinite(value):
            raise InvalidArguments(f"{value} is not a JSON number")
        return float(value)
    return plain(_simpler(value, depth), depth)


def _plain_object(value: dict[Any, Any], depth: int) -> JsonObject:
    result = {}
    for key, item in value.items():
        result[key if type(key) is str else _key(key)] = item if type(item) in _AS_IS else plain(item, depth)
    if len(result) != len(value):
        raise InvalidArguments("two keys of one object have the same JSON form")
    return result


def _key(key: object) -> str:
    form = plain(key)
    if isinstance(form, list | dict):
        raise InvalidArguments(f"a {type(key).__name__} cannot be the key of a JSON object")
    return form if isinstance(form, str) else json.dumps(form)


def _simpler(value: Any, depth: int) -> object:
    if isinstance(value, str):
        return "".join(value)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, decimal.Decimal | uuid.UUID | pathlib.PurePath):
        return str(value)
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if isinstance(value, set | frozenset):
        items = [plain(item, depth - 1) for item in value]
        try:
            return sorted(items)
        except TypeError:
            return sorted(items, key=canonical)
    if isinstance(value, Mapping):
        return dict(value)
    if attrs.has(type(value)):
        return {field.name: getattr(value, field.name) for field in attrs.fields(type(value))}
    if dataclasses.is_dataclass(type(value)):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(type(value), "model_dump"):
        try:
            return value.model_dump(mode="json", by_alias=True)
        except ValueError as error:
            # pydantic quotes whatever a serializer raised, and that may hold a secret.
            raise InvalidArguments(f"a {type(value).__name__} has no JSON form") from error
    raise InvalidArguments(f"a value of type {type(value).__name__} has no JSON form")


def copied(value: Json) -> Json:
    """A deep copy of a value that is already plain, so that its holder cannot change ours."""
    if type(value) is not dict and type(value) is not list:
        return value
    try:
        return orjson.loads(orjson.dumps(value))
    except TypeError:
        return decode(encode(value))


def encode(value: Json) -> bytes:
    """The JSON bytes of a plain value.

    orjson cannot carry a lone surrogate or an integer past 64 bits. Those go through the standard
    library, and a leading space tells `decode` to do the same.
    """
    try:
        # Copied, because orjson's bytes keep a buffer of 4 KB, however short they are.
        return b"%b" % orjson.dumps(value)
    except TypeError:
        return b" " + json.dumps(value, separators=(",", ":")).encode()


def decode(data: bytes) -> Json:
    """The inverse of `encode`."""
    return json.loads(data) if data.startswith(b" ") else orjson.loads(data)


def canonical(value: Json) -> str:
    """One ASCII spelling for each value. Unlike `==` it tells `1` from `true`."""
    return _CANONICAL.encode(value)


_CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"))


def same(left: Json, right: Json) -> bool:
    """Whether two plain values are the same JSON. `5` is `5.0`, but `1` is not `true`."""
    if left != right:
        return False
    if type(left) is dict and type(right) is dict:
        return all(map(same, left.values(), map(right.__getitem__, left)))
    if type(left) is list and type(right) is list:
        return all(map(same, left, right))
    return (type(left) is bool) == (type(right) is bool)


def as_text(value: Json) -> str:
    """A string as it is, and any other value as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def bounded(value: object, what: str, *, size: int, depth: int) -> Json:
    """`plain(value)`, refused with `LimitExceeded` if its JSON takes more than `size` bytes."""
    try:
        form = plain(value, depth)
    except (InvalidArguments, LimitExceeded) as error:
        raise type(error)(f"{what}: {error}") from error.__cause__
    if (found := len(encode(form))) > size:
        raise LimitExceeded(f"{what}: {found:,} bytes is over the limit of {size:,}")
    return form
