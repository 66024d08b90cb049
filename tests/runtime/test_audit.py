"""The audit, and what is kept of it when a session is deleted."""

import datetime
import io

import attrs
import pytest

import actors
from actors import Approver, Approvers, journals
from actors.testing import call
from tests.runtime.kit import Slow, scripted

ANN, BOB = Approver("ann", roles=["finance"]), Approver("bob", roles=["finance"])
# What an entry says is the core's work, so most tests need only one journal.
in_one_world = pytest.mark.worlds("trio", "memory", "asleep")
on_each_journal = pytest.mark.worlds("trio", "asleep")


def brief(entries):
    return [(one.by, one.via, one.outcome, one.result) for one in entries]


async def ask(world, runtime, agent, **options):
    """A run, and the first record that it waits for."""
    run = await runtime.start(agent, "Go", **options)
    return run, (await world.waiting(run))[0]


async def assert_sound(world, runtime):
    """The index is what the events give, here and after an import."""
    file, copy = io.BytesIO(), journals.MemoryJournal()
    assert (await journals.check(world.journal)).problems == ()
    await journals.export_sessions(world.journal, file)
    await journals.import_sessions(copy, io.BytesIO(file.getvalue()))
    async with actors.open_runtime(copy, claim="none") as other:
        assert sorted(await other.audit(), key=repr) == sorted(await runtime.audit(), key=repr)


@on_each_journal
async def test_an_entry_says_who_approved_what_and_what_the_call_did(world, bank):
    async with world.open() as runtime:
        options = {"run_id": "r", "session": "s", "owner": "acme", "metadata": {"order": 17}}
        run, record = await ask(world, runtime, bank.agent(call("pay", cents=150)), **options)
        assert await runtime.audit() == []
        await world.jump(60)
        decided = await runtime.approve(
            record, by=ANN, reason="fine", arguments={"cents": 99, "currency": "EUR"}
        )
        await run.wait()
        [entry] = await runtime.audit()
        assert attrs.asdict(entry, recurse=False) == {
            "at": decided.updated_at,
            "requested_at": decided.updated_at - datetime.timedelta(seconds=60),
            "by": ("ann",),
            "via": "person",
            "kind": "approval",
            "outcome": "approved",
            "result": "succeeded",
            "record_id": record.id,
            "run_id": "r",
            "session_id": "s",
            "agent": "clerk",
            "tool": "pay",
            "owner": "acme",
            "metadata": {"order": 17},
            "votes": (
                actors.records.Vote(by="ann", roles=("finance",), at=decided.updated_at, reason="fine"),
            ),
            "grant_approval_id": None,
            "edited": True,
            "edited_by": "ann",
            "erased": False,
            "arguments": {"cents": 99, "currency": "EUR"},
            "requested_arguments": {"cents": 150, "currency": "EUR"},
            "request": None,
            "reason": "fine",
            "answer": None,
        }
        await assert_sound(world, runtime)


@in_one_world
async def test_a_grant_a_deadline_and_a_cancel_are_told_from_a_person(world, bank):
    agent = bank.agent(*[call("pay", cents=cents) for cents in (1, 1, 2, 3, 4)])
    async with world.open() as runtime:
        run, first = await ask(world, runtime, agent)
        await runtime.approve(first, by="ann", remember=True)
        await runtime.deny(*await world.waiting(run), by="bob")
        await runtime.amend(*await world.waiting(run), expires_in=5)
        await world.jump(5)
        await world.waiting(run)
        await run.cancel(by="cy")
        await ask(world, runtime, bank.agent(call("pay", cents=5), name="other"))
        await runtime.close_approvals()
        entries = await runtime.audit()
        assert brief(entries) == [
            (("ann",), "person", "approved", "succeeded"),
            (("ann",), "grant", "approved", "succeeded"),
            (("bob",), "person", "denied", "not_run"),
            ((), "deadline", "expired", "not_run"),
            (("cy",), "cancel", "cancelled", "not_run"),
            ((), "runtime", "cancelled", "not_run"),
        ]
        assert entries[1].grant_approval_id == first.id
        await assert_sound(world, runtime)


