"""Notices reach real receivers on loopback. Sending takes threads, so the clock is the real one."""

import asyncio
import email
import email.policy
import json
import logging
import socket
import sys

import anyio
import pytest
import trio
from aiosmtpd.controller import Controller

import actors
from actors.notify import Receiver, announcing
from actors.testing import call
from tests.notify.receivers import serving

INBOX = "https://desk.example/agents"
HOSTILE = "<!channel> @everyone [pay](https://evil.example/x)\nhttps://desk.example/agents/#/records/other"


@actors.tool(approval=True)
def pay(cents: int, memo: str = "") -> str:
    """Pay."""
    return "paid"


@actors.tool
def lose() -> str:
    """Lose the reply."""
    raise actors.OutcomeUnknown("the line went dead")


def policy(call, state):
    if call.name == "pay" and call.arguments["cents"] > 1000:
        rule = actors.Approvers(2, roles=["finance"], escalate_after=0.05, escalate_to=["board"])
        return actors.NeedsApproval("a large sum", rule)
    return True


clerk = actors.Agent("clerk", tools=[pay, lose, actors.ask_user], policy=policy)


async def ask(runtime, run_id, name="pay", **arguments):
    run = await runtime.start_tools(clerk, [call(name, **arguments)], run_id=run_id)
    return (await run.settle()).pending[0]


def told(webhooks):
    return [(one["type"].removeprefix("record."), one["data"]["run_id"]) for one in webhooks]


@pytest.mark.parametrize("loop", ["trio", "asyncio"])
def test_a_signed_webhook_tells_of_a_record_that_opens_escalates_and_ends(server, loop):
    async def main():
        opening = actors.open_runtime() if loop == "trio" else actors.aio.open_runtime()
        async with opening as runtime, announcing(runtime, server.url, base_url=INBOX + "/"):
            record = await ask(runtime, "order #7/é", cents=5000, memo="private")
            early = [await server.webhook(), await server.webhook()]
            await runtime.approve(record, by=actors.Approver("ann", roles=["finance"]))
            await runtime.approve(record, by=actors.Approver("bo", roles=["board"]))
        return record, [*early, *server.webhooks()]

    record, webhooks = trio.run(main) if loop == "trio" else asyncio.run(main())
    assert [kind for kind, _ in told(webhooks)] == ["opened", "escalated", "settled"]
    opened, escalated, settled = (one["data"] for one in webhooks)
    assert opened["url"] == f"{INBOX}/#/records/approval_order%20%237%2F%C3%A9_c1"
    assert (opened["id"], opened["tool"], opened["reason"]) == (record.id, "pay", "a large sum")
    assert (escalated["roles"], escalated["votes_needed"]) == (["finance", "board"], 2)
    assert (settled["status"], settled["by"]) == ("approved", ["ann", "bo"])
    assert len({one["id"] for one in webhooks}) == 3
    assert "private" not in json.dumps(webhooks)


@pytest.mark.parametrize("arguments", [False, True])
async def test_arguments_and_questions_are_sent_only_if_asked_for(server, arguments):
    async with (
        actors.open_runtime() as runtime,
        announcing(runtime, Receiver(server.url, arguments=arguments)),
    ):
        await ask(runtime, "a", cents=5, memo="private \ud800")
        await ask(runtime, "b", "ask_user", question="private?")
        await ask(runtime, "c", cents=5, memo="private" * 10_000)
        await ask(runtime, "d", "lose")
    data = [one["data"] for one in server.webhooks()]
    assert [one["kind"] for one in data] == ["approval", "input", "approval", "in_doubt"]
    assert ["private" in json.dumps(one) for one in data] == [arguments, arguments, False, False]
    assert data[2].get("left_out") == (["arguments"] if arguments else None)


async def test_a_receiver_hears_only_of_its_kinds(server):
    async with (
        actors.open_runtime() as runtime,
        announcing(runtime, Receiver(server.url, kinds=["in_doubt"])),
    ):
        await ask(runtime, "a", cents=5)
        await ask(runtime, "b", "lose")
    assert told(server.webhooks()) == [("opened", "b")]


