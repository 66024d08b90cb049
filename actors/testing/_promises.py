"""The promises as an assertion."""

from __future__ import annotations

from collections.abc import Iterable

import attrs

from .._core.data.events import Event
from .._core.data.promises import broken_promises

_HEADER = attrs.fields_dict(Event)


def assert_promises(history: Iterable[Event]) -> None:
    """Raise `AssertionError`, which lists the events, if one run's history breaks a promise."""
    events = list(history)
    if broken := broken_promises(events):
        raise AssertionError("\n".join([*broken, "", listing(events)]))


def listing(events: Iterable[Event]) -> str:
    """A line for each event, without the fields that have their default."""
    return "\n".join(f"{event.seq:4} {event.kind} {_details(event)}".rstrip() for event in events)


def _details(event: Event) -> str:
    fields = (field for field in attrs.fields(type(event)) if field.name not in _HEADER)
    values = ((field, getattr(event, field.name)) for field in fields)
    return " ".join(f"{field.name}={value!r:.160}" for field, value in values if value != field.default)