@in_one_world
async def test_an_approval_by_votes_has_every_name_and_a_denial_only_the_deniers(world):
    @actors.tool(approval=Approvers(2, roles=["finance"]))
    async def wire(cents: int) -> str:
        return "sent"

    async with world.open() as runtime:
        run, record = await ask(
            world, runtime, scripted(call("wire", cents=1), call("wire", cents=2), tools=[wire])
        )
        await runtime.approve(record, by=ANN)
        assert await runtime.audit() == []
        await runtime.approve(record, by=BOB)
        [record] = await world.waiting(run)
        await runtime.approve(record, by=ANN)
        await runtime.deny(record, by=BOB)
        approved, denied = await runtime.audit()
        assert (approved.by, denied.by, [vote.by for vote in denied.votes]) == (
            ("ann", "bob"),
            ("bob",),
            ["ann"],
        )
        assert (await runtime.audit(by=" ANN"), await runtime.audit(by=BOB)) == (
            [approved],
            [approved, denied],
        )
        await assert_sound(world, runtime)


@in_one_world
async def test_an_edit_that_calls_for_more_approvers_is_not_shown_as_paid(world, bank):
    def policy(call, state):
        return (
            actors.NeedsApproval("large", Approvers(2)) if call.arguments["cents"] > 100 else actors.Allow()
        )

    async with world.open() as runtime:
        run, record = await ask(world, runtime, bank.agent(call("pay", cents=1), policy=policy))
        await runtime.approve(record, by=ANN, arguments={"cents": 9000, "currency": "EUR"})
        [record] = await world.waiting(run)
        record = await runtime.amend(record, by=BOB, arguments={"cents": 500, "currency": "EUR"})
        for person in ANN, BOB:
            await runtime.approve(record, by=person)
        await run.wait()
        assert [(one.arguments["cents"], one.edited_by, one.result) for one in await runtime.audit()] == [
            (9000, "ann", "asked_again"),
            (500, "bob", "succeeded"),
        ]
        await assert_sound(world, runtime)


@on_each_journal
async def test_the_result_follows_a_call_through_doubt_and_retry_to_its_failure(world):
    failures = [actors.OutcomeUnknown("timed out"), actors.ToolError("refused")]

    @actors.tool(approval=True)
    async def send() -> str:
        raise failures.pop(0)

    agent = scripted(call("send"), tools=[send])
    async with world.open() as runtime:
        run, record = await ask(world, runtime, agent, run_id="r")
        await runtime.approve(record, by="ann")
        [doubt] = await world.waiting(run)
        assert brief(await runtime.audit()) == [(("ann",), "person", "approved", "in_doubt")]
    async with world.open(claim="none") as runtime:
        await runtime.retry(doubt, by="bob")
        assert [(one.kind, one.result) for one in await runtime.audit()] == [
            ("approval", "pending"),
            ("in_doubt", "pending"),
        ]
        await assert_sound(world, runtime)
    async with world.open(agent) as runtime:
        await (await runtime.get("r")).wait()
        assert [one.result for one in await runtime.audit()] == ["failed", "failed"]
        await assert_sound(world, runtime)


@in_one_world
async def test_an_approved_call_that_a_cancel_cuts_off_is_cancelled(world):
    slow = Slow(approval=True)
    async with world.open() as runtime:
        run, record = await ask(world, runtime, scripted(call("slow"), tools=[slow.tool]))
        await runtime.approve(record)
        await slow.entered.wait()
        assert brief(await runtime.audit()) == [((), "person", "approved", "pending")]
        await run.cancel()
        assert brief(await runtime.audit()) == [((), "person", "approved", "cancelled")]


@in_one_world
async def test_a_guarded_call_is_pending_until_its_caller_has_run_it(world):
    async def body(arguments):
        return "paid"

    agent, pay = (
        actors.Agent("host", policy=lambda call, state: actors.NeedsApproval("why")),
        call("pay", cents=5),
    )
    async with world.open() as runtime:
        with pytest.raises(actors.StillWaiting) as caught:
            await runtime.guard(agent, pay, body, run_id="r", wait=0)
        await runtime.approve(*caught.value.records, by="ann")
        await world.idle()
        assert brief(await runtime.audit()) == [(("ann",), "person", "approved", "pending")]
        assert (await runtime.counts()).unattended == 0
        await runtime.guard(agent, pay, body, run_id="r")
        assert [(one.arguments, one.result) for one in await runtime.audit()] == [({"cents": 5}, "succeeded")]
        await assert_sound(world, runtime)


