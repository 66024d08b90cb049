"""Verdicts by the names of tools."""

import pytest

import actors
from actors import Allow, Deny, NeedsApproval, Policy
from actors.testing import ScriptedModel, call


@actors.tool
def pay() -> None:
    """Pay."""


def verdict(policy, name):
    return type(policy(call(name)))


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        (Policy(), Allow),
        (Policy(default="ask"), NeedsApproval),
        (Policy(default="deny"), Deny),
        (Policy(allow=["pay"], default="deny"), Allow),
        (Policy(allow=["pay"], ask=["*"]), NeedsApproval),
        (Policy(allow=["pay"], ask=["pay"], deny=["p*"]), Deny),
        (Policy(ask=["pay"], default="deny"), NeedsApproval),
    ],
)
def test_the_strictest_matching_rule_wins_and_the_default_is_for_no_match(policy, expected):
    assert verdict(policy, "pay") is expected


@pytest.mark.parametrize(
    ("pattern", "matches"),
    [
        ("pay", True),
        ("p?y", True),
        ("[op]ay", True),
        ("*", True),
        ("pa", False),
        ("ay", False),
        ("PAY", False),
        ("p.y", False),
    ],
)
def test_a_pattern_matches_the_whole_name_in_its_case(pattern, matches):
    assert verdict(Policy(deny=[pattern]), "pay") is (Deny if matches else Allow)


def test_one_name_is_not_taken_for_a_list_of_letters():
    assert Policy(deny="pay") == Policy(deny=["pay"])


def test_a_denial_names_the_tool():
    assert "pay" in Policy(default="deny")(call("pay")).reason


def test_a_rule_that_makes_no_sense_is_an_error():
    with pytest.raises(ValueError, match="default"):
        Policy(default="block")
    with pytest.raises(TypeError, match="names"):
        Policy(deny=[pay])


@pytest.mark.parametrize("rule", ["allow", "ask", "deny"])
def test_an_exact_name_that_is_no_tools_is_an_error_that_lists_the_tools(rule):
    with pytest.raises(ValueError, match=r"'pya'.*pay"):
        actors.Agent("a", tools=[pay], policy=Policy(**{rule: ["pay", "pya"]}))


def test_a_pattern_may_match_nothing_and_a_name_may_be_a_sub_agents_tool():
    child = actors.Agent("child", model=ScriptedModel("done"), tools=[pay])
    policy = Policy(deny=["delete_*", "pay"])
    assert actors.Agent("parent", tools=[child.as_tool()], policy=policy).policy is policy


@pytest.mark.parametrize("kind", [Deny, actors.Halt, actors.Replace, NeedsApproval])
def test_a_verdicts_words_are_text(kind):
    with pytest.raises(TypeError):
        kind(7)
