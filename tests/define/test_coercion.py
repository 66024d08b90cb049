"""What can be read without loss is read, alike for hints, pydantic models and bare schemas."""

import copy
import dataclasses
import json
from typing import Literal

import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import actors
from actors import InvalidArguments
from actors._core.data.coercion import coerced
from actors._core.data.validation import validation_error
from actors._core.data.values import canonical
from actors._define.schema.shape import Shape
from actors.messages import ToolCall


@dataclasses.dataclass
class Swap:
    old: str
    times: int = 1


def shapes(hint, default=...):
    """One field of that hint, as a dataclass, as a pydantic model and as a server's schema would have it."""
    model = pydantic.create_model("Arguments", x=(hint, default))
    field = ("x", hint) if default is ... else ("x", hint, default)
    hinted = dataclasses.make_dataclass("Arguments", [field])
    return Shape.of_type(hinted), Shape.of_type(model), Shape.of_schema(model.model_json_schema())


SWAP = {"old": "a", "times": 2}


@pytest.mark.parametrize(
    ("hint", "sent", "read"),
    [
        (int, "-5", -5),
        (int, str(10**30), 10**30),
        (float, "2.5e-3", 0.0025),
        (bool, "false", False),
        (Literal[1, 2], "2", 2),
        (Literal["all"] | int, "7", 7),
        (int | None, "7", 7),
        (int | None, "null", None),
        (list[int], ' [1, "2"]\n', [1, 2]),
        (tuple[int, str], '["1", "2"]', [1, "2"]),
        (dict[str, bool], '{"a": "true"}', {"a": True}),
        (Swap | None, json.dumps(SWAP), SWAP),
        (list[Swap], json.dumps([json.dumps({"old": "a", "times": "2"})]), [SWAP]),
        (list[int] | list[str], '["5"]', ["5"]),
        (str, "[1]", "[1]"),
        (str | None, "null", "null"),
        (str | int, "5", "5"),
        (str | list[str], '["a"]', '["a"]'),
        (dict, {"a": "5", "b": None}, {"a": "5", "b": None}),
    ],
)
def test_json_in_a_string_is_read_where_a_string_will_not_do(hint, sent, read):
    for shape in shapes(hint):
        assert canonical(shape.dump(shape.parse({"x": sent}))) == canonical({"x": read})


def test_null_for_an_optional_key_leaves_it_out_unless_null_is_allowed():
    assert [shape.dump(shape.parse({"x": None})) for shape in shapes(int, 3)] == [{"x": 3}, {"x": 3}, {}]
    assert [shape.dump(shape.parse({"x": None})) for shape in shapes(int | None, 3)] == [{"x": None}] * 3
    assert shapes(int, 3)[1].parse({"x": None}).model_fields_set == set()
    for shape in shapes(list[Swap]):
        assert shape.dump(shape.parse({"x": [{"old": "a", "times": None}]}))["x"][0].get("times", 1) == 1


@pytest.mark.parametrize(
    ("hint", "sent"),
    [
        *((int, one) for one in (None, "", "5.5", "007", "1,000", "true", '"5"', "[5]", "9" * 5000)),
        *((float, one) for one in ("NaN", "-Infinity", "1e999", "1e" + "9" * 30, "0.1234567890123456789")),
        *((list[int], one) for one in ("1, 2", "[1", "[1] [2]", "1", 1, "[null]", "[" * 5000)),
        (bool, "1"),
        (str, 5),
        (dict[str, int], '{"a": 1, "a": 2}'),
        (dict[str, int], {"a": None}),
        (Swap, {"old": None}),
        (tuple[int, str] | tuple[str, int], ["1", "2"]),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_what_is_ambiguous_or_would_be_lost_keeps_its_error(hint, sent):
    for shape in shapes(hint):
        with pytest.raises(InvalidArguments, match=r"^x"):
            shape.parse({"x": sent})


def test_the_error_points_inside_the_string_at_what_is_really_wrong():
    for shape in shapes(list[Swap]):
        with pytest.raises(InvalidArguments, match=r"^x\[1\].old: "):
            shape.parse({"x": '[{"old": "a", "times": "2"}, {"old": 5}]'})


@pytest.mark.parametrize(
    ("schema", "sent", "read"),
    [
        ({"type": ["integer", "null"]}, "5", 5),
        ({"allOf": [{"properties": {"a": {"const": 1}}}, {"type": "object"}]}, '{"a": "1"}', {"a": 1}),
        ({"oneOf": [{"type": "boolean"}, {"enum": [1]}]}, "1", 1),
        ({"$ref": "#/definitions/a~1b", "definitions": {"a/b": {"type": "number"}}}, "1.5", 1.5),
        ({"items": [{"type": "integer"}], "additionalItems": {"type": "string"}}, ["1", "2"], [1, "2"]),
        (
            {"patternProperties": {"a": {}}, "additionalProperties": {"type": "integer"}},
            {"a": "1"},
            {"a": "1"},
        ),
        ({"anyOf": [{"$ref": "#"}, {"type": "integer"}]}, "5", "5"),
    ],
)
def test_the_keywords_of_servers_schemas_are_followed(schema, sent, read):
    assert canonical(coerced(schema, sent)) == canonical(read)


_SCALARS = st.sampled_from([None, True, 1, 1.0, 2.5, "a", "1", "true", "null", "[1]", '{"a": "1"}'])
_VALUES = st.recursive(
    _SCALARS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=4,
)
_TYPES = st.sampled_from(["string", "integer", "number", "boolean", "null", "array", "object"])
_SCHEMAS = st.recursive(
    st.fixed_dictionaries({"type": _TYPES | st.lists(_TYPES, min_size=1, max_size=3, unique=True)})
    | st.fixed_dictionaries({"enum": st.lists(_SCALARS, min_size=1)}),
    lambda inner: (
        st.dictionaries(st.sampled_from(["items", "additionalProperties", "not"]), inner)
        | st.dictionaries(
            st.sampled_from(["anyOf", "oneOf", "allOf", "prefixItems"]),
            st.lists(inner, min_size=1, max_size=2),
        )
        | st.fixed_dictionaries(
            {"properties": st.dictionaries(st.sampled_from("ab"), inner)},
            optional={"required": st.just(["a"])},
        )
    ),
    max_leaves=5,
)


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(_SCHEMAS, st.lists(_VALUES, min_size=5, max_size=5))
def test_a_value_that_fits_is_never_touched_and_none_is_changed_in_place(schema, values):
    for value in values:
        before = copy.deepcopy(value)
        assert coerced(schema, value) is value or validation_error(schema, value)
        assert canonical(value) == canonical(before)


@pytest.mark.parametrize("arguments", [json.dumps('{"n": 1}'), "null"])
async def test_the_arguments_as_a_whole_may_be_quoted_twice_or_null(arguments):
    def echo(n: int = 1):
        return n

    async with actors.open_runtime() as runtime:
        agent = actors.Agent("a", tools=[actors.tool(echo)])
        [result] = await runtime.call_tools(agent, [ToolCall("echo", arguments)])
    assert result.content == 1