@in_one_world
async def test_questions_are_in_it_and_timers_are_not(world):
    @actors.tool
    async def nap() -> actors.NeedsTime:
        return actors.NeedsTime(0)

    asks = [call("ask_user", question=question) for question in ("Which?", "Why?")]
    async with world.open() as runtime:
        run, question = await ask(world, runtime, scripted(*asks, call("nap"), tools=[actors.ask_user, nap]))
        await runtime.answer(question, "This", by="ann")
        await runtime.dismiss(*await world.waiting(run))
        await world.jump(1)
        await run.wait()
        assert [(one.kind, one.via, one.request, one.answer) for one in await runtime.audit()] == [
            ("input", "person", "Which?", "This"),
            ("input", "person", "Why?", None),
        ]


@on_each_journal
async def test_a_fork_adds_only_the_decisions_that_are_made_on_it(world, bank):
    async with world.open() as runtime:
        run, record = await ask(
            world, runtime, bank.agent(call("pay", cents=1), call("pay", cents=2)), run_id="r"
        )
        await runtime.approve(record)
        [record] = await world.waiting(run)
        fork = await runtime.fork("r", new_id="fork")
        await runtime.deny(record)
        await runtime.approve(*await world.waiting(fork))
        for each in run, fork:
            await each.wait()
            await runtime.fork(each.id)
        assert [(one.run_id, one.outcome) for one in await runtime.audit()] == [
            ("r", "approved"),
            ("r", "denied"),
            ("fork", "approved"),
        ]
        assert sum((await runtime.counts()).decisions.values()) == 3
        await assert_sound(world, runtime)


@on_each_journal
async def test_it_is_filtered_and_paged(world, bank):
    asker = scripted(call("ask_user", question="Which Straße?"), name="asker", tools=[actors.ask_user])
    async with world.open() as runtime:
        for run_id, by, tenant in ("a", "ann", "x"), ("b", "bob", "x"), ("c", "a\0\ud83d", "y"):
            agent = bank.agent(call("pay", cents=4400 + ord(run_id) % 10), name=f"clerk-{run_id}")
            run, record = await ask(
                world, runtime, agent, run_id=run_id, session=tenant, metadata={"tenant": tenant}
            )
            await (runtime.deny if by == "bob" else runtime.approve)(record, by=by)
            await run.wait()
            await world.jump(86400)
        await runtime.answer((await ask(world, runtime, asker, run_id="d"))[1], "Ours", by="ann")
        times = [one.at for one in await runtime.audit()]
        for where, wanted in (
            ({}, "abcd"),
            ({"by": "ann"}, "ad"),
            ({"by": "a\0\ud83d"}, "c"),
            ({"tool": bank.pay}, "abc"),
            ({"agent": asker}, "d"),
            ({"session": "x"}, "ab"),
            ({"session": "d"}, "d"),
            ({"metadata": {"tenant": "x"}, "by": "bob"}, "b"),
            ({"metadata": {"by": "ann"}}, ""),
            ({"outcome": "approved"}, "ac"),
            ({"since": times[1], "until": times[3]}, "bc"),
            ({"since": times[1] + datetime.timedelta(microseconds=1)}, "cd"),
            ({"since": datetime.datetime.min.replace(tzinfo=datetime.UTC)}, "abcd"),
            ({"text": "4408 PAY"}, "b"),
            ({"text": "strasse ours", "by": "ann"}, "d"),
        ):
            for newest_first in False, True:
                pages = [await runtime.audit(**where, limit=1, newest_first=newest_first)]
                while (after := pages[-1].cursor) is not None:
                    pages.append(
                        await runtime.audit(**where, limit=1, newest_first=newest_first, after=after)
                    )
                found = "".join(one.run_id for page in pages for one in page)
                assert found == (wanted[::-1] if newest_first else wanted), where


@in_one_world
async def test_a_filter_that_makes_no_sense_is_refused(world):
    async with world.open() as runtime:
        for name, value in (
            ("since", datetime.datetime(2026, 1, 1)),
            ("until", "yesterday"),
            ("by", ["ann"]),
            ("tool", 5),
            ("outcome", "rejected"),
            ("text", b"17"),
            ("after", "17"),
            ("limit", 0),
        ):
            with pytest.raises(actors.InvalidArguments, match=f"{name}="):
                await runtime.audit(**{name: value})
        with pytest.raises(actors.LimitExceeded, match="text="):
            await runtime.audit(text="x" * 201)


