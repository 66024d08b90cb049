import asyncio
import contextlib

import anyio
import pytest

import actors
from actors.aio import open_runtime
from actors.testing import call

from .kit import Slow, agent_of, result_of, state_of


async def by_task(work, when):
    task = asyncio.ensure_future(work)
    await when.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


async def by_timeout(work, when):
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(None) as timeout:
            trigger = asyncio.ensure_future(when.wait())
            trigger.add_done_callback(lambda _: timeout.reschedule(0))
            await work
    assert not asyncio.current_task().cancelling()


async def by_anyio(work, when):
    with anyio.CancelScope() as scope:
        trigger = asyncio.ensure_future(when.wait())
        trigger.add_done_callback(lambda _: scope.cancel())
        await work
    assert scope.cancelled_caught


async def in_block(runtime, agent):
    async with await runtime.start(agent, "go", run_id="r") as run:
        await run.wait()


@pytest.mark.parametrize("cancel", [by_task, by_timeout, by_anyio])
@pytest.mark.parametrize(
    "own",
    [
        lambda runtime, agent: runtime.run(agent, "go", run_id="r"),
        lambda runtime, agent: runtime.call_tools(agent, [call("work")], run_id="r"),
        in_block,
    ],
    ids=["run", "call_tools", "async with"],
)
async def test_cancelling_the_owner_returns_once_the_tool_has_unwound_and_the_end_is_stored(
    cancel, own, tmp_path
):
    slow = Slow()
    async with open_runtime(tmp_path / "runs.db") as runtime:
        await cancel(own(runtime, slow.agent), slow.entered)
        assert slow.unwound
        assert (await state_of(runtime, "r")).status == "cancelled"


async def test_a_cancel_that_is_pending_as_the_block_is_entered_cancels_the_run():
    async with open_runtime() as runtime:
        run = await runtime.start(Slow().agent, "go")
        with anyio.CancelScope() as scope:
            scope.cancel()
            async with run:
                await run.wait()
        assert (await run.state()).status == "cancelled"


async def test_more_cancels_do_not_cut_the_unwinding_short():
    slow = Slow()
    slow.may_unwind.clear()
    async with open_runtime() as runtime:
        task = asyncio.create_task(runtime.run(slow.agent, "go"))
        await slow.entered.wait()
        for _ in range(3):
            task.cancel()
            await slow.unwinding.wait()
            await asyncio.sleep(0.001)
        assert not task.done()
        slow.may_unwind.set()
        await asyncio.wait([task])
        assert task.cancelled() and slow.unwound


async def test_a_cancelled_anyio_scope_does_not_spin_while_the_tool_unwinds():
    class Counting(asyncio.Task):
        cancels = 0

        def cancel(self, *args):
            self.cancels += 1
            return super().cancel(*args)

    slow = Slow()
    async with open_runtime() as runtime:
        task = Counting(by_anyio(runtime.run(slow.agent, "go"), slow.entered))
        await task
    assert task.cancels == 1


async def test_cancelling_wait_only_stops_the_waiting():
    slow = Slow()
    async with open_runtime() as runtime:
        run = await runtime.start(slow.agent, "go")
        await by_task(run.wait(), slow.entered)
        slow.release.set()
        assert (await run.wait()).output == "done"


async def test_a_result_that_a_cancelled_tool_still_returns_is_kept():
    entered = asyncio.Event()

    async def work() -> str:
        entered.set()
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.Future()
        return "it went through"

    async with open_runtime() as runtime:
        run = await runtime.start(agent_of(work), "go")
        await entered.wait()
        state = await run.cancel()
    assert (state.status, result_of(state).content) == ("cancelled", "it went through")


async def test_a_timeout_cancels_the_tool():
    slow = Slow(timeout=0.05, effect="read")
    async with open_runtime() as runtime:
        state = await runtime.run(slow.agent, "go")
    assert slow.unwound and "timed out" in result_of(state).text


@pytest.mark.parametrize("error", [asyncio.CancelledError, SystemExit, StopAsyncIteration, ValueError])
async def test_what_a_tool_raises_by_itself_is_an_error_result(error):
    async def work():
        raise error

    async with open_runtime() as runtime:
        state = await runtime.run(agent_of(work), "go")
    assert state.output == "done" and result_of(state).is_error


async def test_a_write_whose_task_someone_else_cancels_is_in_doubt():
    async def work():
        asyncio.get_running_loop().call_soon(asyncio.current_task().cancel)
        await asyncio.Future()

    async with open_runtime() as runtime:
        run = await runtime.start(agent_of(work), "go")
        assert (await anext(runtime.in_doubt())).run_id == run.id


async def test_a_cancel_reaches_a_question_as_cancelled_error():
    seen = []

    async def work(ctx: actors.ToolContext):
        try:
            await ctx.ask("Sure?")
        except BaseException as error:
            seen.append(type(error))
            raise

    async with open_runtime() as runtime:
        run = await runtime.start(agent_of(work), "go")
        question = await anext(runtime.questions())
        await run.cancel()
        assert (await runtime.record(question.id)).status == "cancelled"
    assert seen == [asyncio.CancelledError]


async def test_a_question_that_the_tool_stops_waiting_for_is_cancelled():
    asked = asyncio.Event()

    async def work(ctx: actors.ToolContext):
        await by_timeout(ctx.ask("Sure?"), asked)
        return await ctx.ask("Really?")

    async with open_runtime() as runtime:
        run, questions = await runtime.start(agent_of(work), "go"), runtime.questions()
        first = await anext(questions)
        asked.set()
        await runtime.answer(await anext(questions), "yes")
        assert result_of(await run.wait()).content == "yes"
        assert (await runtime.record(first.id)).status == "cancelled"


@pytest.mark.parametrize("turns", range(10))
async def test_a_cursor_loses_nothing_whenever_its_step_is_cancelled(turns):
    async with open_runtime() as runtime:
        run = await runtime.get((await runtime.run(agent_of(lambda: 1), "go")).run_id)
        events = run.events()
        before, step = events.cursor, asyncio.ensure_future(anext(events))
        for _ in range(turns):
            await asyncio.sleep(0)
        step.cancel()
        await asyncio.wait([step])
        seen = [] if step.cancelled() else [step.result()]
        assert (events.cursor == before) == step.cancelled()
        assert seen + [event async for event in events] == await run.history()
