import dataclasses
import datetime
import enum
import json
import sys
import types
import uuid
from decimal import Decimal
from pathlib import PurePosixPath

import attrs
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from actors import InvalidArguments, LimitExceeded
from actors._core.data.edits import with_edit
from actors._core.data.frozen import changed
from actors._core.data.values import as_text, bounded, canonical, copied, decode, encode, plain, same

TEXT = st.text(st.characters(), max_size=4)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=6,
)
Colour = enum.StrEnum("Colour", ["red"])
Size = enum.IntEnum("Size", ["small"])
Row = dataclasses.make_dataclass("Row", ["cells"])


@attrs.frozen(slots=False)
class Point:
    x: int
    y: int


@pytest.mark.parametrize(
    ("value", "form"),
    [
        ((1, [2.5, None]), [1, [2.5, None]]),
        ([Colour.red, Size.small], ["red", 1]),
        (type("Name", (str,), {})("n"), "n"),
        (datetime.datetime(2026, 1, 2, 3, 4, tzinfo=datetime.UTC), "2026-01-02T03:04:00+00:00"),
        (datetime.timedelta(minutes=1), 60.0),
        ([Decimal("1.50"), PurePosixPath("a/b")], ["1.50", "a/b"]),
        (uuid.UUID(int=0), "00000000-0000-0000-0000-000000000000"),
        ({10, 9}, [9, 10]),
        ({1, "a"}, ["a", 1]),
        ({1: 0, None: 0, Colour.red: 0}, {"1": 0, "null": 0, "red": 0}),
        (types.MappingProxyType({"a": 1}), {"a": 1}),
        (Row([Point(1, 2)]), {"cells": [{"x": 1, "y": 2}]}),
    ],
)
def test_python_values_get_their_plain_form(value, form):
    assert repr(plain(value)) == repr(form)


@pytest.mark.parametrize(
    "value",
    [float("nan"), [float("inf")], b"x", sys.stdout, Point, {1: 0, "1": 0}, {(1,): 0}, 2**20_000],
    ids=range(8),
)
def test_what_has_no_plain_form_is_refused(value):
    with pytest.raises(InvalidArguments):
        plain(value)


def test_depth_is_limited_so_a_cycle_is_refused():
    assert plain([[1]], 2) == [[1]]
    loop = Row(None)
    loop.cells = {"row": loop}
    for value, depth in (([[1]], 1), (loop, 64)):
        with pytest.raises(LimitExceeded):
            plain(value, depth)


@pytest.mark.parametrize("copy", [plain, copied])
def test_a_copy_shares_nothing(copy):
    value = {"a": [{}]}
    copy(value)["a"][0]["b"] = 1
    assert value == {"a": [{}]}


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(JSON)
@example({"\ud800": "\0"})
@example([2**64, -(2**63) - 1, 2**13_999, -0.0, 1e22])
def test_any_plain_value_survives_its_bytes(value):
    assert repr(decode(encode(value))) == repr(value)
    assert same(json.loads(canonical(value)), value)


def test_sameness_is_that_of_json():
    assert same({"a": [5], "b": 1}, {"b": 1, "a": [5.0]})
    for left, right in (([1], [True]), (0, False), ([], {}), ({"a": 1}, {"b": 1}), ([1], [1, 1]), (None, 0)):
        assert not same(left, right) and not same(right, left)
        assert canonical(left) != canonical(right)
    assert canonical({"b": 1, "a": "é"}) == '{"a":"\\u00e9","b":1}'


def test_text_is_left_alone_and_the_rest_becomes_json():
    assert [as_text("é"), as_text(["é"]), as_text(None)] == ["é", '["é"]', "null"]


def test_a_bound_counts_bytes_and_names_the_value():
    assert bounded("é", "the answer", size=4, depth=1) == "é"
    with pytest.raises(LimitExceeded, match=r"the answer: .* 3 bytes"):
        bounded("é", "the answer", size=3, depth=1)
    with pytest.raises(InvalidArguments, match=r"the answer: .*bytes has no"):
        bounded(b"", "the answer", size=3, depth=1)


def test_a_changed_copy_leaves_the_original():
    point = Point(1, 2)
    assert (changed(point, y=3), point) == (Point(1, 3), Point(1, 2))


def test_a_pydantic_model_has_a_plain_form_only_if_its_fields_do():
    box = pytest.importorskip("pydantic").create_model("Box", item=(object, ...))
    assert plain(box(item=(1,))) == {"item": [1]}
    with pytest.raises(InvalidArguments, match="Box"):
        plain(box(item=object()))


def test_what_has_no_plain_form_is_named_by_its_path():
    with pytest.raises(InvalidArguments, match=r"^rows\[1\]\.cells\[0\]: a value of type bytes has no"):
        plain({"rows": [Row([]), Row([b"x"])]})


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(JSON)
@example([1e-7, 1e22, 0.0, -1, 2**64, [], {}, {"": []}, None, True, "\ud800\U0001f600"])
@example("\ud800" + "\U0001f600" * 50)
def test_a_bound_is_exact_to_the_byte(value):
    size = len(encode(value))
    assert bounded(value, "it", size=size, depth=64) == value
    with pytest.raises(LimitExceeded):
        bounded(value, "it", size=size - 1, depth=64)


def test_a_bound_stops_counting_at_the_limit():
    vast = ["x"]
    for _ in range(60):
        vast = [vast, vast]
    for value in (vast, range(10**15)):
        with pytest.raises(LimitExceeded, match="over the limit"):
            bounded(value, "it", size=1000, depth=64)


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        ([1, 2, 3], ["1", "2", "3"]),
        ([1, 9, 3], ["1", 9, "3"]),
        ([9, 2, 8], [9, "2", 8]),
        ([1, 3], ["1", "3"]),
        ([3, 2, 1], ["3", "2", "1"]),
        ([0, 1, 2, 3, 4], [0, "1", "2", "3", 4]),
        ([1, 2, 3, 3], ["1", "2", "3", 3]),
        ([True, 2, 3], [True, "2", "3"]),
        ([], []),
    ],
)
def test_the_items_that_an_edit_leaves_alone_stay_as_the_model_gave_them(edit, expected):
    assert repr(with_edit(["1", "2", "3"], [1, 2, 3], edit)) == repr(expected)
