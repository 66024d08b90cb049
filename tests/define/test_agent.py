"""What can be known to be wrong with an agent is an error where it is defined."""

import pytest

import actors
from actors.testing import ScriptedModel


@actors.tool
def look() -> None:
    """Look."""


async def async_tools(state):
    return []


MODEL = ScriptedModel("done")


def test_an_agent_needs_only_a_name():
    agent = actors.Agent("desk")
    assert (agent.model, agent.tools, agent.instructions, agent.policy) == (None, (), "", None)
    assert (agent.budget, agent.guardrails, agent.approval_expires_in) == (actors.Budget(steps=100), (), None)


def test_an_agent_keeps_its_own_copy_of_its_tools():
    tools = [look]
    agents = [actors.Agent("a", tools=tools), actors.Agent("a", tools=iter(tools))]
    tools.clear()
    assert [agent.tools for agent in agents] == [(look,), (look,)]


@pytest.mark.parametrize("name", ["", None, 7, "x" * 1000, "a\0b"])
def test_a_name_must_be_short_text(name):
    with pytest.raises(ValueError, match="name"):
        actors.Agent(name)


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("model", "gpt-4o"),
        ("model", lambda: MODEL),
        ("model", async_tools),
        ("tools", look),
        ("tools", ["look"]),
        ("tools", lambda: [look]),
        ("tools", async_tools),
        ("instructions", ["Be brief."]),
        ("instructions", lambda: "Be brief."),
        ("policy", "ask"),
        ("policy", actors.Deny("all")),
        ("policy", lambda call: True),
        ("policy", lambda call, state, extra: True),
        ("budget", 100),
        ("guardrails", [lambda text: None]),
        ("guardrails", lambda text, state: None),
        ("approval_expires_in", -1),
        ("approval_expires_in", "1h"),
        ("prepare", lambda messages: messages),
    ],
)
def test_an_option_that_makes_no_sense_is_named(option, value):
    with pytest.raises((TypeError, ValueError), match=option.rstrip("s")):
        actors.Agent("a", **{option: value})


@pytest.mark.parametrize("output", [{"type": "whole"}, type[int], "Verdict"])
def test_an_output_must_be_a_type_with_a_json_form_or_a_schema(output):
    with pytest.raises((TypeError, ValueError)):
        actors.Agent("a", output=output)


def test_something_in_place_of_a_tool_is_told_how_to_become_one():
    for misfit, cure in ((look.function, "@actors.tool"), (actors.Agent("b", model=MODEL), "as_tool")):
        with pytest.raises(TypeError, match=cure):
            actors.Agent("a", tools=[misfit])


def test_two_tools_may_not_share_a_name():
    with pytest.raises(ValueError, match="two tools named 'look'"):
        actors.Agent("a", tools=[look, actors.tool(look.function, approval=True)])


def test_as_a_tool_an_agent_has_its_own_name_and_takes_a_prompt():
    tool = actors.Agent("researcher", model=MODEL).as_tool()
    assert (tool.name, list(tool.schema["properties"]), tool.schema["required"]) == (
        "researcher",
        ["prompt"],
        ["prompt"],
    )


def test_an_agent_that_cannot_be_a_tool_says_why():
    with pytest.raises(ValueError, match="no model"):
        actors.Agent("desk").as_tool()
    spaced = actors.Agent("Help desk", model=MODEL)
    with pytest.raises(ValueError, match="name="):
        spaced.as_tool()
    assert spaced.as_tool(name="help").name == "help"


@pytest.mark.parametrize(
    ("field", "value"),
    [("steps", -1), ("steps", 1.5), ("tokens", True), ("cost_usd", "1"), ("seconds", float("nan"))],
)
def test_a_budget_takes_only_amounts(field, value):
    with pytest.raises(ValueError, match=field):
        actors.Budget(**{field: value})
