from __future__ import annotations

import dataclasses
import functools
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Generic, TypeVar

import pytest

from actors import InvalidArguments
from actors._define.schema import shape as shapes

if TYPE_CHECKING:
    from decimal import Decimal as Unimported

T = TypeVar("T")


class Context(Generic[T]):
    pass


describe = functools.partial(shapes.describe, context_type=Context)


@pytest.mark.parametrize(
    ("section", "rest"),
    [
        ("Args:\n    to: Who gets it.\n    cents (int): How much.", "Returns:\n    A receipt."),
        ("Args:\n    to: Who gets it.\n    cents: How much.", "It cannot be undone."),
        (
            "Parameters\n----------\nto : str\n    Who gets it.\ncents : int\n    How much.",
            "Returns\n-------\nstr\n    A receipt.",
        ),
        (":param to: Who gets it.\n:type to: str\n:param int cents: How much.", ":returns: A receipt."),
    ],
)
def test_a_docstring_describes_the_function_and_each_parameter(section, rest):
    def pay(to: str, cents: int = 1) -> Unimported: ...

    pay.__doc__ = f"Pay someone.\n\nNote: at once.\n\n{section}\n\n{rest}"
    shape, description, takes_context = describe(pay)
    assert (description, takes_context) == (f"Pay someone.\n\nNote: at once.\n\n{rest}", False)
    assert shape.schema == {
        "type": "object",
        "properties": {
            "to": {"type": "string", "description": "Who gets it."},
            "cents": {"type": "integer", "description": "How much.", "default": 1},
        },
        "required": ["to"],
        "additionalProperties": False,
    }


def test_a_string_in_annotated_is_the_description():
    def tool(a: Annotated[int, "How many."] = None): ...  # noqa: RUF013

    assert describe(tool).shape.schema["properties"]["a"]["description"] == "How many."


def test_defaults_are_filled_in_parsed_and_never_shared():
    def tool(a: int, b: int = None, c: Path = "x", *, d: list[Any] = [[]]): ...  # noqa: B006, RUF013

    shape = describe(tool).shape
    shape.parse({"a": 1})["d"][0].append(1)
    parsed = shape.parse({"b": None, "a": "1"})
    assert parsed == {"a": 1, "b": None, "c": Path("x"), "d": [[]]}
    assert list(shape.dump(parsed).items()) == [("a", 1), ("b", None), ("c", "x"), ("d", [[]])]


def test_a_parameter_may_have_any_name():
    def tool(self: int, cl: int, converter: int, o: int, größe: int, build: int): ...

    arguments = dict.fromkeys(["self", "cl", "converter", "o", "größe", "build"], 1)
    assert describe(tool).shape.parse(arguments) == arguments


def test_a_function_without_parameters_takes_only_an_empty_object():
    shape, description, _ = describe(lambda: None)
    assert (shape.parse({}), description) == ({}, "")
    for value in ({"a": 1}, [], "", None):
        with pytest.raises(InvalidArguments):
            shape.parse(value)


@pytest.mark.parametrize("hint", [Context, Context[int], Context | None, "Context", "Context[Unimported]"])
def test_a_first_parameter_for_the_context_is_left_out(hint):
    def tool(ctx, /, a: int): ...

    tool.__annotations__["ctx"] = hint
    shape, _, takes_context = describe(tool)
    assert takes_context and list(shape.schema["properties"]) == ["a"]


def test_methods_wrappers_and_callable_objects_are_described_by_what_they_call():
    class Bank:
        def pay(self, ctx: Context, to: Path):
            """Pay."""

        __call__ = pay

    @functools.wraps(Bank().pay)
    def wrapper(*args, **kwargs): ...

    for fn in (Bank().pay, Bank(), wrapper, functools.partial(Bank.pay, Bank())):
        shape, description, takes_context = describe(fn)
        assert (shape.parse({"to": "a"}), description, takes_context) == ({"to": Path("a")}, "Pay.", True)


def test_what_a_partial_binds_is_hidden_from_the_model():
    def fetch(client, query: str, key: Unimported):
        """Fetch."""

    shape, description, _ = describe(functools.partial(fetch, object(), key="secret"))
    assert description == "Fetch." and "secret" not in str(shape.schema)
    assert shape.parse({"query": "q"}) == {"query": "q"}
    with pytest.raises(InvalidArguments, match='unknown key "key"'):
        shape.parse({"query": "q", "key": "other"})


def test_hints_may_name_classes_that_are_local_to_a_function():
    @dataclasses.dataclass
    class Leaf:
        n: int

    @dataclasses.dataclass
    class Node:
        leaf: Leaf
        next: Node | None = None

    def tool(node: Node): ...

    parsed = describe(tool).shape.parse({"node": {"leaf": {"n": 1}, "next": {"leaf": {"n": 2}}}})
    assert parsed == {"node": Node(Leaf(1), Node(Leaf(2)))}


def test_what_a_model_could_not_supply_is_refused_by_name():
    @dataclasses.dataclass
    class Holder:
        data: bytes

    def unannotated(bad): ...
    def starred(*bad: int): ...
    def double_starred(**bad: int): ...
    def positional(bad: int, /): ...
    def odd_default(bad: Any = print): ...
    def infinite_default(bad: float = 1e999): ...
    def wrong_default(bad: int = "many"): ...
    def inexpressible(bad: list[Holder]): ...
    def unresolved(bad: Unimported): ...
    def late_context(a: int, bad: Context): ...
    def keyword_context(*, bad: Context): ...

    for name, fn in list(locals().items()):
        if name != "Holder" and not name.startswith("@"):
            with pytest.raises(TypeError, match=rf"parameter 'bad' of {name}\(\)"):
                describe(fn)
