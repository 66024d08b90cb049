"""What becomes of the things that tools return."""

import collections
import dataclasses
import sqlite3
from decimal import Decimal
from typing import Any

import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from actors import InvalidArguments, Limits
from actors._core.data.results import ResultCopy, whole_result
from actors._core.data.values import encode
from actors.messages import Image, Text
from tests.core.test_values import JSON

ONE, TWO = Image("https://example.com/1.png"), Image.from_bytes(b"two")
NAN = float("nan")


@dataclasses.dataclass
class Page:
    shot: Image


class Report(pydantic.BaseModel, arbitrary_types_allowed=True):
    chart: Image | None = None
    rest: Any = None


def content_of(value, **limits):
    return whole_result(value, Limits(**limits))[0]


@pytest.mark.parametrize(
    ("value", "content"),
    [
        (
            {"mean": NAN, "most": [float("inf")], "sum": Decimal("NaN")},
            {"mean": None, "most": [None], "sum": None},
        ),
        ([{"b": 1, "a": 2}.keys(), {"b": 1}.values(), {"b": 1}.items()], [["b", "a"], [1], [["b", 1]]]),
        ([collections.deque([1]), range(2), collections.Counter("aa")], [[1], [0, 1], {"a": 2}]),
        (Report(rest=[NAN, {"a": 1}.keys()]), {"chart": None, "rest": [None, ["a"]]}),
        (pydantic.HttpUrl("https://example.com/a"), "https://example.com/a"),
        (pydantic.SecretStr("key"), "**********"),
    ],
)
def test_ordinary_values_have_a_form(value, content):
    assert content_of(value) == content


def test_a_row_of_sqlite_keeps_its_names_and_loses_no_column():
    connection = sqlite3.connect(":memory:")
    connection.row_factory = sqlite3.Row
    rows = [connection.execute(f"select 1 as id, 2 as {name}").fetchone() for name in ("count", "id")]
    connection.close()
    assert content_of(rows) == [{"id": 1, "count": 2}, [["id", 1], ["id", 2]]]


def test_the_values_of_numpy_are_read_as_they_print():
    numpy = pytest.importorskip("numpy")
    pairs = [
        (numpy.int64(3), 3),
        (numpy.bool_(True), True),
        (numpy.float32(0.1), 0.1),
        (numpy.array(2), 2),
        (numpy.array([[1.5, NAN]]), [[1.5, None]]),
        (numpy.array(["a"]), ["a"]),
        (numpy.ma.array([1, 2], mask=[False, True]), [1, None]),
        (numpy.array(["2026-01-02", "NaT"], "datetime64[ns]"), ["2026-01-02T00:00:00.000000000", None]),
        (numpy.timedelta64(1500, "ms"), 1.5),
        ({numpy.int64(1): Report(rest=numpy.arange(2))}, {"1": {"chart": None, "rest": [0, 1]}}),
    ]
    assert repr(content_of([value for value, _ in pairs])) == repr([content for _, content in pairs])
    with pytest.raises(InvalidArguments, match=r"^z\[0\]: a complex"):
        content_of({"z": numpy.array([1j])})


@pytest.mark.parametrize(
    ("value", "content", "images"),
    [
        (ONE, "", [ONE]),
        (["a", ONE, Text("b"), TWO], "a\nb", [ONE, TWO]),
        ([{"n": 1}, ONE], [{"n": 1}], [ONE]),
        ([("a", ONE), ("b", TWO)], [["a", "[image 1]"], ["b", "[image 2]"]], [ONE, TWO]),
        ({"pages": [Page(TWO)]}, {"pages": [{"shot": "[image 1]"}]}, [TWO]),
        ([Report(chart=ONE, rest=[TWO])], [{"chart": "[image 1]", "rest": ["[image 2]"]}], [ONE, TWO]),
    ],
)
def test_an_image_at_any_depth_is_an_image(value, content, images):
    assert whole_result(value, Limits()) == (content, tuple(images))


@pytest.mark.parametrize("large", ["x" * 5000, [{"n": 1}] * 5000], ids=["text", "rows"])
def test_an_image_after_the_cut_is_kept(large):
    content, images = whole_result({"page": large, "shot": ONE}, Limits(result_bytes=1000))
    assert (content.startswith('{"page":'), "was cut here" in content, images) == (True, True, (ONE,))


def test_images_are_left_out_by_their_bytes():
    content, images = whole_result(["a", Image("\U0001f600" * 500)], Limits(message_bytes=1000))
    assert (images, "Images were left out" in content, content.endswith("a")) == ((), True, True)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(JSON | st.text(), st.integers(1, 30), st.integers(100, 400))
def test_a_result_is_whole_if_it_fits_and_else_its_start_fills_the_limit(value, times, limit):
    value = value * times if isinstance(value, str) else [value] * times
    content = content_of(value, result_bytes=limit)
    if len(encode(value)) <= limit:
        assert content == value
    else:
        start, _ = content.rsplit("\n[The result was cut here", 1)
        assert (value if isinstance(value, str) else encode(value).decode().lstrip()).startswith(start)
        assert limit - 16 <= len(encode(content)) <= limit


def test_little_is_read_past_the_limit():
    vast = ["x"]
    for _ in range(60):
        vast = [vast, vast]
    for value in (vast, range(10**15)):
        assert "was cut here" in content_of(value, result_bytes=1000)


def test_a_dict_may_grow_between_two_pieces_of_its_copy():
    shared = dict.fromkeys("abcd", 0)
    copy = ResultCopy(shared, Limits())
    copy.advance(2)
    shared["e"] = 0
    copy.advance()
    assert copy.finish() == (dict.fromkeys("abcd", 0), ())
