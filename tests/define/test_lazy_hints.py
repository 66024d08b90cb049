"""From Python 3.14 a hint is evaluated when it is asked for, so it may name what only a type checker imports."""

import dataclasses
import sys
from typing import TYPE_CHECKING, Final, TypedDict

import pytest
from typing_extensions import ReadOnly

import actors

if TYPE_CHECKING:
    from decimal import Decimal as Unimported

    from actors import ToolContext

lazy = pytest.mark.skipif(sys.version_info < (3, 14), reason="hints are evaluated at once before 3.14")


@lazy
def test_a_tool_may_name_unimported_types_where_no_model_supplies_them():
    def whole(ctx: ToolContext, count: int) -> Unimported: ...
    def both(ctx: ToolContext[Unimported], count: int): ...
    def argument(ctx: actors.ToolContext[Unimported], count: int): ...
    def optional(ctx: actors.ToolContext[Unimported] | None, count: int): ...

    for function in (whole, both, argument, optional):
        tool = actors.tool(function)
        assert (tool.takes_context, tool.shape.parse({"count": 1})) == (True, {"count": 1})


@lazy
def test_so_may_a_policy_a_predicate_and_a_field_that_is_not_passed():
    @dataclasses.dataclass
    class Line:
        count: int
        total: Unimported = dataclasses.field(init=False, default=None)

    def policy(call: Unimported, state: Unimported): ...
    def is_large(arguments: Unimported): ...
    def order(line: Line): ...

    tool = actors.tool(order, approval=is_large)
    assert actors.Agent("shop", tools=[tool], policy=policy).policy is policy
    assert tool.shape.parse({"line": {"count": 1}}) == {"line": Line(1)}


@lazy
def test_an_unimported_type_that_a_model_must_supply_is_refused_by_name():
    class Row(TypedDict):
        price: Unimported

    def bare(bad: Unimported): ...
    def inside(bad: list[Unimported]): ...
    def field(bad: Row): ...

    for function in (bare, inside, field):
        with pytest.raises(TypeError, match=r"parameter 'bad'.*Unimported"):
            actors.tool(function)


def test_a_qualifier_of_a_field_is_looked_through():
    class Row(TypedDict):
        count: ReadOnly[int]

    @dataclasses.dataclass
    class Sheet:
        row: Final[Row]

    def read(sheet: Sheet): ...

    assert actors.tool(read).shape.parse({"sheet": {"row": {"count": 1}}}) == {"sheet": Sheet({"count": 1})}
