"""A cancel, an exit or an answer that comes while a run's actor is busy with something else is still heeded."""

import signal

import pytest
import trio
import trio.testing

import actors
from actors.abc import ModelError
from actors.journals import MemoryJournal
from actors.testing import ScriptedRemote, call
from tests.runtime.faults import Faulty
from tests.runtime.kit import contents, did_not_run, errors, scripted


@actors.tool(effect="read")
async def nap(seconds: int) -> str:
    await trio.sleep(seconds)
    return "rested"


def slow_to_confirm(kind):
    journal = Faulty(MemoryJournal())
    journal.late_reply = kind
    return journal


async def state_of(journal, run):
    async with actors.open_runtime(journal, claim="none") as runtime:
        return await (await runtime.get(run.id)).state()


async def test_a_tool_is_not_entered_once_its_worker_knows_of_the_cancel(autojump_clock, bank):
    journal = slow_to_confirm("tool_started")
    async with (
        actors.open_runtime(journal) as runtime,
        actors.open_runtime(journal, claim="none") as other,
        trio.open_nursery() as nursery,
    ):
        run = await runtime.start(bank.agent(call("look")), "Go")
        nursery.start_soon(run.wait)
        await trio.sleep(0.2)
        state = await (await other.get(run.id)).cancel()
    assert (bank.looks, did_not_run(errors(state)[0])) == (0, True)


async def test_no_model_is_called_after_an_abrupt_exit_that_began_during_a_commit(autojump_clock, bank):
    agent = bank.agent(call("look"))
    with trio.move_on_after(0.2):
        async with actors.open_runtime(slow_to_confirm("tool_completed")) as runtime:
            await runtime.start(agent, "Go")
            await trio.sleep_forever()
    assert (bank.looks, len(agent.model.requests)) == (1, 1)


async def test_no_tool_starts_after_an_abrupt_exit_that_came_behind_its_ruling(autojump_clock, bank):
    async def policy(call, state):
        await trio.sleep(0.7 if state.approvals else 0)
        return True

    agent = bank.agent([call("nap", seconds=1), call("pay", cents=5)], tools=[nap], policy=policy)
    with trio.move_on_after(1.5):
        async with actors.open_runtime(slow_to_confirm("tool_completed")) as runtime:
            await runtime.start(agent, "Go")
            await trio.sleep(0.5)
            await runtime.approve(await anext(runtime.approvals()))
            await trio.sleep_forever()
    assert bank.paid == []


async def test_an_abrupt_exit_stops_the_calls_to_a_provider_while_a_tool_finishes(autojump_clock):
    journal, submitted = MemoryJournal(), []

    class Busy(ScriptedRemote):
        async def submit(self, *args, **options):
            submitted.append(args)
            raise ModelError("busy", retry_after=2)

    agent = actors.Agent("a", model=Busy([call("nap", seconds=0), call("nap", seconds=9)]), tools=[nap])
    with trio.move_on_after(1):
        async with actors.open_runtime(journal) as runtime:
            run = await runtime.start(agent, "Go")
            await trio.sleep_forever()
    assert len(submitted) == 1
    assert [result.content for result in (await state_of(journal, run)).results] == ["rested"] * 2


async def test_a_run_that_is_left_in_the_middle_of_a_turn_keeps_that_turn(autojump_clock):
    journal, remote = MemoryJournal(), ScriptedRemote("Hello")
    follow, remote.follow = remote.follow, lambda *args: trio.sleep_forever()
    agent = actors.Agent("a", model=remote)
    with trio.move_on_after(1):
        async with actors.open_runtime(journal) as runtime:
            run = await runtime.start(agent, "Go")
            await trio.sleep_forever()
    remote.follow = follow
    async with actors.open_runtime(journal, agents=[agent]) as runtime:
        run = await runtime.get(run.id)
        assert (await run.wait()).output == "Hello"
        assert [event.kind for event in await run.history()].count("turn_requested") == 1


async def test_an_exit_does_not_wait_past_its_grace_for_a_provider_to_close_a_turn(autojump_clock, bank):
    class Hung(ScriptedRemote):
        async def cancel(self, turn):
            await trio.sleep_forever()

    journal, limits = MemoryJournal(), actors.Limits(shutdown_grace=1, cancel_grace=60)
    agent = actors.Agent("a", model=Hung(call("pay", cents=5)), tools=[bank.pay])
    with trio.move_on_after(1):
        async with actors.open_runtime(journal, limits=limits) as runtime:
            run = await runtime.start(agent, "Go")
            await run.settle()
            await run.cancel()
    assert (trio.current_time(), (await state_of(journal, run)).status) == (2, "cancelled")


