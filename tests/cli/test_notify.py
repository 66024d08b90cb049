"""--notify on the commands that open records."""

import re
import signal
from pathlib import Path

import pytest

from tests.cli.driving import CLERK, PAY
from tests.notify.receivers import SECRET, serving


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("ACTORS_WEBHOOK_SECRET", SECRET)
    with serving() as server:
        yield server


@pytest.mark.parametrize("loop", [(), ("--asyncio",)])
def test_a_run_that_is_left_waiting_has_been_announced(cli, server, loop):
    options = ("--notify", server.url, "--notify-arguments", "--inbox-url", "https://desk.example")
    done = cli("run", CLERK, PAY, "--run-id", "r", *options, *loop)
    [webhook] = server.webhooks()
    assert webhook["data"]["url"] == "https://desk.example/#/records/approval_r_c1"
    assert webhook["data"]["arguments"] == {"cents": 500, "memo": ""}
    assert server.url not in done.out + done.err


def test_a_server_links_to_its_own_inbox_and_a_worker_takes_over_when_it_is_killed(
    cli, spawn, server, monkeypatch
):
    host = spawn("serve", CLERK, "--port", "0", "--notify", server.url)
    host.expect("?token=")
    server.answering.clear()
    cli("run", CLERK, PAY, "--run-id", "r")
    first = server.next_webhook()
    address = re.search(r"http://127\.0\.0\.1:\d+", host.seen.decode())[0]
    assert first["data"]["url"] == f"{address}/#/records/approval_r_c1"

    monkeypatch.setenv("ACTORS_NOTIFY", server.url)
    worker = spawn("worker", CLERK)
    worker.expect("Working on")
    host.signal(signal.SIGKILL)
    server.answering.set()
    assert server.next_webhook()["id"] == first["id"]
    cli("deny", "approval_r_c1")
    assert server.next_webhook()["type"] == "record.settled"
    worker.signal(signal.SIGTERM)
    assert (worker.finish(), server.webhooks()) == (0, [])


@pytest.mark.parametrize(
    "command", [("run", CLERK, PAY), ("worker", CLERK), ("serve", CLERK)], ids=lambda one: one[0]
)
def test_bad_options_are_refused_before_a_journal_is_made(cli, command, monkeypatch):
    monkeypatch.delenv("ACTORS_WEBHOOK_SECRET", raising=False)
    good = ("--notify", "json://127.0.0.1/")
    cli(*command, *good, "--notify", "http://127.0.0.1/").refused(
        "--notify number 2", "ACTORS_WEBHOOK_SECRET"
    )
    cli(*command, *good, "--inbox-url", "desk.example").refused("--inbox-url: the inbox's address")
    cli(*command, "--notify-arguments").refused("need --notify URL")
    assert not Path("actors.db").exists()
