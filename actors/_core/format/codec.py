"""The JSON form of events. The data classes know nothing of it.

One cattrs converter writes them, and leaves out each field that is at its default. So a new field with a default
changes no stored event, and a default can never change. Reading is strict about keys and types, since an event that
is read wrongly would be folded into a state that looks sound. cattrs is slow to import, and is loaded on first use.
"""

from __future__ import annotations

import datetime
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import attrs

from ..data import events as ev
from ..data.approvers import Approvers, Vote
from ..data.errors import DamagedLog, InvalidArguments
from ..data.excerpts import described, quoted
from ..data.lifecycle import ResumeMode, Status
from ..data.messages import (
    BackgroundResult,
    Image,
    Message,
    Part,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
    Usage,
)
from ..data.records import parse_time, rfc3339
from ..data.values import JsonObject, copied, decode, encode
from ..fold import kept_log, session, stop_log
from ..fold.audit import Facts, KeptFacts
from ..fold.call import Wait
from ..fold.state import BackgroundCall
from .snapshot import Snapshot
from .stored_wait import StoredWait

if TYPE_CHECKING:
    import cattrs

KINDS: dict[str, type] = {
    cls.kind: cls
    for module in (ev, session, stop_log, kept_log)
    for cls in vars(module).values()
    if isinstance(cls, type) and issubclass(cls, ev.Event) and "kind" in vars(cls)
}
RUN_KINDS = frozenset(kind for kind, cls in KINDS.items() if cls.__module__ == ev.__name__)
_PARTS: dict[str, type[Part]] = {
    "text": Text,
    "image": Image,
    "reasoning": Reasoning,
    "tool_call": ToolCall,
    "tool_result": ToolResult,
    "background_result": BackgroundResult,
}
_NESTED = (Message, Usage, ev.Allowance, ev.Parent, BackgroundCall, session.Terms, Approvers, Vote)
_AS_THEY_ARE = [Any, JsonObject, JsonObject | None, str | None, int | None, float | None, tuple[str, ...]]


def _exactly(*kinds: type) -> Callable[[Any, Any], Any]:
    def check(value: Any, _: Any) -> Any:
        if type(value) not in kinds:
            raise TypeError(f"expected {kinds[0].__name__}, found {type(value).__name__}")
        return value

    return check


@functools.cache
def _converter() -> cattrs.Converter:
    import cattrs
    from cattrs.fns import identity

    converter = cattrs.Converter(omit_if_default=True, forbid_extra_keys=True, detailed_validation=False)
    for kinds in ((str,), (int,), (bool,), (float, int)):
        converter.register_structure_hook(kinds[0], _exactly(*kinds))
    for enum in (Status, ResumeMode):  # or, being strings, they would come back as strings
        converter.register_structure_hook(enum, lambda value, cls: cls(value))
    # JSON values are plain already, so neither direction needs to walk them.
    converter.register_unstructure_hook_func(lambda hint: hint in _AS_THEY_ARE, identity)
    converter.register_structure_hook_func(lambda hint: hint == JsonObject, _exactly(dict))
    converter.register_unstructure_hook(datetime.datetime, rfc3339)
    converter.register_structure_hook(datetime.datetime, lambda value, _: parse_time(value))
    for cls in (*_PARTS.values(), *_NESTED, KeptFacts):
        attrs.resolve_types(cls)
    writers = {cls: (tag, converter.get_unstructure_hook(cls)) for tag, cls in _PARTS.items()}
    readers = {tag: converter.get_structure_hook(cls) for tag, cls in _PARTS.items()}

    def write_parts(parts: tuple[Part, ...]) -> list[JsonObject]:
        written = []
        for part in parts:
            tag, write = writers[type(part)]
            written.append({"type": tag, **write(part)})
        return written

    def read_part(data: JsonObject, _: Any) -> Any:
        return readers[data["type"]]({key: value for key, value in data.items() if key != "type"}, None)

    converter.register_unstructure_hook_func(lambda hint: hint == tuple[Part, ...], write_parts)
    converter.register_structure_hook_func(lambda hint: hint == Part, read_part)
    return converter


