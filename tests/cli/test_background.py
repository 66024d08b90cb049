"""Timers, background calls and compaction at the command line."""

import signal

import pytest
import trio

import actors
from tests.cli.driving import CLERK, PAY, SHOP, calls, effects
from tests.cli.test_run import printed_command

PATIENT = f"{SHOP}:patient"
WIRE = calls(("wire", {"cents": 5}))


@pytest.mark.parametrize("options", [[], ["--asyncio"]])
def test_it_asks_about_a_background_call_and_tells_of_the_run_that_its_outcome_starts(cli, options):
    ran = cli("run", PATIENT, WIRE, "--run-id", "r", *options, stdin="y\n")
    assert (ran.code, ran.out.splitlines()[1:], effects()) == (0, ["News: wired 5"], ["wire 5"])
    assert "run r~c1: started in the background" in ran.err
    assert "started by the outcome of wire" in ran.err
    assert "c1 goes on as r~c1" in cli("show", "r").out
    assert "a background call of r" in cli("show", "r~c1").out
    assert '[wire (r~c1) gave "wired 5"]' in cli("show", cli("runs", "--json").json[-1]["run_id"]).out


def test_it_asks_about_each_of_many_background_calls_and_of_their_sub_agents(cli):
    prompt = calls(*(("wire", {"cents": cents}) for cents in range(10)), ("clerk", {"prompt": PAY}))
    ran = cli("run", PATIENT, prompt, stdin="y\n" * 11)
    assert (ran.code, sorted(effects())) == (0, ["pay 500", *(f"wire {cents}" for cents in range(10))])
    assert {run["status"] for run in cli("runs", "--json").json} == {"completed"}


def test_it_says_which_background_call_is_left_and_its_commands_finish_it(cli):
    left = cli("run", PATIENT, WIRE, "--run-id", "r")
    assert left.code == 3
    assert "run r: completed\nbackground call r~c1: awaiting_approval\n" in left.err
    cli("run", PATIENT, "--resume", "r~c1").refused("a background call's", "resume the run r")
    assert cli(*printed_command(left, "approve")).code == 0
    resumed = cli(*printed_command(left, "run"))
    assert (resumed.code, resumed.out.splitlines()[-1], effects()) == (0, "News: wired 5", ["wire 5"])


def test_the_sessions_next_run_takes_up_its_background_call_and_an_unattended_one_denies_none(cli):
    cli("run", PATIENT, WIRE, "--session", "s")
    assert cli("run", PATIENT, "hello", "--session", "s", "--unattended").code == 0
    assert len(cli("pending", "--json").json) == 1
    ran = cli("run", PATIENT, "hello", "--session", "s", stdin="y\n")
    assert (ran.code, ran.out.splitlines()[1:]) == (0, ["News: wired 5"])


def test_a_prompt_does_not_hang_behind_an_outcomes_run_that_nobody_works_on(cli):
    left = cli("run", PATIENT, WIRE, "--session", "s")
    cli(*printed_command(left, "deny"))
    ran = cli("run", PATIENT, "hello", "--session", "s")
    assert (ran.code, ran.out.count("News: "), effects()) == (0, 1, [])


def test_an_unattended_run_that_queues_behind_an_outcomes_waiting_run_says_so_and_leaves(cli):
    assert cli("run", PATIENT, calls(("wire", {"cents": 99})), "--session", "s", stdin="y\n").code == 3
    ran = cli("run", PATIENT, "hello", "--session", "s", "--unattended")
    assert (ran.code, "queued until its session is free" in ran.err) == (3, True)
    assert cli(*printed_command(ran, "approve")).code == 0
    assert (cli(*printed_command(ran, "run")).code, effects()) == (0, ["wire 99", "pay 1"])


def test_ctrl_c_leaves_the_background_call_of_a_run_that_has_ended(cli, spawn):
    process = spawn("run", PATIENT, WIRE)
    process.expect("Approve?")
    process.signal(signal.SIGINT)
    process.expect("To decide:")
    assert (process.finish(), len(cli("pending", "--json").json)) == (130, 1)


@pytest.mark.parametrize("tool", ["nap", "remind"])
def test_a_timer_that_is_due_soon_is_waited_for_and_a_later_one_is_left(cli, tool):
    soon = cli("run", PATIENT, calls((tool, {"seconds": 0.2})))
    assert (soon.code, "woke_at" in soon.out) == (0, True)
    late = cli("run", PATIENT, calls((tool, {"seconds": 86_400})), stdin="y\n")
    assert (late.code, "To decide" in late.err, "--resume" in late.err) == (3, False, True)
    listed = cli("pending").out
    assert (", wakes " in listed, listed.splitlines()[1:]) == (True, [f"  {tool} sleeps"])


def test_a_compaction_is_told_of_and_shown(cli):
    for name in ("first", "second"):
        ran = cli("run", f"{SHOP}:terse", "Hello " * 20, "--session", "s", "--run-id", name)
    for text in (ran.err, cli("show", "second").out):
        assert 'summed up as "They said hello."' in text


@pytest.mark.parametrize(("reply", "answer"), [("2", "blue"), ("teal", "teal"), ("7", "7")])
def test_a_choice_with_free_text_takes_a_number_or_any_words(cli, reply, answer):
    question = calls(("ask", {"schema": {"type": "string", "examples": ["red", "blue"]}}))
    ran = cli("run", CLERK, question, stdin=f"{reply}\n")
    assert '2) "blue"\n    or an answer in your own words' in ran.err
    assert ran.out == f"Results: {answer}\n"


def test_a_fork_takes_a_session_and_keeps_grants_when_asked_to(cli):
    cli("run", CLERK, PAY, "--run-id", "r", "--session", "s", stdin="a\n")
    cli("fork", "r", "--session", "kept", "--keep-grants")
    cli("fork", "r", "--session", "bare")
    assert [len(cli("grants", name, "--json").json) for name in ("kept", "bare")] == [1, 0]


def test_a_hosts_grant_is_listed_before_its_session_has_a_run(cli):
    async def grant():
        async with actors.open_runtime("actors.db") as runtime:
            await runtime.grant("s", "any", agent="clerk", tool="pay")

    trio.run(grant)
    assert cli("grants", "s").out == "any  pay (every call that offers this key)\n"
