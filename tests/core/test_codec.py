import datetime
import json
import types
import typing

import attrs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from actors import Approvers, InvalidArguments, events
from actors._core.data.values import canonical
from actors._core.fold.record_views import moment
from actors._core.format.codec import KINDS, decode_event, encode_event

from .histories import integers, json_values, quickly, texts


def values_of(hint):
    """Any value of a type that an event's field has."""
    origin, inner = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        return st.one_of(*map(values_of, inner))
    if origin is tuple and inner[-1] is Ellipsis:
        return st.lists(values_of(inner[0]), max_size=2).map(tuple)
    if origin is tuple:
        return st.tuples(*map(values_of, inner))
    if origin is dict:
        return st.dictionaries(texts, json_values, max_size=2)
    if hint is datetime.datetime:
        return st.integers(0, 2**40).map(moment)
    if hint is Approvers:
        escalating = Approvers(2, roles=["a", "é"], exclude=["b"], escalate_after=0.5, escalate_to=["c"])
        return st.sampled_from([Approvers(), escalating])
    if attrs.has(hint):
        hints = typing.get_type_hints(hint)
        return st.builds(hint, **{field.name: values_of(hints[field.name]) for field in attrs.fields(hint)})
    plain = {typing.Any: json_values, str: texts, int: st.integers(0, 2**40), float: st.floats(0, 1e9)}
    return plain[hint] if hint in plain else st.from_type(hint)


@pytest.mark.parametrize("kind", KINDS)
@quickly(8)
@given(data=st.data())
def test_every_kind_of_event_is_read_back_as_it_was_written(kind, data):
    event = data.draw(values_of(KINDS[kind]))
    stored = decode_event(event.run_id, event.seq, kind, encode_event(event))
    # `repr` tells 1 from True, and an enum from its text.
    assert repr(stored) == repr(event)
    assert repr(events.load(json.loads(json.dumps(events.dump(event))))) == repr(event)


@quickly(100)
@given(json_values | integers | texts)
def test_nul_half_a_surrogate_pair_and_a_big_integer_are_kept_exactly(value):
    event = events.ToolCompleted(call_id="c1", content=value)
    assert canonical(decode_event("", 0, event.kind, encode_event(event)).content) == canonical(value)


@pytest.mark.parametrize(
    "data",
    [
        {"kind": "tool_teleported"},
        {"kind": "tool_held"},
        {"kind": "tool_held", "call_id": 1},
        {"kind": "tool_held", "call_id": "c1", "colour": "red"},
        {"kind": "stop_requested", "status": "sleepy"},
        {"kind": "run_started", "agent": "a", "prompt": {"role": "user", "content": [{"type": "smell"}]}},
        ["tool_held"],
        None,
    ],
)
def test_what_is_not_an_event_is_refused(data):
    with pytest.raises(InvalidArguments, match="not an event"):
        events.load(data)
