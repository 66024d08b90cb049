"""Rules in a TOML file, with conditions in CEL."""

import json
import sys

import pytest

import actors
from actors import Allow, Deny, NeedsApproval, Policy
from actors.messages import Message
from actors.testing import ScriptedModel, call


@actors.tool
def refund(amount: float, order: str = "A1") -> str:
    """Refund."""
    return "refunded"


@actors.tool
def look_up(order: str) -> str:
    """Look up."""
    return "found"


@pytest.fixture
def load(tmp_path):
    def load(text):
        path = tmp_path / "rules.toml"
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return Policy.from_file(path)

    return load


def rule(action="deny", **keys):
    lines = [f"{key} = {json.dumps(value)}" for key, value in {"action": action, **keys}.items()]
    return "\n".join(["[[rule]]", *lines, ""])


def state_of(agent="desk", **started):
    event = actors.events.RunStarted(run_id="r", agent=agent, prompt=Message("user", []), **started)
    return actors.RunState.from_events([event])


def verdict(policy, name="refund", state=None, **arguments):
    return policy(call(name, **arguments), state or state_of())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('default = "deny"', Deny),
        ('default = "ask"', NeedsApproval),
        (rule(tools="other"), Allow),
        (rule(), Deny),
        ('default = "deny"\n' + rule("allow", tools=["ref*"]), Allow),
        ('default = "deny"\n' + rule("allow") + rule("ask"), NeedsApproval),
        ('default = "allow"\n' + rule("ask") + rule("deny") + rule("allow"), Deny),
        ('default = "deny"\n' + rule("ask", when="false"), Deny),
        (rule(agents="desk"), Deny),
        (rule(agents=["billing", "sales_*"]), Allow),
    ],
)
def test_the_strictest_match_wins_and_the_default_is_for_no_match(load, text, expected):
    assert type(verdict(load(text))) is expected


def test_all_rules_that_ask_hold(load):
    policy = load(rule("ask", reason="large", expires_in="1d") + rule("ask", reason="new", expires_in=90))
    assert verdict(policy) == NeedsApproval("large; new", expires_in=90)


def test_approvers_are_read_and_the_requester_is_taken_from_the_run(load):
    policy = load(
        rule("ask")
        + """[rule.approvers]
        count = 2
        roles = ["finance"]
        exclude = "bot"
        exclude_from = "metadata.asked_by"
        escalate_after = "1h"
        escalate_to = "board"
        """
        + rule("ask")
        + 'approvers = [{ roles = "legal" }, { roles = "sales", exclude_from = "[owner, \'cy\']" }]'
    )
    state = state_of(metadata={"asked_by": "ann"}, owner="bo")
    assert verdict(policy, state=state).approvers == (
        actors.Approvers(
            2, roles=["finance"], exclude=["bot", "ann"], escalate_after=3600, escalate_to=["board"]
        ),
        actors.Approvers(roles=["legal"]),
        actors.Approvers(roles=["sales"], exclude=["bo", "cy"]),
    )


@pytest.mark.parametrize("metadata", [{}, {"by": None}, {"by": ""}, {"by": 7}, {"by": ["ann", {}]}])
def test_a_run_that_does_not_name_its_requester_is_denied(load, metadata):
    policy = load(rule("ask") + 'approvers = { exclude_from = "metadata.by" }')
    assert "rule 1 of rules.toml" in verdict(policy, state=state_of(metadata=metadata)).reason


def test_the_default_may_ask_as_a_rule_does(load):
    policy = load('default = { action = "ask", reason = "unlisted", expires_in = "2h" }')
    assert verdict(policy) == NeedsApproval("unlisted", expires_in=7200)


@pytest.mark.parametrize("amount", [150, 150.0])
@pytest.mark.parametrize(
    "when",
    [
        "arguments.amount > 100",
        "arguments.amount > 149.5",
        "arguments.amount == 150",
        "arguments.amount in [150, 200]",
        "arguments.amount / 100.0 > 1",
        "arguments.amount * arguments.count == 450",
        "int(arguments.amount) % 50 == 0",
        "arguments.amount == 150 && arguments['count'] == 3 && 'to' in arguments",
        "arguments.amount == 150 && arguments.size() == 5",
        "size(arguments.lines) + 1 == 3 && 2 * arguments.lines.size() == 4",
        "sum(arguments.lines.map(line, line.price)) == 3.5",
        "arguments.lines.exists(line, line.price > 2)",
        "arguments.id == 9007199254740993 && arguments.id != 9007199254740992",
        "arguments.to.lowerAscii().endsWith('@example.com') && arguments.to.matches(r'^\\w+@')",
        "!has(arguments.note) && arguments.to != 'arguments.x * 2' // arguments.y + 1",
        "metadata.tier == 'gold' && owner == 'ann' && agent == 'desk' && tool == 'refund'",
    ],
)
def test_a_condition_means_the_same_however_a_number_is_written(load, when, amount):
    arguments = {"count": 3, "lines": [{"price": 1}, {"price": 2.5}], "id": 2**53 + 1, "to": "Bo@Example.com"}
    state = state_of(metadata={"tier": "gold"}, owner="ann")
    assert verdict(load(rule("ask", when=when)), state=state, amount=amount, **arguments) == NeedsApproval()


