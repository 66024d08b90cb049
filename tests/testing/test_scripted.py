"""A scripted model that takes time and streams, as a provider does."""

import asyncio

import pytest
import trio

import actors
from actors import aio
from actors.messages import Reasoning, ReasoningDelta, TextDelta
from actors.testing import ScriptedModel, call


async def streamed(runtime, model, tools=()):
    run = await runtime.start(actors.Agent("writer", model=model, tools=tools), "Write")
    return [item async for item in run.stream() if isinstance(item, TextDelta | ReasoningDelta)]


async def test_each_reply_waits_for_its_delay_and_between_its_chunks(runtime, autojump_clock):
    model = ScriptedModel(call("ask_nobody"), "abcdefg", delay=10, chunk_size=3, chunk_delay=1)
    assert await streamed(runtime, model) == [TextDelta("abc"), TextDelta("def"), TextDelta("g")]
    assert trio.current_time() == 10 + 10 + 2


async def test_reasoning_streams_as_reasoning(runtime):
    model = ScriptedModel([Reasoning("hmm"), "Yes."], chunk_size=2)
    assert await streamed(runtime, model) == [
        ReasoningDelta("hm"),
        ReasoningDelta("m"),
        TextDelta("Ye"),
        TextDelta("s."),
    ]


async def test_a_cancel_stops_it_between_two_chunks(runtime, autojump_clock):
    model = ScriptedModel("abcdef", chunk_size=2, chunk_delay=10)
    run = await runtime.start(actors.Agent("writer", model=model), "Write")
    await trio.sleep(15)
    state = await run.cancel()
    assert (state.status, state.messages[-1].text, trio.current_time()) == ("cancelled", "abcd", 15)


def test_it_takes_time_on_asyncio_too():
    async def main():
        async with aio.open_runtime() as runtime:
            return await streamed(runtime, ScriptedModel("abc", delay=0.001, chunk_size=2, chunk_delay=0.001))

    assert "".join(chunk.text for chunk in asyncio.run(main())) == "abc"


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"delay": -1}, "delay= must be a number"),
        ({"chunk_size": 0}, "chunk_size= must be a whole number of at least 1"),
        ({"chunk_size": 1, "chunk_delay": "1"}, "chunk_delay= must be a number"),
        ({"chunk_delay": 1}, "chunk_delay= needs chunk_size="),
    ],
)
def test_bad_timing_is_refused(options, said):
    with pytest.raises(ValueError, match=said):
        ScriptedModel("Hello", **options)
