"""One type hint as JSON: its schema, its parser, and the way back."""

from __future__ import annotations

import dataclasses
import dis
import json
import logging
import sys
from collections.abc import Callable, Iterator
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


def models_in(value: Any) -> Iterator[Any]:
    """The pydantic models in a parsed value."""
    cls, members = type(value), list[Any]()
    if cls in _AS_IS:
        return
    if hasattr(cls, "__pydantic_validator__"):
        yield value
    elif isinstance(value, dict):
        members = list(value.values())
    elif isinstance(value, list | tuple | set | frozenset):
        members = list(value)
    elif attrs.has(cls) or dataclasses.is_dataclass(cls):
        fields: Any = attrs.fields(cls) if attrs.has(cls) else dataclasses.fields(value)
        members = [getattr(value, field.name) for field in fields if field.init]
    for member in members:
        yield from models_in(member)


def dump(value: Any) -> Json:
    """The JSON that shows a parsed value. Unlike `plain`, it writes a class as its constructor takes it."""
    cls = type(value)
    if cls in _AS_IS:
        return value
    if isinstance(value, dict):
        items, text_keys = {}, True
        for key, item in value.items():
            items[key] = item if type(item) in _AS_IS else dump(item)
            text_keys = text_keys and type(key) is str
        return items if text_keys else plain(items, MAX_DEPTH)
    if isinstance(value, list | tuple):
        return [dump(item) for item in value]
    if isinstance(value, set | frozenset):
        return _in_order([dump(item) for item in value])
    if cls is not float and is_pydantic_type(cls):
        return _dump_by_pydantic(value)
    if attrs.has(cls):
        return {f.alias: dump(getattr(value, f.name)) for f in attrs.fields(cls) if f.init}
    if dataclasses.is_dataclass(cls):
        return {f.name: dump(getattr(value, f.name)) for f in dataclasses.fields(cls) if f.init}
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
