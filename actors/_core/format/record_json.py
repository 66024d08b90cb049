"""The JSON form of records, and of the requests, results and decisions that go with them."""

from __future__ import annotations

import builtins
import enum
import functools
import json
import reprlib
from collections.abc import Callable
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypeVar, overload

import attrs

from ..data import records
from ..data.errors import InvalidArguments, LimitExceeded
from ..data.records import ApprovalRecord, DeferredToolRecord, InputRecord, Record, TimerRecord
from ..data.values import Json, JsonObject, plain

if TYPE_CHECKING:
    import cattrs

T = TypeVar("T")

_VERSION = 1
_DEPTH = 256
_SCHEMAS: dict[type, str] = {
    ApprovalRecord: "starweaver.session.approval_record",
    DeferredToolRecord: "starweaver.session.deferred_tool_record",
    InputRecord: "actors.input_record",
    TimerRecord: "actors.timer_record",
}
_ID_FIELDS: dict[type, str] = {
    ApprovalRecord: "approval_id",
    DeferredToolRecord: "deferred_id",
    InputRecord: "input_id",
    TimerRecord: "timer_id",
}
# Each class comes after those that it holds.
_CLASSES: tuple[type, ...] = (
    records.TraceContext,
    records.ApprovalDecision,
    records.ToolApprovalDecision,
    records.DeferredToolRequest,
    records.DeferredToolRequests,
    records.DeferredToolResult,
    records.DeferredToolResults,
    *_SCHEMAS,
)


def dump(value: object) -> JsonObject:
    """A record as `{schema, version, payload}`; a request, result or decision as its bare JSON."""
    cls = type(value)
    _check_class(cls)
    payload: JsonObject = _converter().unstructure(value)
    if isinstance(value, InputRecord) and value.status == "answered":
        payload.setdefault("answer", None)
    return {"schema": _SCHEMAS[cls], "version": _VERSION, "payload": payload} if cls in _SCHEMAS else payload


@overload
def load(data: JsonObject | str | bytes, type: None = None) -> Record: ...
@overload
def load(data: JsonObject | str | bytes, type: builtins.type[T]) -> T: ...
def load(data: JsonObject | str | bytes, type: builtins.type[Any] | None = None) -> Any:
    """The inverse of `dump`. A record needs no `type`, and may come without its envelope.

    Keys that it does not know are ignored. Raises `InvalidArguments` for anything that it cannot read.
    """
    import cattrs

    if type is not None:
        _check_class(type)
    cls, payload = _unwrap(_document(data), type)
    try:
        loaded: Any = _converter().structure(payload, cls)
    except cattrs.BaseValidationError as error:
        problems = cattrs.transform_error(error, format_exception=_problem)
        raise InvalidArguments(f"not a valid {cls.__name__}: {'; '.join(problems[:5])}") from None
    try:
        getattr(loaded, "expires_at", None)  # read from metadata on use, which must not be where it fails
    except InvalidArguments as error:
        raise InvalidArguments(f"not a valid {cls.__name__}: {error} @ $.metadata.expires_at") from None
    return loaded


def _check_class(cls: object) -> None:
    if cls not in _CLASSES:
        name = getattr(cls, "__name__", None) or reprlib.repr(cls)
        raise InvalidArguments(f"{name} is not a record, request, result or decision")


def _document(data: object) -> JsonObject:
    try:
        document = plain(json.loads(data) if isinstance(data, str | bytes | bytearray) else data, _DEPTH)
    except (RecursionError, LimitExceeded):
        raise InvalidArguments("the record is nested too deeply") from None
    except ValueError as error:
        raise InvalidArguments(f"the record is not JSON: {error}") from None
    if not isinstance(document, dict):
        raise InvalidArguments(f"a record is a JSON object, not {reprlib.repr(document)}")
    return document