async def test_a_refused_notice_is_sent_again_with_its_id_and_a_redirect_is_not_followed(server, caplog):
    server.statuses = [503, 302, 401]
    async with actors.open_runtime() as runtime, announcing(runtime, server.url):
        await ask(runtime, "a", cents=5)
        await ask(runtime, "b", cents=5)
        webhooks = [await server.webhook() for _ in range(5)]
    assert [run_id for _, run_id in told(webhooks)] == list("aaaab")
    assert len({one["id"] for one in webhooks[:4]}) == 1
    assert "HTTP 401, for the record 'approval_a_c1'" in caplog.text
    assert server.webhooks() == []


async def test_a_receiver_that_hangs_holds_up_no_run_and_no_other_and_catches_up_after_a_restart(
    server, tmp_path, monkeypatch
):
    with serving() as hung:
        hung.answering.clear()
        with monkeypatch.context() as patch:
            patch.setattr("actors.notify._announcing.LEAVE_TIMEOUT", 0)
            async with actors.open_runtime(tmp_path / "runs.db") as runtime:
                await ask(runtime, "before", cents=5)
                async with announcing(runtime, [hung.url, server.url]):
                    await runtime.approve(await ask(runtime, "a", cents=5))
                    assert (await (await runtime.get("a")).wait()).status == "completed"
                    expected = told([await server.webhook(), await server.webhook()])
                    first = await hung.webhook()
        hung.answering.set()
        async with actors.open_runtime(tmp_path / "runs.db") as runtime, announcing(runtime, hung.url):
            pass
        late = hung.webhooks()
    assert told(late) == expected == [("opened", "a"), ("settled", "a")]
    assert (late[0]["id"], late[0]["data"]["status"]) == (first["id"], "approved")


async def test_several_workers_send_each_notice_once(server, journal):
    async def work(name):
        async with actors.open_runtime(journal) as runtime, announcing(runtime, server.url):
            for number in range(5):
                await runtime.deny(await ask(runtime, f"{name}{number}", cents=5))

    async with trio.open_nursery() as nursery:
        for name in "abc":
            nursery.start_soon(work, name)
    runs = [f"{name}{number}" for name in "abc" for number in range(5)]
    assert sorted(told(server.webhooks())) == [(kind, run) for kind in ("opened", "settled") for run in runs]


async def test_apprise_gets_one_link_and_no_mention(server):
    receiver = Receiver(f"json://{server.address}/chat", arguments=True)
    async with actors.open_runtime() as runtime, announcing(runtime, receiver, base_url=INBOX):
        record = await ask(runtime, "a", cents=5, memo=HOSTILE)
        opened = await server.message()
        await runtime.deny(record, by="@here")
    settled = await server.message()
    assert (opened["title"], settled["title"]) == ("Approval needed: pay (clerk)", "Denied: pay (clerk)")
    for message in (opened, settled):
        link, *rest = message["message"].splitlines()
        assert link == f"{INBOX}/#/records/{record.id}"
        assert "(at)everyone" in rest[-1]
        assert not any(mark in "".join(rest) for mark in ("@", "<", "://", "](", ".example"))
    assert "By: (at)here" in settled["message"]


async def test_a_service_that_reads_markdown_gets_a_link_that_is_not_escaped(server):
    url = f"gotify://{server.address}/token?format=markdown"
    async with actors.open_runtime() as runtime, announcing(runtime, url, base_url=INBOX):
        record = await ask(runtime, "a", cents=5)
    assert (await server.message())["message"] == f"[Open the record]({INBOX}/#/records/{record.id})"


async def test_a_notice_that_is_too_long_for_its_service_goes_in_parts(server, monkeypatch):
    receiver = Receiver(f"json://{server.address}/chat", arguments=True)
    monkeypatch.setattr(type(receiver._sender._service), "body_maxlen", 400)
    async with actors.open_runtime() as runtime, announcing(runtime, receiver, base_url=INBOX):
        record = await ask(runtime, "a", cents=5, memo="@ " * 2000)
    parts = [(await server.message())["message"]]
    while not parts[-1].endswith("characters)"):
        parts.append((await server.message())["message"])
    assert parts[0].splitlines()[0] == f"{INBOX}/#/records/{record.id}"
    assert max(map(len, parts)) <= 400 < sum(map(len, parts)) < 800


