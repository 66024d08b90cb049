import json

import httpx
import pytest
import trio

import actors
from actors.testing import call
from tests.cli import shop
from tests.cli.driving import CLERK, PAY, SHOP


def test_lists_filter(cli):
    cli("run", CLERK, PAY, "--run-id", "a", "--session", "s")
    cli("run", CLERK, PAY, "--run-id", "b", "--metadata", "user=ann")
    cli("run", f"{SHOP}:boss", "hello", "--run-id", "c")

    def listed(*words):
        return "".join(one["run_id"] for one in cli(*words, "--json").json)

    assert (listed("runs"), listed("pending")) == ("abc", "ab")
    assert listed("runs", "--agent", "boss") == listed("runs", "--status", "completed") == "c"
    assert listed("runs", "--session", "s") == listed("pending", "--session", "s") == "a"
    assert listed("runs", "--metadata", "user=ann") == listed("pending", "--run", "b") == "b"
    assert (listed("runs", "--limit", 2), listed("pending", "--run", "c")) == ("ab", "")
    assert [line.split()[:2] for line in cli("runs", "--limit", 1).out.splitlines()] == [
        ["RUN", "STATUS"],
        ["a", "awaiting_approval"],
    ]


def test_a_list_goes_past_its_first_page(cli):
    async def fill():
        async with actors.open_runtime("actors.db") as runtime:
            for _ in range(3):
                await runtime.start_tools(shop.clerk, [call("pay", cents=cents) for cents in range(400)])

    trio.run(fill)
    assert len({one["id"] for one in cli("pending", "--json").json}) == 1200
    assert len(cli("pending", "--json", "--limit", 1001).json) == 1001


def test_show_travels_in_time(cli):
    cli("run", CLERK, PAY, "--run-id", "r", stdin="y\n")
    now, then = cli("show", "r", "--json").json, cli("show", "r", "--at", 2, "--json").json
    assert (now["status"], then["status"]) == ("completed", "awaiting_approval")
    assert then["events"] == now["events"][:3]
    assert "pay needs approval" in cli("show", "r", "--at", 2).out
    assert [json.loads(line) for line in cli("show", "r", "--follow", "--json").out.splitlines()] == now[
        "events"
    ]
    cli("show", "r", "--at", 99).refused("has the events 0 to")


def test_json_is_what_the_http_routes_give(cli):
    cli("run", CLERK, PAY, "--run-id", "paid", "--session", "s", stdin="a\n")
    cli("run", CLERK, PAY, "--run-id", "waits")

    async def get(*paths):
        async with actors.open_runtime("actors.db", claim="none") as runtime:
            transport = httpx.ASGITransport(actors.http.app(runtime, authorize=lambda *_: "ann"))
            async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
                return [(await client.get(path)).raise_for_status().json() for path in paths]

    runs, records, grants, state, history = trio.run(
        get, "/runs", "/pending", "/sessions/s/grants", "/runs/waits", "/runs/waits/history"
    )
    assert cli("runs", "--json").json == runs["items"] != []
    [record], [served] = cli("pending", "--json").json, records["items"]
    assert record | {"why_not": None, "voted": False, "run": served["run"]} == served
    assert cli("grants", "s", "--json").json == grants["items"] != []
    assert cli("show", "waits", "--json").json == state | {"events": history["items"]}


def test_the_option_beats_the_environment_on_either_side_of_the_command(cli, monkeypatch):
    monkeypatch.setenv("ACTORS_JOURNAL", "env.db")
    cli("run", CLERK, "hello", "--run-id", "env")
    cli("--journal", "flag.db", "run", CLERK, "hello", "--run-id", "flag")
    assert [run["run_id"] for run in cli("runs", "--json").json] == ["env"]
    assert [run["run_id"] for run in cli("runs", "--json", "--journal=flag.db").json] == ["flag"]


def test_a_guarded_call_that_was_approved_is_shown_to_wait_for_its_caller(cli):
    async def ask():
        async with actors.open_runtime("actors.db") as runtime:
            agent = actors.Agent("clerk", policy=lambda *_: actors.NeedsApproval())
            with pytest.raises(actors.StillWaiting):
                await runtime.guard(agent, actors.testing.call("send"), None, run_id="r", wait=0)

    trio.run(ask)
    cli("approve", "approval_r_c1")
    assert cli("runs", "--status", "awaiting_caller").out.splitlines()[1].split()[:2] == [
        "r",
        "awaiting_caller",
    ]
    assert "once its caller asks for it again" in cli("show", "r").out
    cli("run", CLERK, "--resume", "r").refused("is a guarded call")