async def test_a_tool_whose_start_was_committed_runs_though_the_history_has_yet_to_be_read(
    autojump_clock, bank
):
    journal, banned = MemoryJournal(), []
    agent = actors.Agent(
        "a",
        model=ScriptedRemote([call("pay", cents=1), call("pay", cents=2)], "done"),
        tools=[bank.pay],
        policy=lambda call, state: call.arguments["cents"] not in banned,
    )
    async with actors.open_runtime(journal) as runtime:
        run = await runtime.start(agent, "Go", session="s")
    async with actors.open_runtime(journal, claim="none") as runtime:
        for record in await runtime.pending():
            await runtime.approve(record)
    banned.append(2)
    async with actors.open_runtime(journal, agents=[agent]) as runtime:
        state = await (await runtime.get(run.id)).settle()
    assert (state.status, bank.paid) == ("completed", [1])


async def test_one_of_two_questions_that_is_answered_while_no_slot_is_free_reaches_its_tool(autojump_clock):
    @actors.tool
    async def either(ctx: actors.ToolContext) -> list:
        answers = []

        async def ask(question):
            answers.append(await ctx.ask(question))
            nursery.cancel_scope.cancel()

        async with trio.open_nursery() as nursery:
            nursery.start_soon(ask, "First?")
            nursery.start_soon(ask, "Second?")
        return answers

    async with actors.open_runtime(limits=actors.Limits(awake_runs=1)) as runtime:
        run = await runtime.start(scripted(call("either"), tools=[either]), "Go")
        await trio.sleep(1)
        await runtime.start(scripted(call("nap", seconds=5), name="other", tools=[nap]), "Go")
        await trio.sleep(1)
        await runtime.answer(await anext(runtime.questions()), "yes")
        await trio.sleep(60)
        assert contents(await run.state()) == [["yes"]]


async def test_a_call_does_not_wait_for_the_slow_gate_of_a_sibling_that_was_approved_later(
    autojump_clock, bank
):
    async def policy(call, state):
        if state.approvals:
            await trio.sleep(0.5 if call.arguments["cents"] == 1 else 100)
        return True

    agent = bank.agent([call("pay", cents=1), call("pay", cents=2)], policy=policy)
    async with actors.open_runtime() as runtime:
        run = await runtime.start(agent, "Go")
        await run.settle()
        for record in await runtime.pending():
            await runtime.approve(record)
            await trio.sleep(0.1)
        await trio.sleep(1)
        assert bank.paid == [1]
        await run.wait()
    assert bank.paid == [1, 2]


def test_ctrl_c_in_the_commit_that_starts_an_owned_run_cancels_that_run(bank):
    journal = slow_to_confirm("run_started")

    async def press_ctrl_c():
        await trio.sleep(0.5)
        trio.lowlevel.enable_ki_protection(lambda: signal.raise_signal(signal.SIGINT))()

    async def main():
        async with actors.open_runtime(journal) as runtime, trio.open_nursery() as nursery:
            nursery.start_soon(press_ctrl_c)
            with pytest.raises(KeyboardInterrupt):
                await runtime.run(bank.agent(call("pay", cents=5)), "Go", run_id="r")
            return await (await runtime.get("r")).state()

    # Trio handles the signal only if Python's own handler is in place, which a background job's is not.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert trio.run(main, clock=trio.testing.MockClock(autojump_threshold=0)).status == "cancelled"
    finally:
        signal.signal(signal.SIGINT, inherited)


async def test_settle_does_not_spin_while_a_parents_release_cannot_be_stored(autojump_clock):
    journal = Faulty(MemoryJournal())
    helper = scripted(call("nap", seconds=20), tools=[nap], name="helper")
    agent = scripted(call("helper", prompt="Go"), tools=[helper.as_tool()])
    async with actors.open_runtime(journal, limits=actors.Limits(sleep_after=1)) as runtime:
        run = await runtime.start(agent, "Go")
        await trio.sleep(0.5)
        journal.full = True
        await trio.sleep(5)
        assert journal.refused
        with trio.move_on_after(5):
            await run.settle()
        assert journal.calls["read"] < 100
        journal.full = False
        await trio.sleep(30)
        assert (await run.settle()).status == "completed"


async def test_a_workers_outage_is_forgotten_once_another_has_taken_its_run(autojump_clock, bank):
    shared = MemoryJournal()
    journal, limits = Faulty(shared), actors.Limits(lease=3)
    agent = bank.agent(call("nap", seconds=1), call("pay", cents=5), tools=[nap])

    async def watch(run):
        """It keeps the run's fold in the first runtime's cache, as any reader there does."""
        cached = first._env.store.pin(run.id)
        try:
            await trio.sleep_forever()
        finally:
            first._env.store.unpin(cached)

    async with (
        actors.open_runtime(journal, limits=limits) as first,
        actors.open_runtime(shared, agents=[agent], limits=limits) as second,
        trio.open_nursery() as nursery,
    ):
        run = await first.start(agent, "Go")
        nursery.start_soon(watch, run)
        await trio.sleep(0.5)
        journal.down = True
        record = await anext(second.approvals())
        journal.down = False
        await trio.sleep(30)
        nursery.start_soon(second.approve, record)
        assert (await run.wait()).status == "completed"
        nursery.cancel_scope.cancel()
