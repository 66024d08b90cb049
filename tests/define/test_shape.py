import dataclasses
import enum
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, NewType, NotRequired, Required, TypedDict, TypeVar
from uuid import UUID

import attrs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from actors import InvalidArguments
from actors._core.data.validation import check_schema, validation_error
from actors._core.data.values import canonical
from actors._define.schema.shape import Shape

T = TypeVar("T")
Colour = enum.Enum("Colour", {"RED": "red", "BLUE": "blue"})
Level = enum.IntEnum("Level", ["LOW", "HIGH"])


@attrs.frozen
class Item:
    """Something sold.

    Attributes:
        price: In euros.
    """

    _name: str
    price: Decimal = attrs.field(default=0, validator=attrs.validators.ge(0))
    seen: int = attrs.field(init=False, default=0)


@dataclasses.dataclass
class Order:
    items: list[Item]
    tags: set[str] = dataclasses.field(default_factory=set)

    def __post_init__(self):
        if len(self.items) > 3:
            raise ValueError("at most three items")


class Filter(TypedDict, total=False):
    a: Required[int]
    b: str


class Page(TypedDict):
    a: "str"
    b: "NotRequired[int]"


@attrs.frozen
class Tree(Generic[T]):
    a: T
    b: "list[Tree[T]]" = attrs.Factory(list)


@attrs.frozen
class DateTree(Tree[date]):
    pass


@attrs.frozen
class Add:
    a: "Add | Multiply | int"


@attrs.frozen
class Multiply:
    a: "Add | Multiply | int"
    b: int = 1


ACCEPTED = [
    (int, "5", 5),
    (int, 5.0, 5),
    (int, 10**30, 10**30),
    (float, 5, 5.0),
    (float, "0.1", 0.1),
    (bool, "false", False),
    (str, "\ud800\0", "\ud800\0"),
    (None, None, None),
    (Any, {"a": [1]}, {"a": [1]}),
    (NewType("Count", int), "1", 1),
    (Colour, "red", Colour.RED),
    (Level, "2", Level.HIGH),
    (Literal[1, "1", True], "1", "1"),
    (Literal[1, True], True, True),
    (Decimal, 0.1, Decimal("0.1")),
    (Decimal, "1.50", Decimal("1.50")),
    (datetime, "2026-01-02T03:04:05Z", datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC)),
    (date, "2026-01-02", date(2026, 1, 2)),
    (UUID, "0" * 32, UUID(int=0)),
    (Path, "a//b", Path("a/b")),
    (int | None, None, None),
    (int | str, "5", "5"),
    (float | int, 5, 5),
    (int | bool, True, True),
    (int | list[int], ["5"], [5]),
    (Filter | Page, {"a": "5"}, {"a": "5"}),
    (Tree[int] | Tree[str], {"a": "5"}, Tree("5")),
    (Add | Multiply, {"a": {"a": 1, "b": 2}}, Add(Multiply(1, 2))),
    (list, [1, "a"], [1, "a"]),
    (Sequence[int], ["1"], [1]),
    (tuple, [1], (1,)),
    (tuple[()], [], ()),
    (tuple[int, ...], [1, 2], (1, 2)),
    (tuple[int, str], ["1", "a"], (1, "a")),
    (frozenset[int], [2, 1], frozenset({1, 2})),
    (dict[int, Colour], {"1": "red"}, {1: Colour.RED}),
    (Mapping[Level, int], {"1": 1}, {Level.LOW: 1}),
    (dict[date, int], {"2026-01-02": 1}, {date(2026, 1, 2): 1}),
    (Page, {"a": "x"}, {"a": "x"}),
    (Order, {"items": [{"name": "pen"}]}, Order([Item("pen", Decimal(0))])),
    (Tree[int], {"a": 1, "b": [{"a": "2"}]}, Tree(1, [Tree(2)])),
    (DateTree, {"a": "2026-01-02"}, DateTree(date(2026, 1, 2))),
]
SHAPES = [Shape.of_type(hint) for hint, _, _ in ACCEPTED]


@pytest.mark.parametrize(("hint", "value", "parsed"), ACCEPTED, ids=range(len(ACCEPTED)))
def test_a_value_is_parsed_and_its_dump_fits_the_schema(hint, value, parsed):
    shape = Shape.of_type(hint)
    check_schema(shape.schema)
    assert repr(shape.parse(value)) == repr(parsed)
    assert validation_error(shape.schema, shape.dump(parsed)) is None
    assert shape.parse(shape.dump(parsed)) == parsed


@pytest.mark.parametrize(
    ("hint", "values"),
    [
        (int, [5.7, True, "5.7", "007", "1_0", " 5", "٥", "", None, 1e300, "9" * 5000]),  # noqa: RUF001
        (float, ["nan", "inf", "1e999", "1e-999", True, 2**53 + 1, 10**400, float("nan")]),
        (bool, [1, 0, "yes", "", None, []]),
        (str, [None, {}, [], 5, True]),
        (list[str], ["abc", {"a": 1}, None]),
        (tuple[int, int], [[1], [1, 2, 3], "12"]),
        (set[int], [[1, "1"]]),
        (set, [[[1]]]),
        (dict[str, int], [[["a", 1]], "a"]),
        (dict[UUID, int], [{"0" * 32: 1, str(UUID(int=0)): 2}]),
        (Level, [True, "LOW", 3, [1]]),
        (Literal[0], [False]),
        (Decimal, ["NaN", "Infinity", True, "1_0"]),
        (date, ["2026-01-02T03:04:05", 20260102]),
        (datetime, ["2026-01-02T03:04:05.123456789Z", 0]),
        (Path, ["", "a\0", 1]),
        (Filter, [{}, [], "a"]),
    ],
)
def test_a_conversion_that_would_lose_something_is_refused(hint, values):
    for value in values:
        with pytest.raises(InvalidArguments):
            Shape.of_type(hint).parse(value)