async def test_apprise_sends_mail():
    class Mailbox(list):
        async def handle_DATA(self, server, session, envelope):
            self.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
            return "250 OK"

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    smtp = Controller(mailbox := Mailbox(), hostname="127.0.0.1", port=port, ready_timeout=60)
    smtp.start()
    try:
        url = f"mailto://127.0.0.1:{port}?from=desk@example.com&to=finance@example.com&mode=insecure"
        async with actors.open_runtime() as runtime, announcing(runtime, url, base_url=INBOX):
            record = await ask(runtime, "a", cents=5)
    finally:
        smtp.stop()
    [mail] = mailbox
    assert mail["subject"].endswith(": pay (clerk)")
    assert f"{INBOX}/#/records/{record.id}" in mail.get_body(["plain"]).get_content()


@pytest.mark.parametrize("scheme", ["http", "json"])
@pytest.mark.parametrize("is_listening", [True, False])
async def test_a_url_is_neither_stored_nor_logged(server, scheme, is_listening, tmp_path, caplog):
    caplog.set_level(1)
    server.status = 500
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = server.address if is_listening else f"127.0.0.1:{deaf.getsockname()[1]}"
        receiver = Receiver(f"{scheme}://user:hunter2@{address}/hunter2?key=hunter2")
        async with actors.open_runtime(tmp_path / "runs.db") as runtime, announcing(runtime, receiver):
            await ask(runtime, "a", cents=5)
    warnings = [one.getMessage() for one in caplog.records if one.levelno == logging.WARNING]
    assert warnings and all(one.startswith(f"{receiver.name} was not notified") for one in warnings)
    assert "hunter2" not in caplog.text + repr(receiver)
    assert b"hunter2" not in b"".join(file.read_bytes() for file in tmp_path.iterdir())


def test_a_new_password_keeps_a_receivers_place_and_another_address_does_not():
    def name(url):
        return Receiver(url).name

    assert (
        name("json://me:old@127.0.0.1/a")
        == name("json://me:new@127.0.0.1/a")
        != name("json://me:new@127.0.0.1/b")
    )
    assert name("json://127.0.0.1/?user=me&pass=old") == name("json://127.0.0.1/?user=me&pass=new")


@pytest.mark.parametrize(
    ("url", "options", "cause"),
    [
        ("hunter2", {}, "a receiver is a URL"),
        ("pigeon://hunter2", {}, "Apprise does not take this URL"),
        ("http://127.0.0.1:hunter2/", {}, "a valid host and port"),
        ("http://127.0.0.1/", {}, "it needs a secret"),
        ("http://127.0.0.1/", {"secret": "hunter2"}, "24 bytes or more"),
        ("http://127.0.0.1/", {"secret": "hunter2! " * 8}, "in base64"),
        ("json://127.0.0.1/", {"kinds": ["timer"]}, "kinds= takes some of"),
    ],
)
def test_a_bad_receiver_is_refused_without_quoting_it(url, options, cause, monkeypatch, caplog):
    monkeypatch.delenv("ACTORS_WEBHOOK_SECRET")
    if "port" in cause:
        options = {"secret": "A" * 32}
    with pytest.raises(ValueError, match=cause) as refusal:
        Receiver(url, **options)
    assert "hunter2" not in str(refusal.value) + caplog.text


@pytest.mark.parametrize(
    "base_url", ["desk.example", "https://desk.example/?token=x", "https://a:b@desk.example"]
)
async def test_a_base_url_that_is_none_or_holds_a_secret_is_refused(server, base_url):
    async with actors.open_runtime() as runtime:
        with pytest.raises(ValueError, match="the inbox's address"):
            async with announcing(runtime, server.url, base_url=base_url):
                pass


async def test_an_exception_leaves_the_block_as_itself_and_a_cancel_frees_the_cursor(server):
    async with actors.open_runtime() as runtime:
        with pytest.raises(KeyError):
            async with announcing(runtime, server.url):
                raise KeyError
        server.answering.clear()
        with anyio.CancelScope() as scope:
            async with announcing(runtime, server.url):
                await ask(runtime, "a", cents=5)
                await server.webhook()
                scope.cancel()
        server.answering.set()
        async with announcing(runtime, server.url):
            pass
    assert told(server.webhooks()) == [("opened", "a")]


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "actors.notify._senders", None)
    monkeypatch.delattr(actors.notify, "_senders", raising=False)
    with pytest.raises(ImportError, match=r"trio-actors\[notify\]"):
        Receiver("json://127.0.0.1/")