@pytest.mark.parametrize("action", ["allow", "ask", "deny"])
@pytest.mark.parametrize(
    ("when", "cause"),
    [
        ("arguments.amuont > 100", "there is no 'amuont'"),
        ("metadata.tier == 'gold'", "there is no 'tier'"),
        ("metadata[arguments.text] == 1", "a key is missing"),
        ("arguments.text > 100", "not of the type"),
        ("arguments.nothing > 100", "not of the type"),
        ("arguments.text", "neither true nor false"),
        ("int(arguments.text) > 1", "it raised"),
        ("size(arguments.many.filter(one, one > 1)) > 1", "1,000 items at most"),
    ],
)
def test_a_condition_that_fails_denies_and_says_why_without_a_value(load, action, when, cause):
    policy = load('default = "allow"\n' + rule(action, name="limit", when=when))
    denial = verdict(policy, amount=1, text="hunter2", nothing=None, many=list(range(1001)))
    assert type(denial) is Deny
    assert "rule 1 ('limit') of rules.toml" in denial.reason
    assert cause in denial.reason
    assert "hunter2" not in denial.reason


def test_an_argument_that_a_condition_does_not_read_cannot_make_it_fail(load):
    policy = load(rule("ask", when="sum(arguments.few.map(one, one * 2.0)) == 6"))
    assert verdict(policy, few=[1, 2], many=list(range(5000)), odd="\ud800") == NeedsApproval()


