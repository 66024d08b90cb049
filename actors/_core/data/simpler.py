"""What each kind of Python object stands for in JSON, one level at a time.

numpy, pydantic and sqlite3 are never imported here: nobody has one of their objects without having imported them.
"""

from __future__ import annotations

import dataclasses
import datetime
import decimal
import enum
import functools
import ipaddress
import pathlib
import sys
import uuid
from collections.abc import Callable, Mapping, Sequence, Set, ValuesView
from typing import Any

import attrs

from .errors import InvalidArguments

_Address = ipaddress.IPv4Address | ipaddress.IPv6Address | ipaddress.IPv4Network | ipaddress.IPv6Network


def simpler(value: Any, within_model: Callable[[Any], object]) -> object:
    """A scalar of JSON, or a mapping, sequence or set whose members may be anything.

    `within_model` is given each object in a pydantic model that pydantic cannot write.
    """
    cls = type(value)
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    if isinstance(value, datetime.date | datetime.time):
        # A missing time from pandas is a `datetime` that is unequal to itself.
        return value.isoformat() if value == value else None
    if isinstance(value, decimal.Decimal | uuid.UUID | pathlib.PurePath | _Address):
        return str(value)
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if attrs.has(cls):
        return {field.name: getattr(value, field.name) for field in attrs.fields(cls)}
    if dataclasses.is_dataclass(cls):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(cls, "model_dump") or is_pydantic_type(cls):
        return _from_pydantic(value, within_model)
    if _is_from("sqlite3", "Row", value):
        columns = list(zip(value.keys(), value, strict=True))
        # A join may give two columns one name.
        return dict(columns) if len(set(value.keys())) == len(columns) else columns
    if _is_from("numpy", "generic", value) or _is_from("numpy", "ndarray", value):
        return _from_numpy(value)
    raise InvalidArguments(f"a value of type {cls.__name__} has no JSON form")


def is_collection(value: object) -> bool:
    """Whether JSON has `value` as an object or an array of its members."""
    if isinstance(value, Mapping | Sequence | Set | ValuesView):
        return not (
            isinstance(value, str | bytes | bytearray | memoryview | enum.Enum)
            or _is_from("sqlite3", "Row", value)
        )
    return is_array(value)


def is_array(value: object) -> bool:
    """Whether `value` is one of numpy's arrays, with at least one dimension."""
    return _is_from("numpy", "ndarray", value) and getattr(value, "ndim", 0) > 0


def is_pydantic_type(cls: object) -> bool:
    """Whether `cls` is pydantic's to read and write: a model, one of its dataclasses, or a type such as `HttpUrl`."""
    return hasattr(cls, "__get_pydantic_core_schema__") or hasattr(cls, "__pydantic_core_schema__")


def pydantic_writer(value: Any) -> Callable[..., Any]:
    """A model's `model_dump`, or its like for a value of pydantic's other types."""
    cls: type = type(value)
    return getattr(value, "model_dump", None) or functools.partial(_adapter(cls).dump_python, value)


@functools.lru_cache(maxsize=512)
def _adapter(cls: type) -> Any:
    import pydantic

    return pydantic.TypeAdapter(cls)


def _is_from(module: str, name: str, value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _from_pydantic(value: Any, fallback: Callable[[Any], object]) -> object:
    dump = pydantic_writer(value)
    try:
        try:
            return dump(mode="json", by_alias=True)
        except ValueError:
            return dump(mode="json", by_alias=True, fallback=fallback)
    except (TypeError, ValueError) as error:
        # pydantic quotes whatever a serializer raised, and that may hold a secret.
        raise InvalidArguments(f"a {type(value).__name__} has no JSON form") from error


def _from_numpy(value: Any) -> object:
    native, kind = value.tolist(), value.dtype.kind
    # Python's own types would add false digits to a 32-bit float, and make an integer of a time in nanoseconds.
    if native is not None and kind in "fM":
        return float(str(value)) if kind == "f" else str(value)
    if native is not None and kind == "m":
        return float(value / sys.modules["numpy"].timedelta64(1, "s"))
    if kind == "c":
        raise InvalidArguments("a complex number has no JSON form")
    return native
