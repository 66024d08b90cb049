"""One type hint as JSON: its schema, its parser, and the way back."""

from __future__ import annotations

import dataclasses
import dis
import functools
import json
import logging
import sys
from collections.abc import Callable
from typing import Any, TypeAlias

import attrs

from ..._core.data.errors import InvalidArguments, ToolError
from ..._core.data.excerpts import located, shortened
from ..._core.data.simpler import is_pydantic_type, pydantic_writer
from ..._core.data.values import Json, JsonObject, canonical, plain

logger = logging.getLogger("actors")

#: Below Python's recursion limit at the several frames that parsing takes for each level.
MAX_DEPTH = 128
_MAX_PROBLEMS = 5
_AS_IS = frozenset({str, int, bool, type(None)})

Parser: TypeAlias = Callable[[Json], Any]
#: Makes the default of a field, given the fields that are known already.
Factory: TypeAlias = Callable[[dict[str, Any]], Any]
Problem: TypeAlias = tuple[tuple[str | int, ...], str]


@attrs.frozen
class Form:
    """A schema and its parser, made together so that they cannot disagree. `parse` raises `Mismatch`."""

    schema: JsonObject
    parse: Parser

    def noting(self, **keywords: Json) -> Form:
        """The same parser, with more said in the schema."""
        return Form(self.schema | keywords, self.parse)


class Mismatch(Exception):
    """The first few things that are wrong with a value, each with the path to it."""

    def __init__(self, problems: str | list[Problem]) -> None:
        self.problems: list[Problem] = (
            [((), problems)] if isinstance(problems, str) else problems[:_MAX_PROBLEMS]
        )

    def __str__(self) -> str:
        return "; ".join(located(path, text) for path, text in self.problems)

    def under(self, step: str | int) -> list[Problem]:
        """The problems as seen from the container that holds the value at `step`."""
        return [((step, *path), text) for path, text in self.problems]


def expected(what: str, value: Json) -> Mismatch:
    """The mismatch of a value that is not `what`."""
    return Mismatch(f"expected {what}, got {shown(value)}")


def validator_mismatch(error: Exception) -> Mismatch:
    """The mismatch of a value for which the user's own validator raised `error`.

    Only an error by which a validator refuses a value on purpose is meant for the model. The text of any other
    may hold a secret, so it goes to the log.
    """
    if hasattr(error, "errors") and hasattr(error, "error_count"):
        # The text of pydantic's own error quotes the input, which need not be the model's.
        return Mismatch(
            [
                (item["loc"], _withheld(item.get("ctx", {}).get("error")) or item["msg"])
                for item in error.errors()
            ]
        )
    if (said := _withheld(error)) is not None:
        return Mismatch(said)
    # attrs' validators pass the field and the value after their message.
    message = error.args[0] if error.args and isinstance(error.args[0], str) else str(error)
    return Mismatch(message or f"refused with {type(error).__name__}")


def _withheld(error: object) -> str | None:
    """What to say in place of an error's text, unless it was raised on purpose."""
    if not isinstance(error, Exception) or _is_deliberate(error):
        return None
    logger.error("a validator raised", exc_info=error)
    return f"its validator raised {type(error).__name__}"


def _is_deliberate(error: Exception) -> bool:
    # attrs' own validators refuse a value of the wrong type with a `TypeError` that names the field.
    if isinstance(error, ToolError) or any(isinstance(one, attrs.Attribute) for one in error.args):
        return True
    last = error.__traceback__
    while last is not None and last.tb_next is not None:
        last = last.tb_next
    if last is None or not isinstance(error, ValueError | AssertionError):
        return False
    # `int(password)` raises `ValueError` too, and quotes its argument. That comes from no `raise` statement,
    # or from one in the standard library.
    module = last.tb_frame.f_globals.get("__name__", "").partition(".")[0]
    is_raise = dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    return is_raise and module not in sys.stdlib_module_names


def shown(value: Json) -> str:
    """A value, short enough for a message."""
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "an array"
    return shortened(json.dumps(value, ensure_ascii=False), 60)


def has_model(value: Any) -> bool:
    """Whether there is a pydantic model in a parsed value."""
    cls: type = type(value)
    if cls in _AS_IS:
        return False
    if hasattr(cls, "__pydantic_validator__"):
        return True
    if isinstance(value, dict | list | tuple | set | frozenset):
        return any(map(has_model, value.values() if isinstance(value, dict) else value))
    return any(has_model(getattr(value, name)) for name in (attributes(cls) or {}).values())


@functools.lru_cache(maxsize=1024)
def attributes(cls: type) -> dict[str, str] | None:
    """For an attrs class or a dataclass, the attribute behind each keyword of its constructor."""
    if attrs.has(cls):
        return {field.alias: field.name for field in attrs.fields(cls) if field.init}
    if dataclasses.is_dataclass(cls):
        return {field.name: field.name for field in dataclasses.fields(cls) if field.init}
    return None


def dump(value: Any) -> Json:
    """The JSON that shows a parsed value. Unlike `plain`, it writes a class as its constructor takes it."""
    cls: type = type(value)
    if cls in _AS_IS:
        return value
    if isinstance(value, dict):
        items = {key: dump(item) for key, item in value.items()}
        return items if set(map(type, items)) <= {str} else plain(items, MAX_DEPTH)
    if isinstance(value, list | tuple):
        return [dump(item) for item in value]
    if isinstance(value, set | frozenset):
        return _in_order([dump(item) for item in value])
    if cls is not float and is_pydantic_type(cls):
        return _dump_by_pydantic(value)
    if (names := attributes(cls)) is not None:
        return {key: dump(getattr(value, name)) for key, name in names.items()}
    return plain(value, MAX_DEPTH)


def _dump_by_pydantic(model: Any) -> Json:
    write = pydantic_writer(model)
    try:
        form = write(mode="json", by_alias=True, round_trip=True)
        native = write(by_alias=True, round_trip=True)
    except (TypeError, ValueError) as error:
        logger.error("a %s could not be written as JSON", type(model).__name__, exc_info=error)
        raise InvalidArguments(f"a {type(model).__name__} has no JSON form") from error
    return plain(_sets_in_order(form, native), MAX_DEPTH)


def _sets_in_order(form: Json, native: object) -> Json:
    """pydantic writes a set in the order of its hashes, which differs from one process to the next."""
    if isinstance(form, list) and isinstance(native, set | frozenset):
        return _in_order(form)
    if isinstance(form, list) and isinstance(native, list | tuple) and len(form) == len(native):
        return list(map(_sets_in_order, form, native))
    if isinstance(form, dict) and isinstance(native, dict) and len(form) == len(native):
        return dict(zip(form, map(_sets_in_order, form.values(), native.values()), strict=True))
    return form


def _in_order(items: list[Json]) -> list[Json]:
    return sorted(items, key=lambda item: (0, item) if type(item) in (int, float) else (1, canonical(item)))
