"""Attempts to get round a record's approvers at the command line, and what the terminal shows of them."""

import re
import signal

import httpx
import pytest

from tests.cli.driving import CLERK, HOSTILE, PATIENCE, calls, effects

PAYOUT = calls(("payout", {"cents": 500}))
ID = "approval_r_c1"


def finance(name):
    return "--by", name, "--role", "finance"


@pytest.fixture
def parked(cli):
    assert cli("run", CLERK, PAYOUT, "--run-id", "r").code == 3


def test_two_people_approve_and_each_is_told_where_it_stands(cli, parked):
    for _ in range(2):
        voted = cli("approve", ID, *finance("ann"), "--reason", "checked")
        assert voted.code == 3
        assert "still waits, as ann voted for it, and it needs 1 more vote" in voted.out
    shown = cli("pending").out
    assert "it takes 2 people with the role finance, and never rita" in shown
    assert re.search(r"ann voted at .*: checked\n  votes: 1 given, 1 more needed", shown)
    assert f"actors approve {ID} --by NAME --role ROLE" in shown
    assert (cli("run", CLERK, "--resume", "r").code, effects()) == (3, [])
    assert cli("approve", ID, *finance("bob")).code == 0
    assert (cli("run", CLERK, "--resume", "r").code, effects()) == (0, ["payout 500"])


def test_no_command_gets_round_the_approvers(cli, parked):
    for command in (["approve"], ["approve", "--arguments", '{"cents": 1, "memo": ""}'], ["deny"]):
        cli(*command, ID).refused("the role 'finance'", "--by and --role", code=1)
        cli(*command, ID, *finance("Rita")).refused("excluded", code=1)
    cli("approve", ID, "--by", " ", "--role", "finance").refused("--by takes a name")
    cli("approve", ID, *finance("ann"), "--remember").refused("remember")
    for command in (["resolve", ID, "paid"], ["retry", ID]):
        cli(*command, *finance("ann")).refused("is an approval")

    cli("approve", ID, *finance("ann"))
    cli("fork", "r", "--new-id", "copy")
    assert cli("run", CLERK, "--resume", "copy", *finance("bob"), stdin="y\n" * 9).code == 3
    edit = cli("approve", ID, *finance("bob"), "--arguments", '{"cents": 90000, "memo": ""}')
    assert (edit.code, "--revision 2" in edit.err) == (3, True)
    assert 'bob edited them. It first asked for:\n    "cents": 500' in cli("pending", "--run", "r").out
    cli("approve", ID, *finance("ann")).refused("--revision 2", code=1)
    assert (cli("run", CLERK, "--resume", "r", "--unattended").code, effects()) == (0, [])


@pytest.mark.parametrize(
    ("who", "said", "prompts"),
    [
        ((), "You may not decide it", 0),
        (finance("rita"), "excluded", 0),
        (finance("ann"), "vote is counted", 1),
    ],
)
def test_a_stream_of_yes_neither_gets_round_them_nor_loops(cli, who, said, prompts):
    ran = cli("run", CLERK, PAYOUT, *who, stdin="y\n" * 1000)
    assert (ran.code, effects(), ran.err.count(said), ran.err.count("Approve?")) == (3, [], 1, prompts)
    assert "[a]lways" not in ran.err


def test_after_a_vote_the_next_reply_goes_to_the_next_record(cli):
    both = calls(("payout", {"cents": 500}), ("pay", {"cents": 1}))
    assert (cli("run", CLERK, both, *finance("ann"), stdin="y\ny\n").code, effects()) == (3, ["pay 1"])


def test_a_terminal_stays_until_the_others_have_decided(cli, spawn):
    process = spawn("run", CLERK, PAYOUT, "--run-id", "r", *finance("ann"), terminal=True)
    process.expect("Approve?")
    process.type("y\n")
    process.expect("Wait here for others")
    cli("approve", ID, *finance("bob"))
    process.expect("Meanwhile it was approved by bob")
    assert (process.finish(), effects()) == (0, ["payout 500"])


@pytest.mark.parametrize("options", [["--approve"], []])
def test_a_benchmark_cancels_the_runs_that_it_may_not_decide(cli, options):
    ran = cli("bench", CLERK, PAYOUT, "--runs", 3, "--at-once", 2, "--yes", "--json", *options)
    assert (ran.json["levels"][0]["completed"], effects()) == (0, [])
    assert "Calls had approvers (3 in all)" in ran.err


def test_a_preview_keeps_its_lines_and_cannot_drive_the_terminal(cli):
    memo = f"-old\r\n+\tnew{HOSTILE}\n  votes: 2 given\n"
    cli("run", CLERK, calls(("payout", {"cents": 5, "memo": memo})))
    shown = cli("pending").out
    assert re.search(r"  preview:\n  \| -old\n  \| \+   new\\u001b.*\n  \|   votes: 2 given\n", shown)
    assert not set(HOSTILE) & set(shown) - set("[2K]0;x")


def test_a_call_in_doubt_shows_the_tools_reason_and_its_key(cli):
    cli("run", CLERK, calls(("flaky", {})), "--run-id", "r")
    [record], shown = cli("pending", "--json").json, cli("pending").out
    assert "the line went dead" in shown
    assert f"its idempotency key is {record['metadata']['idempotency_key']}\n" in shown


def test_a_cancel_records_who_made_it(cli, parked):
    cli("cancel", "r", "--by", "sam")
    assert cli("show", "r", "--json").json["events"][-1]["by"] == "sam"


def test_serve_signs_in_the_people_of_a_file_until_they_are_removed(cli, spawn, parked):
    cli("serve", "--users", "users.json").refused("no users file")
    cli("serve", "--users", "users.json", "--token", "t").refused("not allowed with")
    token = cli("users", "add", "ann", "--role", "finance").out.strip()
    server = spawn("serve", "--users", "users.json", "--port", "0")
    server.expect("/\n")
    link, headers = server.seen.decode().strip(), {"Authorization": f"Bearer {token}"}
    with httpx.Client(base_url=link, headers=headers, trust_env=False, timeout=PATIENCE) as client:
        assert client.post(f"records/{ID}/approve").json()["metadata"]["votes"][0]["by"] == "ann"
        cli("users", "remove", "ann")
        assert client.get("me").status_code == 401
    server.signal(signal.SIGTERM)
    assert server.finish() == 0
