"""The forms of single values. Each takes only the JSON type that its schema names, and loses no digit."""

from __future__ import annotations

import contextlib
import datetime
import decimal
import pathlib
import re
import uuid
from collections.abc import Callable, Iterable
from typing import Any

from ..._core.data.coercion import JSON_TYPES, exact_float
from ..._core.data.errors import InvalidArguments
from ..._core.data.values import Json, JsonObject, copied, plain, same
from .form import Form, expected, shown

_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]{1,4})?")
_PAST_MICROSECONDS = re.compile(r"[.,][0-9]{6}0*[1-9]")
# From here on a float is too coarse to say which integer was meant.
_EXACT_FLOATS = 2**53


def _exactly(cls: type, what: str) -> Form:
    def parse(value: Json) -> Json:
        if type(value) is cls:
            return value
        raise expected(what, value)

    return Form({"type": JSON_TYPES[cls]}, parse)


def _integer(value: Json) -> int:
    if type(value) is int or (type(value) is float and value.is_integer() and abs(value) < _EXACT_FLOATS):
        return int(value)
    raise expected("an integer", value)


def _number(value: Json) -> float:
    if type(value) is float:
        return value
    if type(value) is int:
        with contextlib.suppress(ValueError):
            return exact_float(value)
    is_numeric = type(value) in (int, str) and _NUMBER.fullmatch(str(value))
    raise expected("a number that a 64-bit float can hold" if is_numeric else "a number", value)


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
    str: _exactly(str, "a string"),
    int: Form({"type": "integer"}, _integer),
    float: Form({"type": "number"}, _number),
    bool: _exactly(bool, "true or false"),
    type(None): _exactly(type(None), "null"),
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
