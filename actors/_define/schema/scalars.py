"""The forms of single values. A value is converted only where that loses nothing."""

from __future__ import annotations

import datetime
import decimal
import math
import pathlib
import re
import uuid
from collections.abc import Callable, Iterable
from typing import Any

from ..._core.data.errors import InvalidArguments
from ..._core.data.values import Json, JsonObject, canonical, copied, plain, same
from .form import Form, expected, shown

_INTEGER = re.compile(r"-?(0|[1-9][0-9]{0,3999})")
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]{1,4})?")
_PAST_MICROSECONDS = re.compile(r"[.,][0-9]{6}0*[1-9]")
# From here on a float is too coarse to say which integer was meant.
_EXACT_FLOATS = 2**53

JSON_TYPES: dict[type, str] = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    type(None): "null",
    list: "array",
    dict: "object",
}


def _string(value: Json) -> str:
    if type(value) is str:
        return value
    raise expected("a string", value)


def _integer(value: Json) -> int:
    if type(value) is int:
        return value
    if type(value) is float and value.is_integer() and abs(value) < _EXACT_FLOATS:
        return int(value)
    if type(value) is str and _INTEGER.fullmatch(value):
        return int(value)
    raise expected("an integer", value)


def _number(value: Json) -> float:
    if type(value) is float:
        return value
    if type(value) is int or (type(value) is str and _NUMBER.fullmatch(value)):
        exact = decimal.Decimal(value)
        number = float(exact)
        if math.isfinite(number) and exact in (
            decimal.Decimal(repr(number)),
            decimal.Decimal.from_float(number),
        ):
            return number
        raise expected("a number that a 64-bit float can hold", value)
    raise expected("a number", value)


def _boolean(value: Json) -> bool:
    if type(value) is bool:
        return value
    if value in ("true", "false"):
        return bool(value == "true")
    raise expected("true or false", value)


def _null(value: Json) -> None:
    if value is not None:
        raise expected("null", value)


def _decimal(value: Json) -> decimal.Decimal:
    if type(value) in (str, int, float) and _NUMBER.fullmatch(str(value)):
        number = decimal.Decimal(str(value))
        if _NUMBER.fullmatch(str(number)):
            return number
    raise expected('a decimal number, such as "12.50"', value)


def _from_text(read: Callable[[str], Any], what: str, **keywords: Json) -> Form:
    def parse(value: Json) -> Any:
        try:
            if type(value) is str and value and "\0" not in value:
                return read(value)
        except ValueError:
            pass
        raise expected(what, value)

    return Form({"type": "string", **keywords}, parse)


def _moment(cls: type[datetime.date | datetime.time], example: str, name: str) -> Form:
    def read(text: str) -> datetime.date | datetime.time:
        if _PAST_MICROSECONDS.search(text):
            raise ValueError
        return cls.fromisoformat(text)

    return _from_text(read, f'an ISO 8601 {name}, such as "{example}"', format=name)


SCALARS: dict[object, Form] = {
    Any: Form({}, copied),
    object: Form({}, copied),
    str: Form({"type": "string"}, _string),
    int: Form({"type": "integer"}, _integer),
    float: Form({"type": "number"}, _number),
    bool: Form({"type": "boolean"}, _boolean),
    type(None): Form({"type": "null"}, _null),
    decimal.Decimal: Form({"anyOf": [{"type": "string"}, {"type": "number"}]}, _decimal),
    datetime.datetime: _moment(datetime.datetime, "2026-01-31T09:30:00.250Z", "date-time"),
    datetime.date: _moment(datetime.date, "2026-01-31", "date"),
    datetime.time: _moment(datetime.time, "09:30:00", "time"),
    uuid.UUID: _from_text(uuid.UUID, "a UUID", format="uuid"),
    **{
        cls: _from_text(cls, "a path")
        for cls in (pathlib.Path, pathlib.PurePath, pathlib.PurePosixPath, pathlib.PureWindowsPath)
    },
}


def choice(options: Iterable[object]) -> Form:
    """One of an enum's members or of a literal's values."""
    try:
        pairs = [(plain(option), option) for option in options]
    except InvalidArguments as error:
        raise TypeError(str(error)) from None
    if not pairs:
        raise TypeError("an enum with no members allows no value")
    texts = {form: option for form, option in pairs if type(form) is str}
    # "2" for 2 loses nothing, and is the only way to write it as the key of an object.
    texts = {canonical(form): option for form, option in pairs if isinstance(form, int | float)} | texts
    wanted = "one of " + ", ".join(shown(form) for form, _ in pairs)

    def parse(value: Json) -> object:
        if type(value) is str and value in texts:
            return texts[value]
        for form, option in pairs:
            if same(form, value):
                return option
        raise expected(wanted, value)

    kinds = {JSON_TYPES[type(form)] for form, _ in pairs}
    schema: JsonObject = {"type": kinds.pop()} if len(kinds) == 1 else {}
    return Form(schema | {"enum": [form for form, _ in pairs]}, parse)
