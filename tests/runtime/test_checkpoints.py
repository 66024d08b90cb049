"""Every public coroutine is a checkpoint, even when it has nothing to wait for."""

import inspect
import io

import pytest
import trio
import trio.testing

import actors
from actors import journals
from actors.testing import call
from tests.runtime.kit import scripted


@actors.tool
async def ask() -> actors.NeedsInput:
    return actors.NeedsInput("Which?")


@actors.tool
async def order() -> actors.NeedsResult:
    return actors.NeedsResult()


@actors.tool
async def send() -> None:
    raise actors.OutcomeUnknown("the line dropped")


def coroutines(*classes):
    return {
        name
        for one in classes
        for name, member in inspect.getmembers(one, inspect.iscoroutinefunction)
        if not name.startswith("_")
    }


@pytest.mark.worlds("trio", "memory")
async def test_every_public_coroutine_yields_and_can_be_cancelled_before_it_does_anything(world, bank):
    calls = [
        call("pay", cents=1),
        call("pay", cents=2),
        call("ask"),
        call("ask"),
        call("order"),
        call("send"),
    ]
    agent, quick, checked = bank.agent(calls, tools=[ask, order, send]), scripted(name="quick"), set()

    async def body(arguments):
        return "done"

    async def check(function, *args, **options):
        await world.idle()
        commits = len(world.commits)
        with trio.CancelScope() as scope:
            scope.cancel()
            await function(*args, **options)
        await world.idle()
        assert (function.__name__, scope.cancelled_caught, len(world.commits)) == (
            function.__name__,
            True,
            commits,
        )
        checked.add(function.__name__)
        with trio.testing.assert_checkpoints():
            return await function(*args, **options)

    async with world.open() as runtime:
        run = await check(runtime.start, agent, "Go", session="s", run_id="r")
        await check(runtime.start, agent, "Go", session="s", run_id="r")
        waiting = {record.call_id: record for record in await world.waiting(run)}
        await check(runtime.pending)
        await check(runtime.count_pending)
        await check(runtime.audit)
        await check(runtime.counts)
        await check(runtime.record, waiting["c1"].id)
        amended = await check(runtime.amend, waiting["c1"], expires_in=60)
        await check(runtime.approve, amended, remember=True, decision_id="once")
        await check(runtime.approve, amended, remember=True, decision_id="once")
        await check(runtime.deny, waiting["c2"])
        await check(runtime.answer, waiting["c3"], "this")
        await check(runtime.dismiss, waiting["c4"])
        await check(runtime.resolve, waiting["c5"], "done")
        await check(runtime.retry, waiting["c6"])
        await check(run.send, "Hurry")
        [grant] = await check(runtime.grants, "s")
        await check(runtime.revoke, "s", grant)
        await check(runtime.grant, "s", "any", agent=agent, tool="pay")
        await check(runtime.session_spent, "s")
        await check(run.cancel)
        for method in (run.cancel, run.wait, run.settle, run.state, run.summary, run.history, run.resume):
            await check(method)
        for cursor in (run.events(), run.stream(), runtime.events()):
            await check(cursor.__anext__)
            await check(cursor.__anext__)
            await check(cursor.aclose)
        await check(run.__aexit__, None, None, None)
        await (await check(runtime.record_changes, "reader")).aclose()
        await check(runtime.get, "r")
        await check(runtime.fork, "r", at=0)
        for _ in range(2):
            await check(runtime.run, quick, "Go", run_id="ended")
            await check(runtime.start_tools, agent, [call("look")], run_id="batch")
            await check(runtime.call_tools, agent, [call("look")], run_id="batch")
            await check(runtime.guard, agent, call("elsewhere"), body, run_id="guarded")
        await check(runtime.session_messages, "s")
        await check(runtime.delete_session, "ended")
        for method in (runtime.runs, runtime.latest, *[runtime.close_approvals, runtime.close_input] * 2):
            await check(method)
    assert coroutines(actors.Runtime, actors.Run, actors.Cursor) <= checked


@pytest.mark.parametrize(
    "operation",
    [
        journals.check,
        lambda journal: journals.prune(journal, older_than=0),
        lambda journal: journals.export_sessions(journal, io.BytesIO()),
    ],
)
async def test_an_operation_on_an_empty_journal_is_a_checkpoint(operation):
    with trio.testing.assert_checkpoints():
        await operation(journals.MemoryJournal())
