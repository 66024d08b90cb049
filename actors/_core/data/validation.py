"""Checking values against a JSON Schema, without ever fetching anything."""

from __future__ import annotations

import functools
import json
import re
from typing import Any, NoReturn

from .errors import InvalidArguments
from .excerpts import located, shortened
from .values import Json, JsonObject, decode, encode

_SURROGATE = re.compile("[\ud800-\udfff]")
# The validator takes only valid Unicode, so surrogates move into a private-use plane: still one
# character each, and still distinct.
_SHIFT = 0x10F000 - 0xD800


def check_schema(schema: JsonObject) -> None:
    """Raise `InvalidArguments` unless `schema` is a valid JSON Schema that refers only to itself."""
    _validator(schema)


def validation_error(schema: JsonObject, value: Json) -> str | None:
    """Where and how `value` fails to fit `schema`, in a few hundred characters; None if it fits."""
    validator = _validator(schema)
    try:
        try:
            return _first_validation_error(validator, value)
        except UnicodeEncodeError:
            return _first_validation_error(validator, _without_surrogates(value))
    except (ValueError, TypeError, RecursionError) as error:
        return f"the value cannot be checked: {shortened(str(error), 200)}"


def _first_validation_error(validator: Any, value: Json) -> str | None:
    import jsonschema_rs

    try:
        validator.validate(value)
    except jsonschema_rs.ValidationError as error:
        cause = _cause(error)
        return located(cause.instance_path, cause.message)
    return None


def _cause(error: Any) -> Any:
    """If just one member of a union is of the value's type, its complaint says more than the union's."""
    members = getattr(error.kind, "context", ())
    # A member with no complaint means that several fit, where only one may.
    firsts = [errors[0] for errors in members] if all(members) else []
    close = [
        one for one in firsts if one.instance_path != error.instance_path or not hasattr(one.kind, "types")
    ]
    return _cause(close[0]) if len(close) == 1 else error


def _without_surrogates(value: Json) -> Json:
    text = json.dumps(value, ensure_ascii=False)
    return json.loads(_SURROGATE.sub(lambda match: chr(ord(match[0]) + _SHIFT), text))


def _validator(schema: JsonObject) -> Any:
    if not isinstance(schema, dict):
        raise InvalidArguments(f"a JSON Schema is an object, not {type(schema).__name__}")
    try:
        return _compiled(encode(schema))
    except (ValueError, TypeError, RecursionError) as error:
        problem = located(getattr(error, "instance_path", ()), getattr(error, "message", str(error)))
        raise InvalidArguments(f"not a usable JSON Schema: {problem}") from None


@functools.lru_cache(maxsize=512)
def _compiled(schema: bytes) -> Any:
    import jsonschema_rs

    return jsonschema_rs.validator_for(_without_surrogates(decode(schema)), retriever=_refuse)


def _refuse(uri: str, /) -> NoReturn:
    raise ValueError("a remote $ref is never fetched; put its target in $defs")