@pytest.mark.parametrize(
    ("hint", "value", "message"),
    [
        (Order, {"items": [{"name": "a"}, {"name": 1}]}, "items[1].name: expected a string, got 1"),
        (Order, {"items": [{"name": "a", "x": 1}]}, 'items[0]: unknown key "x" (allowed: name, price)'),
        (Order, {"tags": 1}, "items: required, but missing; tags: expected an array, got 1"),
        (Order, {"items": [{"name": "a", "price": -1}]}, "items[0]: 'price' must be >= 0: -1"),
        (Order, {"items": [{"name": "a"}] * 4}, "at most three items"),
        (dict[str, Filter], {"k": {"a": 1, "c": 1}}, 'k: unknown key "c" (allowed: a, b)'),
        (Colour, "green", 'expected one of "red", "blue", got "green"'),
        (int | list[int], "x", 'expected an integer or an array, got "x"'),
        (int | list[int], ["x"], '[0]: expected an integer, got "x"'),
    ],
)
def test_a_refusal_says_what_to_correct(hint, value, message):
    with pytest.raises(InvalidArguments) as caught:
        Shape.of_type(hint).parse(value)
    assert str(caught.value) == message


def test_a_refusal_is_short_however_much_is_wrong():
    with pytest.raises(InvalidArguments) as caught:
        Shape.of_type(Order).parse({"items": "x" * 10**5} | {"k" * 999 + str(n): 1 for n in range(999)})
    assert len(str(caught.value)) < 600


def test_a_class_is_written_in_place_with_its_docs():
    assert Shape.of_type(Item).schema == {
        "type": "object",
        "description": "Something sold.",
        "properties": {
            "name": {"type": "string"},
            "price": {
                "anyOf": [{"type": "string"}, {"type": "number"}],
                "description": "In euros.",
                "default": 0,
            },
        },
        "required": ["name"],
        "additionalProperties": False,
    }
    assert "description" not in Shape.of_type(Order).schema


def test_the_schema_of_a_recursive_class_holds_at_every_depth():
    schema = Shape.of_type(Tree[int]).schema
    assert schema["type"] == "object"
    assert validation_error(schema, {"a": 1, "b": [{"a": 1, "b": [{"a": 1, "b": [{"a": "x"}]}]}]})


def nested(depth, value):
    for _ in range(depth):
        value = {"a": value}
    return value


def test_a_deep_value_of_lookalike_classes_is_refused_without_trying_every_combination():
    with pytest.raises(InvalidArguments, match='got "x"'):
        Shape.of_type(Add).parse(nested(50, "x"))
    with pytest.raises(InvalidArguments, match="nested too deeply"):
        Shape.of_type(Add).parse(nested(5000, 1))


@pytest.mark.parametrize("shape", [Shape.of_type(Any), Shape.of_type(dict), Shape.of_schema({})])
def test_nothing_is_shared_with_the_input_or_the_dump(shape):
    value = {"a": [[]]}
    parsed = shape.parse(value)
    dumped = shape.dump(parsed)
    parsed["a"][0].append(1)
    assert value == dumped == {"a": [[]]}


def test_a_given_schema_is_checked():
    shape = Shape.of_schema({"properties": {"n": {"type": "integer"}}})
    assert shape.parse({"n": 5, "other": 1}) == {"n": 5, "other": 1}
    with pytest.raises(InvalidArguments, match=r"n: .*integer"):
        shape.parse({"n": "five"})
    with pytest.raises(InvalidArguments, match="JSON Schema"):
        Shape.of_schema({"type": "text"})


@attrs.frozen
class Endless(Generic[T]):
    a: "Endless[list[T]] | None"


@dataclasses.dataclass
class Forgetful:
    a: dataclasses.InitVar[int]


@pytest.mark.parametrize(
    "hint",
    [
        bytes,
        Callable[[], int],
        type[int],
        set[list[int]],
        dict[Item, int],
        Literal[b"x"],
        Endless[int],
        Forgetful,
    ],
)
def test_a_type_with_no_json_form_is_refused(hint):
    with pytest.raises(TypeError):
        Shape.of_type(Annotated[hint, "anything"])


JSON = st.recursive(
    st.sampled_from(
        [None, True, 0, 1, 2, 2.0, -0.0, 0.5, 1e22, "1", "2", "1e2", "true", "red", "2026-01-02", "./"]
    ),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab12"), inner, max_size=2),
    max_leaves=5,
)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(JSON)
def test_any_value_is_refused_or_parsed_once_and_for_all(value):
    for shape in SHAPES:
        try:
            once = shape.dump(shape.parse(value))
        except InvalidArguments:
            continue
        assert canonical(shape.dump(shape.parse(once))) == canonical(once)
        assert validation_error(shape.schema, once) is None


def test_defining_a_shape_loads_no_heavy_library():
    program = (
        "import sys, actors.records; from actors._define.schema.shape import Shape;"
        "Shape.of_type(list[int]);"
        "print({'cattrs', 'pydantic', 'jsonschema_rs', 'docstring_parser'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
