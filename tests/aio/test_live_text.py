"""A stream's reader waits for live text on asyncio alone, and whatever would wake it under Trio wakes it there."""

import asyncio
import contextlib

import pytest

import actors
from actors.aio import _guest, open_runtime
from actors.messages import Text, TextDelta


class Dictated(actors.abc.Model):
    """It says each word that is put in `words`, and ends its reply at None."""

    def __init__(self):
        self.words = asyncio.Queue()

    async def respond(self, request, emit):
        said = []
        while (word := await self.words.get()) is not None:
            said.append(word)
            emit(TextDelta(word))
        return actors.abc.Reply([Text("".join(said))])


@contextlib.asynccontextmanager
async def in_mid_reply():
    """The block is left by an exception, so that the runtime does not wait for the run to end."""
    model = Dictated()
    with contextlib.suppress(InterruptedError):
        async with open_runtime() as runtime:
            run = await runtime.start(actors.Agent("writer", model=model), "go")
            stream = run.stream()
            model.words.put_nowait("Once")
            while await anext(stream) != TextDelta("Once"):
                pass
            yield model, run, stream
            raise InterruptedError


async def waiting_step(stream):
    step = asyncio.ensure_future(anext(stream, None))
    await asyncio.sleep(0)
    assert not step.done()
    return step


async def test_live_text_does_not_cross_to_trio(monkeypatch):
    async with in_mid_reply() as (model, _, stream):
        with monkeypatch.context() as patch:
            patch.setattr(_guest, "_admit", lambda job: pytest.fail("a step crossed to Trio"))
            for word in " upon", " a", " time":
                step = await waiting_step(stream)
                model.words.put_nowait(word)
                assert await step == TextDelta(word)
        step = await waiting_step(stream)
        model.words.put_nowait(None)
        assert [item.kind for item in [await step] + [item async for item in stream]] == [
            "model_called",
            "run_completed",
        ]


@pytest.mark.parametrize("turns", range(4))
async def test_no_text_is_lost_whenever_a_step_is_cancelled(turns):
    async with in_mid_reply() as (model, _, stream):
        step = await waiting_step(stream)
        model.words.put_nowait(" upon")
        for _ in range(turns):
            await asyncio.sleep(0)
        step.cancel()
        await asyncio.wait([step])
        assert (await anext(stream) if step.cancelled() else step.result()) == TextDelta(" upon")


async def test_tasks_that_share_a_stream_each_get_their_own_item():
    async with in_mid_reply() as (model, _, stream):
        steps = [await waiting_step(stream), await waiting_step(stream)]
        model.words.put_nowait(" upon")
        await asyncio.wait(steps, return_when=asyncio.FIRST_COMPLETED)
        model.words.put_nowait(" a")
        assert set(await asyncio.gather(*steps)) == {TextDelta(" upon"), TextDelta(" a")}


async def test_a_cancel_of_the_run_wakes_its_reader():
    async with in_mid_reply() as (_, run, stream):
        step = await waiting_step(stream)
        await run.cancel()
        assert (await step).kind == "cancel_requested"


async def test_closing_the_stream_ends_a_step_that_waits():
    async with in_mid_reply() as (_, _, stream):
        step = await waiting_step(stream)
        await stream.aclose()
        assert await step is None


async def test_leaving_the_runtime_ends_a_step_that_waits():
    async with in_mid_reply() as (_, _, stream):
        step = await waiting_step(stream)
    assert not isinstance(await step, TextDelta)