def test_the_condition_of_another_tools_rule_is_not_evaluated(load):
    assert verdict(load(rule(tools="refund", when="arguments.amount > 1")), "look_up") == Allow()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (rule(when="arguments.amount >"), "when: it is not CEL, at column 19"),
        (rule(when="true and false"), "CEL has &&"),
        (rule(when="tool = 'pay'"), "CEL has &&, ||, ! and =="),
        (rule(when="amount > 100"), "no variable 'amount'"),
        (rule(when="arguments.lines.all(one, two > 1)"), "no variable 'two'"),
        (rule(when="arguments.to.lower() == 'a'"), "no function 'lower'"),
        (rule(when="arguments.amount * 2 > 100"), "write 2.0"),
        (rule(when="100 - arguments.amount > 1"), "write 100.0"),
        (rule(when="true || " * 300 + "true"), "may have 2,000"),
        (rule(when=True), "when: it must be text"),
        (rule(when=" "), "when: it must be text"),
        (rule(tool="refund"), "unknown key 'tool': did you mean tools?"),
        (rule(priority=1), "unknown key 'priority': the keys are name, tools"),
        (rule(default="deny"), "above the first [[rule]]"),
        (rule("block"), 'action: it must be "allow", "ask" or "deny", not \'block\''),
        ('[[rule]]\ntools = "pay"', "it has no action"),
        (rule(tools=[]), "matches nothing"),
        (rule(tools=[1]), "tools: it must be text"),
        (rule(tools="pay, refund"), "not one name"),
        (rule(tools="pay "), "ends with a space"),
        (rule(expires_in=5), 'expires_in needs action = "ask"'),
        (rule("ask", expires_in="soon"), "a number and a unit"),
        (rule("ask", expires_in=0), "above 0"),
        (rule("allow") + "approvers = {}", 'approvers needs action = "ask"'),
        (rule("ask", approvers=["ann"]), "approvers: it must be a table such as"),
        (rule("ask", approvers=[]), "approvers: it must be a table such as"),
        (rule("ask") + "approvers = { count = 0 }", "approvers: count= must be a whole number"),
        (rule("ask") + 'approvers = { role = "a" }', "did you mean roles?"),
        (rule("ask") + "approvers = { roles = [] }", "the list is empty"),
        (rule("ask") + 'approvers = { exclude = "ann, bo" }', "not one name"),
        (rule("ask") + 'approvers = { exclude = ["metadata.by"] }', "write exclude_from"),
        (rule("ask") + 'approvers = { exclude_from = "by" }', "exclude_from: there is no variable 'by'"),
        (rule("ask") + 'approvers = { escalate_after = "1h" }', "go together"),
        (rule("ask", expires_in=True), "above 0"),
    ],
)
def test_a_bad_rule_is_refused_with_its_number_and_the_cause(load, text, cause):
    with pytest.raises(ValueError, match=r"rules\.toml: rule 2: ") as refusal:
        load(rule(tools="other") + text)
    assert cause in str(refusal.value)
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "it has no rules"),
        (rule("allow"), "must say what holds for other calls"),
        ("[[rules]]", "did you mean rule?"),
        ('[rule]\naction = "deny"', "two pairs of brackets"),
        ("rule = [1]", "rule 1: it must be a table"),
        ('default = "block"', "default: it must be"),
        ('default = { action = "ask", tools = "pay" }', "default: unknown key 'tools'"),
        ("\ndefault = deny", "not TOML: Invalid value (at line 2"),
        ('default = "deny"'.encode("utf-16"), "not UTF-8"),
        pytest.param("#" * 2**21, "bytes at most", id="huge"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(load, text, cause):
    with pytest.raises(ValueError, match=r"rules\.toml: ") as refusal:
        load(text)
    assert cause in str(refusal.value)


def test_a_file_saved_on_windows_is_read(load):
    policy = load("\ufeff" + rule(when="arguments.amount > 1").replace("\n", "\r\n"))
    assert [type(verdict(policy, amount=amount)) for amount in (1, 2)] == [Allow, Deny]


def test_only_conditions_need_the_extra(load, monkeypatch):
    monkeypatch.setitem(sys.modules, "cel", None)
    assert type(verdict(load(rule()))) is Deny
    with pytest.raises(ImportError, match=r"trio-actors\[policy\]"):
        load(rule(when="true"))


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"tools": "issue_refund"}, "'issue_refund', which is not a tool of desk: look_up, refund"),
        ({"tools": "wire", "agents": "desk"}, "'wire', which is not a tool of desk"),
        ({"tools": "refnud", "agents": "*"}, "there is one named 'refund'"),
        ({"tools": "Refund*"}, "there is one named 'refund'"),
        ({"agents": "Desk"}, "matches no agent, and there is one named 'desk'"),
    ],
)
def test_a_misspelt_name_is_refused_when_the_agent_is_made(load, keys, cause):
    with pytest.raises(ValueError, match=r"rule 1 of rules\.toml") as refusal:
        actors.Agent("desk", tools=[refund, look_up], policy=load(rule(**keys)))
    assert cause in str(refusal.value)


@pytest.mark.parametrize("agents", ["billing", "*", ["desk", "billing"]])
def test_a_file_may_name_the_tools_of_other_agents(load, agents):
    policy = load(rule(tools="wire", agents=agents))
    assert actors.Agent("desk", tools=[refund], policy=policy).policies == (policy,)


async def test_a_rule_for_a_sub_agent_holds_for_its_calls_alone(load):
    helper = actors.Agent("helper", model=ScriptedModel(call("refund", amount=5), "done"), tools=[refund])
    policy = load(rule(agents="helper", tools="refund", reason="not for helpers"))
    model = ScriptedModel([call("helper", prompt="go"), call("refund", amount=5)], "done")
    agent = actors.Agent("desk", model=model, tools=[helper.as_tool(), refund], policy=policy)
    async with actors.open_runtime() as runtime:
        state = await runtime.run(agent, "go", run_id="r")
        below = await (await runtime.get("r~c1")).state()
    assert state.messages[2].tool_results[1].content == "refunded"
    assert "not for helpers" in below.messages[2].tool_results[0].text


async def test_each_policy_of_a_list_holds_and_sees_the_defaults_of_the_arguments(load):
    async def own(call, state):
        return call.arguments["amount"] != 2

    policy = load(rule(when="arguments.order == 'A1' && arguments.amount == 1"))
    agent = actors.Agent("desk", tools=[refund], policy=[own, policy])
    async with actors.open_runtime() as runtime:
        results = await runtime.call_tools(agent, [call("refund", amount=amount) for amount in (1, 2, 3)])
    assert [result.is_error for result in results] == [True, True, False]
