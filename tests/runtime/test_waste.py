"""Work that a run could do without. It is counted, not timed."""

import gc
import weakref

import anyio
import pytest

import actors
from actors._runtime.store.pace import PAGE_ROWS
from actors.messages import Message, ToolCall
from actors.testing import call
from tests.runtime.faults import Faulty
from tests.runtime.kit import Handwritten, scripted

pytestmark = pytest.mark.worlds("trio", "memory", "awake")


@pytest.mark.parametrize("inside", ["tool", "model", "policy"])
async def test_a_cancelled_run_is_freed_without_the_cycle_collector(world, inside):
    entered, held = anyio.Event(), []

    async def hang(*_):
        local = anyio.Event()
        held.append(weakref.ref(local))
        entered.set()
        await local.wait()

    @actors.tool
    async def slow() -> None:
        await hang()

    agent = {
        "tool": scripted(call("slow"), tools=[slow]),
        "model": actors.Agent("clerk", model=Handwritten(hang)),
        "policy": scripted(call("slow"), tools=[slow], policy=hang),
    }[inside]
    gc.disable()
    try:
        async with world.open() as runtime:
            run = await runtime.start(agent, "Go")
            await entered.wait()
            await run.cancel()
            await world.idle()
            assert held[0]() is None
    finally:
        gc.enable()


async def test_a_history_that_was_just_stored_is_not_read_back(world):
    watched, history = Faulty(world.journal), [Message("user", "x" * 5000), Message("assistant", "Yes")]
    async with world.open(journal=watched) as runtime:
        state = await runtime.run(scripted(), "Go", history=history)
    assert state.output == "done"
    assert watched.calls["read"] == 0


async def test_a_new_guarded_call_reads_its_run_and_its_session_together(world):
    async def body(arguments):
        return "done"

    watched = Faulty(world.journal)
    async with world.open(journal=watched) as runtime:
        result = await runtime.guard(actors.Agent("gate"), ToolCall("pay"), body, run_id="r", session="s")
    assert result.content == "done"
    assert watched.calls["read"] == 1


async def test_a_reader_of_approvals_does_not_make_the_runtime_read_its_own_commits(world, bank):
    watched, quiet = Faulty(world.journal), bank.agent(call("look"), name="quiet")
    async with world.open(journal=watched) as runtime, anyio.create_task_group() as tasks:

        async def approve():
            await runtime.approve(await anext(runtime.approvals()))

        tasks.start_soon(approve)
        for _ in range(PAGE_ROWS // 2):
            await runtime.run(quiet, "Go")
        await runtime.run(bank.agent(call("pay", cents=1)), "Go")
    assert bank.paid == [1]
    assert watched.calls["feed"] == 0
