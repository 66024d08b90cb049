"""Defining a tool. What hints become is tested with the shapes."""

import functools

import attrs
import pytest

import actors
from actors.testing import call


async def refund(order: str, cents: int = 100) -> str:
    """Refund an order.

    Args:
        order: The order's number.
    """
    return f"{order}: {cents}"


def test_a_tool_takes_its_name_description_and_schema_from_the_function():
    tool = actors.tool(refund)
    assert (tool.name, tool.description) == ("refund", "Refund an order.")
    assert tool.spec == actors.abc.ToolSpec("refund", "Refund an order.", tool.schema)
    assert tool.schema["properties"] == {
        "order": {"type": "string", "description": "The order's number."},
        "cents": {"type": "integer", "default": 100},
    }
    assert (tool.schema["required"], tool.schema["additionalProperties"]) == (["order"], False)


def test_by_default_a_tool_is_a_write_that_needs_no_approval():
    for tool in (actors.tool(refund), actors.tool()(refund)):
        assert (tool.approval, tool.effect, tool.timeout, tool.alone) == (False, "write", None, False)


def test_options_replace_what_the_function_says():
    tool = actors.tool(name="give-back", description="", approval=True, effect="idempotent")(refund)
    assert (tool.name, tool.description, tool.approval, tool.effect) == ("give-back", "", True, "idempotent")


async def test_calling_a_tool_calls_its_function():
    assert await actors.tool(refund, approval=True)("7", cents=5) == "7: 5"


def test_a_tool_cannot_be_changed():
    with pytest.raises(attrs.exceptions.FrozenInstanceError):
        actors.tool(refund, approval=True).approval = False


def test_the_context_is_not_the_models_to_fill_in():
    @actors.tool
    def note(ctx: actors.ToolContext[str], text: str) -> None: ...

    assert list(note.schema["properties"]) == ["text"]


async def test_a_method_a_partial_and_a_callable_object_can_be_tools():
    class Till:
        async def add(self, cents: int) -> int:
            return cents + 1

        async def __call__(self, cents: int) -> int:
            return cents + 2

    tools = [
        actors.tool(Till().add),
        actors.tool(Till(), name="till"),
        actors.tool(functools.partial(refund, "7")),
    ]
    async with actors.open_runtime() as runtime:
        calls = [call(tool.name, cents=5) for tool in tools]
        results = await runtime.call_tools(actors.Agent("desk", tools=tools), calls)
    assert [result.content for result in results] == [6, 7, "7: 5"]


async def test_a_tool_from_a_schema_gets_only_arguments_that_fit():
    async def search(ctx, arguments):
        return [ctx.call_id, arguments]

    schema = {"type": "object", "properties": {"not-a-name": {"type": "integer", "minimum": 1}}}
    tool = actors.Tool.from_schema(search, name="search", schema=schema, effect="read")
    async with actors.open_runtime() as runtime:
        calls = [call("search", **{"not-a-name": n}) for n in (1, 0)]
        good, bad = await runtime.call_tools(actors.Agent("desk", tools=[tool]), calls)
    assert (tool.schema, good.content, bad.is_error) == (schema, ["c1", {"not-a-name": 1}], True)


@pytest.mark.parametrize(
    ("option", "value"),
    [
        *[("approval", value) for value in ("yes", "never", 1, 0, None, lambda: True, lambda a, b: True)],
        *[("effect", value) for value in ("readonly", None)],
        *[("timeout", value) for value in (-1, "30", True, float("nan"))],
        *[("name", value) for value in ("", "two words", "a.b", "x" * 65, "refund\n", 7)],
        ("alone", "yes"),
        ("grant_keys", ["folder"]),
        ("grant_keys", lambda: ["folder"]),
        ("description", 7),
    ],
)
def test_an_option_that_makes_no_sense_is_an_error_at_definition_that_names_it(option, value):
    with pytest.raises((TypeError, ValueError), match=option):
        actors.tool(refund, **{option: value})


def test_grant_keys_that_could_never_be_awaited_are_an_error_at_definition():
    async def folders(arguments):
        return ["folder"]

    with pytest.raises(TypeError, match="grant_keys"):
        actors.tool(refund, approval=True, grant_keys=folders)


def test_a_hint_that_json_cannot_express_is_an_error_that_names_the_parameter():
    def upload(name: str, socket: type[int]) -> None: ...

    with pytest.raises(TypeError, match="socket"):
        actors.tool(upload)


def test_what_cannot_be_a_tool_is_refused():
    async def pages():
        yield 1

    for misfit, cure in (
        (pages, "generator"),
        ("refund", "keyword"),
        (True, "keyword"),
        (lambda: 1, "name="),
    ):
        with pytest.raises((TypeError, ValueError), match=cure):
            actors.tool(misfit)


@pytest.mark.parametrize("wait", [actors.NeedsApproval, actors.NeedsInput, actors.NeedsResult])
def test_a_wait_checks_its_deadline_and_its_mode(wait):
    for options in ({"expires_in": -1}, {"expires_in": "1h"}, {"resume_mode": "again"}):
        with pytest.raises(ValueError):
            wait("Why?", **options)
    usual = "replay_tool_call" if wait is actors.NeedsApproval else "use_decision_as_tool_result"
    assert (wait("Why?").resume_mode, wait("Why?").expires_in) == (usual, None)


class Shop:
    stock = 1

    def __init__(self, stock):
        self.stock = stock

    @actors.tool(effect="read")
    async def count(self, ctx: actors.ToolContext, extra: int) -> int:
        """Count the stock."""
        return self.stock + extra

    @actors.tool
    def plain(self: "Shop") -> int:
        return self.stock

    @actors.tool
    @classmethod
    def usual(cls) -> int:
        return cls.stock

    @actors.tool
    @staticmethod
    async def double(number: int) -> int:
        return 2 * number

    shared = actors.tool(refund)


async def test_a_methods_tool_runs_on_the_instance_that_it_was_taken_from():
    class Branch(Shop):
        stock = 2

    shop, other = Shop(4), Branch(10)
    assert (shop.count.description, list(shop.count.schema["properties"])) == ("Count the stock.", ["extra"])
    assert (shop.plain(), Shop.plain(other), Branch.usual(), shop.shared is Shop.shared) == (4, 10, 2, True)
    calls = [call("count", extra=1), call("plain"), call("usual"), call("double", number=3)]
    async with actors.open_runtime() as runtime:
        for one, wanted in ((shop, [5, 4, 1, 6]), (other, [11, 10, 2, 6])):
            agent = actors.Agent(type(one).__name__, tools=[one.count, one.plain, one.usual, one.double])
            assert [result.content for result in await runtime.call_tools(agent, calls)] == wanted


def test_a_method_with_no_instance_is_refused_with_the_cure():
    with pytest.raises(TypeError, match="count in the tools of a is a method: take it from an instance"):
        actors.Agent("a", tools=[Shop.count])