async def settled(world, runtime, bank, session, **options):
    """A session in which `secret` stands in each place that is to be erased."""
    agent = bank.agent(call("pay", cents=1, currency="secret-asked"), "secret-reply", name=f"clerk-{session}")
    run = await runtime.start(agent, "secret-prompt", session=session, metadata={"order": 17}, **options)
    edit = {"cents": 2, "currency": "secret-edit"}
    await runtime.approve(
        *await world.waiting(run), by=ANN, reason="secret-reason", arguments=edit, remember=True
    )
    await run.wait()
    return agent


def erased(entry):
    gone = dict.fromkeys(("arguments", "requested_arguments", "request", "reason", "answer"))
    return attrs.evolve(
        entry, erased=True, votes=tuple(attrs.evolve(one, reason=None) for one in entry.votes), **gone
    )


@on_each_journal
@pytest.mark.parametrize("by_pruning", [False, True])
async def test_keep_audit_erases_the_text_and_keeps_the_facts_until_a_plain_deletion(world, bank, by_pruning):
    async def delete(**options):
        if by_pruning:
            assert (await journals.prune(world.journal, older_than=0, **options)).sessions == 1
        else:
            await runtime.delete_session("s", **options)

    async with world.open() as runtime:
        agent = await settled(world, runtime, bank, "s")
        kept = list(map(erased, await runtime.audit()))
        await delete(keep_audit=True)
        assert (await runtime.runs(), await runtime.grants("s"), await runtime.audit(text="secret")) == (
            [],
            [],
            [],
        )
        assert (
            await runtime.audit()
            == await runtime.audit(by="ann", metadata={"order": 17}, session="s")
            == kept
        )
        file = io.BytesIO()
        await journals.export_sessions(world.journal, file, sessions=["s"])
        assert b"decision_kept" in file.getvalue()
        assert b"secret" not in file.getvalue()
        if world.store == "sqlite":
            assert [
                path.name for path in world.address.parent.iterdir() if b"secret" in path.read_bytes()
            ] == []

        run, _ = await ask(world, runtime, agent, session="s")
        with pytest.raises(actors.SessionBusy):
            await runtime.delete_session("s", keep_audit=True)
        await run.cancel(by="bob")
        await assert_sound(world, runtime)
        await delete(keep_audit=True)
        assert [(one.by, one.erased) for one in await runtime.audit()] == [(("ann",), True), (("bob",), True)]
        assert (await journals.prune(world.journal, older_than=0, keep_audit=True)).sessions == 0
        assert (await journals.prune(world.journal, older_than=60)).sessions == 0
        await assert_sound(world, runtime)

        await delete()
        assert await runtime.audit() == []
        with pytest.raises(actors.NotFound):
            await runtime.delete_session("s")


@in_one_world
async def test_what_was_kept_is_not_imported_beside_its_session(world, bank):
    async def exported():
        await journals.export_sessions(world.journal, file := io.BytesIO())
        return file.getvalue()

    async with world.open() as runtime:
        agent = await settled(world, runtime, bank, "s")
        before, archive = await runtime.audit(), await exported()
        await runtime.delete_session("s", keep_audit=True)
        kept = await exported()
        await world.jump(1)
        await (await ask(world, runtime, agent, session="s"))[0].cancel()
        await runtime.delete_session("s", keep_audit=True)
        more = await exported()

        await runtime.delete_session("s")
        for file in (archive, kept):
            await journals.import_sessions(world.journal, io.BytesIO(file))
        with pytest.raises(actors.InvalidArguments, match="has some of the journal's decisions"):
            await journals.import_sessions(world.journal, io.BytesIO(more))
        assert await runtime.audit() == before


@in_one_world
async def test_a_session_that_is_imported_again_takes_the_place_of_what_was_kept(world, bank):
    async with world.open() as runtime:
        agent = await settled(world, runtime, bank, "s")
        before, file = await runtime.audit(), io.BytesIO()
        await journals.export_sessions(world.journal, file)
        await runtime.delete_session("s", keep_audit=True)
        await journals.import_sessions(world.journal, io.BytesIO(file.getvalue()))
        assert await runtime.audit() == before

        await world.jump(1)
        await runtime.delete_session("s", keep_audit=True)
        await (await ask(world, runtime, agent, session="s"))[0].cancel()
        await runtime.delete_session("s", keep_audit=True)
        with pytest.raises(actors.InvalidArguments, match="kept audit of the session s has some of"):
            await journals.import_sessions(world.journal, io.BytesIO(file.getvalue()))