def load_codec() -> None:
    """Import cattrs and prepare it, which the first event would otherwise do."""
    _converter()


@functools.cache
def _writer(cls: Any) -> Callable[[Any], JsonObject]:
    from cattrs.gen import make_dict_unstructure_fn, override

    attrs.resolve_types(cls)
    # A journal keeps these beside an event's data.
    beside = ("run_id", "seq", "identity") if issubclass(cls, ev.Event) else ()
    placed: dict[str, Any] = {name: override(omit=True) for name in beside}
    return make_dict_unstructure_fn(cls, _converter(), _cattrs_omit_if_default=True, **placed)


@functools.cache
def _reader(cls: Any) -> Callable[[Any, Any], Any]:
    attrs.resolve_types(cls)
    return _converter().get_structure_hook(cls)


def encode_event(event: ev.Event) -> bytes:
    cls: type = type(event)
    fields = _writer(cls)(event)
    if event.seq == 0 and event.identity:
        fields["identity"] = event.identity
    return encode(fields)


def decode_event(log: str, seq: int, kind: str, data: bytes, identity: int = 0) -> ev.Event:
    """A stored event. Raises `DamagedLog`, whatever is wrong with it."""
    try:
        fields = decode(data)
        fields["run_id"], fields["seq"] = log, seq
        if seq:
            fields["identity"] = identity
        event: ev.Event = _reader(KINDS[kind])(fields, None)
    except Exception as error:
        raise DamagedLog(
            f"run {log}: event {seq} ({kind!r:.40}) cannot be read: {described(error)}"
        ) from None
    return event


def encode_wait(wait: Wait) -> bytes:
    return encode(_writer(StoredWait)(StoredWait.of(wait)))


def decode_wait(record_id: str, data: bytes) -> StoredWait:
    try:
        stored: StoredWait = _reader(StoredWait)(decode(data), None)
    except Exception as error:
        raise DamagedLog(f"the index entry of {record_id} cannot be read: {described(error)}") from None
    return stored


def encode_facts(facts: KeptFacts) -> bytes:
    cls: type = type(facts)
    return encode(_writer(cls)(facts))


def decode_facts(log: str, data: bytes) -> Facts:
    try:
        facts: Facts = _reader(Facts)(decode(data), None)
    except Exception as error:
        raise DamagedLog(f"run {log}: an entry of its audit cannot be read: {described(error)}") from None
    return facts


def encode_snapshot(snapshot: Snapshot) -> bytes:
    return encode(_writer(Snapshot)(snapshot))


def decode_snapshot(data: bytes) -> Snapshot | None:
    """None if it cannot be read."""
    try:
        snapshot: Snapshot = _reader(Snapshot)(decode(data), None)
    except Exception:
        return None
    return snapshot


def dump(event: ev.Event) -> JsonObject:
    """An event as plain JSON: `kind`, `run_id`, `seq`, and each field that is not at its default."""
    if not isinstance(event, ev.Event):
        raise InvalidArguments(f"events.dump takes an event, not {quoted(event)}")
    fields = decode(encode_event(event))
    return {"kind": event.kind, "run_id": event.run_id, "seq": event.seq, **fields}


def load(data: JsonObject) -> ev.Event:
    """The inverse of `dump`. Raises `InvalidArguments` for anything else."""
    try:
        fields = copied(data)
        event: ev.Event = _reader(KINDS[fields.pop("kind")])(fields, None)
    except Exception as error:
        raise InvalidArguments(f"this is not an event: {described(error)}") from None
    return event


def dump_message(message: Message) -> JsonObject:
    """A message as plain JSON, as it stands in events."""
    fields: JsonObject = decode(encode(_writer(Message)(message)))
    return fields
