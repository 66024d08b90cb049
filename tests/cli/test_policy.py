"""--policy on the commands that run agents."""

from pathlib import Path

import pytest

from tests.cli.driving import CLERK, PAY, calls, effects

LIMIT = '[[rule]]\ntools = "pay"\nwhen = "arguments.cents > 100"\naction = "deny"\nreason = "too much"\n'
APP = """
import actors
from actors.testing import ScriptedModel, call

@actors.tool
def pay(cents: int) -> str:
    "Pay."
    return "paid"

model = ScriptedModel([call("pay", cents=cents) for cents in (1, 2, 500)], "done")
desk = actors.Agent("desk", model=model, tools=[pay], policy=lambda call, state: call.arguments["cents"] != 1)
both = [desk, actors.Agent("porter", model=model, tools=[actors.ask_user])]
"""


@pytest.mark.parametrize("agents", ["desk", "both"])
def test_the_file_holds_beside_the_agents_own_policy(cli, agents):
    Path("rules.toml").write_text(LIMIT)
    Path("app.py").write_text(APP)
    done = cli("run", f"app.py:{agents}", "go", "--policy", "rules.toml", "--run-id", "r")
    assert done.code == 0
    shown = cli("show", "r").out
    assert (shown.count("denied by policy"), shown.count("paid"), shown.count("too much")) == (1, 1, 1)


def test_the_command_to_go_on_keeps_the_file_and_a_stricter_one_stops_an_approved_call(cli):
    Path("rules.toml").write_text('default = "allow"')
    waiting = cli("run", CLERK, PAY, "--policy", "rules.toml", "--run-id", "r")
    assert "--policy rules.toml --resume r" in waiting.err
    assert cli("approve", cli("pending", "--json").json[0]["id"]).code == 0
    Path("rules.toml").write_text(LIMIT)
    assert cli("run", CLERK, "--policy", "rules.toml", "--resume", "r").code == 0
    assert effects() == []


@pytest.mark.parametrize(
    "command",
    [("run", CLERK, calls()), ("worker", CLERK), ("serve", CLERK), ("bench", CLERK, calls()), ("demo",)],
    ids=lambda command: command[0],
)
def test_a_bad_file_is_refused_before_a_journal_is_made(cli, command):
    cli(*command, "--policy", "rules.toml").refused("there is no file rules.toml")
    Path("rules.toml").write_text(LIMIT.replace("arguments.", ""))
    cli(*command, "--policy", "rules.toml").refused("rules.toml: rule 1: when: there is no variable 'cents'")
    Path("rules.toml").write_text(LIMIT.replace('"pay"', '"wire"'))
    cli(*command, "--policy", "rules.toml").refused("rule 1 of rules.toml names 'wire'")
    assert not Path("actors.db").exists()


def test_a_server_that_runs_no_agent_refuses_a_file_that_would_hold_for_nothing(cli):
    Path("rules.toml").write_text(LIMIT)
    cli("serve", "--policy", "rules.toml").refused("--policy holds for the agents that this command runs")