def _unwrap(document: JsonObject, wanted: type | None) -> tuple[type, JsonObject]:
    found = [cls for cls, field in _ID_FIELDS.items() if field in document]
    # A question has a `schema` of its own, so that key alone does not make an envelope.
    if document.keys() & ({"version", "payload"} if found else {"schema", "version", "payload"}):
        return _open_envelope(document, wanted)
    if wanted is None and len(found) != 1:
        raise InvalidArguments(
            f"a record has an envelope or exactly one of {', '.join(_ID_FIELDS.values())}; "
            "for a request, result or decision, pass its type"
        )
    return wanted or found[0], document


def _open_envelope(envelope: JsonObject, wanted: type | None) -> tuple[type, JsonObject]:
    schema, version, payload = map(envelope.get, ("schema", "version", "payload"))
    cls = next((cls for cls, name in _SCHEMAS.items() if name == schema), None)
    if cls is None:
        raise InvalidArguments(f"unknown record schema {schema!r:.200}")
    if wanted not in (None, cls):
        raise InvalidArguments(f"the schema {schema} is not that of {getattr(wanted, '__name__', '')}")
    if type(version) is not int or version != _VERSION:
        raise InvalidArguments(f"cannot read version {version!r:.40} of {schema}, only version {_VERSION}")
    if not isinstance(payload, dict):
        raise InvalidArguments(f"the payload of {schema} must be an object")
    return cls, payload


def _problem(error: BaseException, _: object) -> str:
    return "a required field is missing" if isinstance(error, KeyError) else str(error)[:200]


def _only(kind: type, name: str, then: Callable[[Any, Any], Any] | None = None) -> Callable[[Any, Any], Any]:
    """A hook that refuses other types, where cattrs would convert them."""

    def hook(value: Json, hint: Any) -> Any:
        if type(value) is not kind:
            raise ValueError(f"expected {name}, not {reprlib.repr(value)}")
        return then(value, hint) if then else value

    return hook


def _revision(value: int, _: object) -> int:
    if not 0 <= value < 2**64:
        raise ValueError("a revision is an unsigned 64-bit integer")
    return value


@functools.cache
def _converter() -> cattrs.Converter:
    import cattrs
    from cattrs.cols import list_structure_factory
    from cattrs.gen import make_dict_structure_fn, make_dict_unstructure_fn, override

    converter = cattrs.Converter()
    converter.register_structure_hook(str, _only(str, "a string"))
    converter.register_structure_hook(int, _only(int, "an integer", _revision))
    converter.register_structure_hook(datetime, lambda value, _: records.parse_time(value))
    converter.register_structure_hook_func(lambda hint: hint == JsonObject, _only(dict, "an object"))
    converter.register_structure_hook_factory(
        lambda hint: getattr(hint, "__origin__", None) is list,
        lambda hint: _only(list, "an array", list_structure_factory(hint, converter)),
    )
    converter.register_unstructure_hook(datetime, records.rfc3339)
    converter.register_unstructure_hook_func(
        lambda hint: hint in (Any, JsonObject), lambda value: plain(value, _DEPTH)
    )
    for status in (records.ApprovalStatus, records.ExecutionStatus, records.InputStatus):
        converter.register_structure_hook(status, _status)
        converter.register_unstructure_hook(status, str)
    written = override(omit_if_default=False)
    for cls in _CLASSES:
        attrs.resolve_types(cls)
        read: Any = make_dict_structure_fn(cls, converter)
        write: Any = make_dict_unstructure_fn(
            cls, converter, _cattrs_omit_if_default=True, revision=written, status=written
        )
        converter.register_structure_hook(cls, _only(dict, "an object", read))
        converter.register_unstructure_hook(cls, write)
    return converter


def _status(value: Json, cls: type[enum.StrEnum]) -> enum.StrEnum:
    if value not in list(cls):
        raise ValueError(f"expected one of {', '.join(cls)}, not {reprlib.repr(value)}")
    return cls(value)
