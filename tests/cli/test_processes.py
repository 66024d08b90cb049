"""What only a process of its own can show: signals, a terminal, pipes, and a second process beside it."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import httpx
import pytest
import trio

import actors
from tests.cli.driving import CLERK, PATIENCE, PAY, SHOP, calls, effects, eventually
from tests.models.wire import Turn, serve

HOLD = calls(("hold", {}))


def status(cli, run_id="r"):
    return cli("show", run_id, "--json").json["status"]


def test_one_process_is_killed_a_second_approves_and_a_third_finishes(spawn):
    first = spawn("run", CLERK, PAY, "--run-id", "r")
    first.expect("Approve?")
    first.signal(signal.SIGKILL)
    assert first.finish() == -signal.SIGKILL
    assert (spawn("approve", "approval_r_c1").finish(), effects()) == (0, [])
    assert (spawn("run", CLERK, "--resume", "r").finish(), effects()) == (0, ["pay 500"])


@pytest.mark.parametrize(
    ("wait", "options"),
    [(0, []), (actors.Limits().sleep_after + 0.5, []), (0, ["--asyncio"])],
    ids=["awake", "asleep", "asyncio"],
)
def test_ctrl_c_cancels_a_run_that_waits(cli, spawn, wait, options):
    process = spawn("run", CLERK, PAY, "--run-id", "r", *options, terminal=True)
    process.expect("Approve?")
    time.sleep(wait)
    process.signal(signal.SIGINT)
    assert (process.finish(), status(cli), effects()) == (130, "cancelled", [])
    assert "Request cancelled while awaiting approval" in cli("show", "r").out
    cli("approve", "approval_r_c1").refused("already cancelled", code=1)
    assert os.listdir() == ["actors.db"]


def test_asyncio_needs_none_of_the_signal_calls_that_windows_lacks(cli, spawn, monkeypatch, tmp_path_factory):
    folder = tmp_path_factory.mktemp("windows")
    (folder / "sitecustomize.py").write_text(
        "import asyncio, signal\n"
        "asyncio.SelectorEventLoop.add_signal_handler = asyncio.AbstractEventLoop.add_signal_handler\n"
        "del signal.SIGHUP\n"
        "print('as on Windows', flush=True)\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    process = spawn("run", CLERK, PAY, "--run-id", "r", "--asyncio")
    process.expect("as on Windows")
    process.expect("Approve?")
    process.signal(signal.SIGINT)
    assert (process.finish(), status(cli)) == (130, "cancelled")


def test_text_is_printed_as_it_comes_and_kept_after_ctrl_c(cli, spawn):
    with serve(Turn("So far so", fault="stall")) as server:
        process = spawn("run", "--model", "m", "--base-url", server.url, "hi", "--run-id", "r")
        process.expect("So far so")
        process.signal(signal.SIGINT)
        assert process.finish() == 130
    assert cli("show", "r", "--json").json["events"][-1]["streamed"] == "So far so"


def test_sigterm_is_not_a_cancel(cli, spawn):
    process = spawn("run", CLERK, PAY, "--run-id", "r")
    process.expect("Approve?")
    process.signal(signal.SIGTERM)
    process.expect("--resume r")
    assert (process.finish(), status(cli)) == (143, "awaiting_approval")


def test_a_terminal_asks_again_after_a_slip_and_ctrl_d_leaves(cli, spawn):
    process = spawn("run", CLERK, calls(("pay", {"cents": 1}), ("pay", {"cents": 2})), terminal=True)
    for shown, typed in [
        ('"cents": 1', "ok\n"),
        ("Not accepted", "\n"),
        ('"cents": 2', "y\n"),
        ('"cents": 1', "\x04"),
    ]:
        process.expect(shown)
        process.expect("JSON: ")
        process.type(typed)
    assert (process.finish(), effects()) == (3, ["pay 2"])


def test_a_reply_meant_for_a_withdrawn_prompt_never_lands_on_the_next(cli, spawn):
    prompt = calls(("pay", {"cents": 1}), ("pay", {"cents": 2}))
    process = spawn("run", CLERK, prompt, "--run-id", "r", terminal=True)
    process.expect("JSON: ")
    process.type("y")
    cli("approve", "approval_r_c1", "--by", "ann")
    process.expect("approved by ann")
    process.expect("JSON: ")
    process.type("\n")
    process.expect("JSON: ")
    cli("cancel", "r")
    assert (process.finish(), effects()) == (1, ["pay 1"])


def test_an_amendment_is_shown_before_it_can_be_approved(spawn):
    async def amend():
        async with actors.open_runtime("actors.db") as runtime:
            await runtime.amend("approval_r_c1", arguments={"cents": 9, "memo": ""})

    process = spawn("run", CLERK, PAY, "--run-id", "r")
    process.expect("JSON: ")
    trio.run(amend)
    process.expect('"cents": 9')
    process.type("y\n")
    assert (process.finish(), effects()) == (0, ["pay 9"])


def test_a_prompt_ends_at_its_deadline(spawn):
    process = spawn("run", f"{SHOP}:hasty", PAY)
    process.expect("not approved (expired)")
    assert process.finish() == 0


def test_a_worker_continues_runs_and_finishes_its_tool_before_it_stops(cli, spawn):
    cli("run", CLERK, PAY, "--run-id", "r")
    follower = spawn("show", "r", "--follow")
    worker = spawn("worker", f"{SHOP}:both", "--lease", "5", "--awake-runs", "2")
    follower.expect("approval_requested")
    cli("approve", "approval_r_c1")
    follower.expect("run r: completed")
    trio.run(start_holding)
    eventually(lambda: "hold" in effects())
    worker.signal(signal.SIGTERM)
    worker.expect("Stopping")
    Path("release").touch()
    assert (worker.finish(), follower.finish(), status(cli, "held")) == (0, 0, "completed")


def test_a_second_signal_starts_nothing_more_and_leaves_the_run_resumable(cli, spawn):
    trio.run(start_holding)
    worker = spawn("worker", CLERK)
    eventually(lambda: "hold" in effects())
    worker.signal(signal.SIGTERM)
    worker.expect("Stopping")
    worker.signal(signal.SIGTERM)
    worker.expect("Starting nothing more")
    Path("release").touch()
    assert (worker.finish(), status(cli, "held")) == (0, "running")
    assert (cli("run", CLERK, "--resume", "held").out, effects()) == ("Results: released\n", ["hold"])


async def start_holding():
    from tests.cli.shop import clerk

    async with actors.open_runtime("actors.db", claim="none") as runtime:
        await runtime.start(clerk, HOLD, run_id="held")


@pytest.mark.parametrize("options", [[], [CLERK, "--asyncio"]], ids=["records", "asyncio"])
def test_serve_prints_a_link_and_wants_its_token(cli, spawn, options):
    cli("run", CLERK, PAY, "--run-id", "r")
    server = spawn("serve", *options, "--port", "0")
    server.expect("\n")
    base, token = re.search(r"(http://127.0.0.1:\d+)\S*token=(\S+)", server.seen.decode()).groups()
    with httpx.Client(base_url=base, trust_env=False, timeout=PATIENCE) as client:
        assert client.get("/pending").status_code == 401
        assert "approval_r_c1" in client.get("/pending", headers={"Authorization": f"Bearer {token}"}).text
    server.signal(signal.SIGTERM)
    assert server.finish() == 0


@pytest.mark.parametrize("words", [["runs"], ["export"], ["run", CLERK, "hello"]], ids=lambda words: words[0])
def test_a_broken_pipe_ends_quietly(cli, words):
    cli("run", CLERK, "hello")
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing) as stdout:
        ended = subprocess.run(
            [sys.executable, "-m", "actors", *words], stdout=stdout, stderr=subprocess.PIPE
        )
    assert ended.returncode == 141
    assert re.fullmatch(rb"(run \w+: started\n)?", ended.stderr)


def test_a_progress_bar_is_drawn_only_on_a_terminal(cli, spawn):
    cli("run", CLERK, "hello")
    assert cli("check").err == ""
    process = spawn("check", terminal=True)
    process.expect("#] 100%")
    assert process.finish() == 0
