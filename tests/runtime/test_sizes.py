"""Large input and large results: each is counted in bytes, refused quickly, and holds up no other run."""

import dataclasses
import itertools
import json
import threading

import pytest
import trio
import trio.testing

import actors
from actors._core.data.limits import MAX_LIVE_BYTES
from actors._core.format.codec import dump_message
from actors.abc import Reply
from actors.messages import Image, Message, Reasoning, Text, TextDelta, ToolCall, ToolResult
from actors.testing import call
from tests.runtime.kit import Handwritten, contents, errors, scripted, shown

SMALL = actors.Limits(message_bytes=1000, argument_bytes=1000, result_bytes=1000)
WIDE = "\U0001f600" * 300


def size_of(value):
    return len(json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode())


@pytest.mark.parametrize(
    "part",
    [
        Text(WIDE),
        Text("\x01" * 200),
        Image(WIDE),
        Reasoning(WIDE),
        Reasoning(signature=WIDE),
        Reasoning(provider=WIDE),
        Reasoning(data={"a": WIDE}),
        ToolCall("look", id=WIDE),
        ToolCall("look", {"a": "x" * 950}),
    ],
    ids=range(9),
)
async def test_every_field_of_a_reply_and_of_a_history_counts(part):
    async def respond(request, emit):
        return Reply([part])

    async with actors.open_runtime(limits=SMALL) as runtime:
        state = await runtime.run(actors.Agent("a", model=Handwritten(respond)), "Go")
        assert (state.error_code, "message_bytes" in state.error) == ("limit_exceeded", True)
        with pytest.raises(actors.LimitExceeded, match="message_bytes"):
            await runtime.start(scripted(), "Go", history=[Message("assistant", [part])])


@pytest.mark.parametrize("unit", ["x", "é", "\U0001f600", "\x01"])
@pytest.mark.parametrize("as_parts", [False, True])
async def test_a_prompt_is_taken_as_far_as_its_stored_bytes_fit(unit, as_parts):
    agent, stored = scripted(), []
    async with actors.open_runtime(limits=actors.Limits(message_bytes=200)) as runtime:
        with pytest.raises(actors.LimitExceeded, match="the prompt"):
            for count in range(1, 300):
                state = await runtime.run(agent, [unit] * count if as_parts else unit * count)
                stored.append(size_of(dump_message(state.messages[0])["content"]))
    assert stored[-1] <= 202 < 2 * stored[-1] - stored[-2] + 3


async def test_what_is_too_large_for_a_host_to_give_is_refused_without_being_read_to_its_end():
    vast = ["x"]
    for _ in range(60):
        vast = [vast, vast]
    agent, results = scripted(), Message("user", [ToolResult(id=WIDE)])
    async with actors.open_runtime(limits=SMALL) as runtime:
        for attempt in (
            lambda: runtime.start(agent, vast),
            lambda: runtime.start(agent, "Go", run_id=vast),
            lambda: runtime.start(agent, "Go", metadata={"key": vast}),
            lambda: runtime.start(agent, "Go", history=itertools.repeat(Message("user", []))),
            lambda: runtime.start(agent, "Go", history=[Message("user", [vast])]),
            lambda: runtime.start(agent, "Go", history=[Message("assistant", [ToolCall("a")]), results]),
            lambda: runtime.call_tools(agent, itertools.repeat(call("look"))),
            lambda: runtime.call_tools(agent, [vast]),
            lambda: runtime.call_tools(agent, [call("look", a="x" * 600)] * 2),
            lambda: runtime.runs(metadata={"key": vast}),
        ):
            with pytest.raises((actors.LimitExceeded, actors.InvalidArguments)) as caught:
                await attempt()
            assert len(str(caught.value)) < 200
        assert not await runtime.runs()


async def test_metadata_and_filters_take_so_many_keys(world):
    def keys(count):
        return {f"k{n}": n for n in range(count)}

    agent = scripted()
    async with world.open(agent) as runtime:
        await runtime.run(agent, "Go", metadata=keys(256))
        assert len(await runtime.runs(metadata=keys(64))) == 1
        with pytest.raises(actors.LimitExceeded, match=r"257 keys.* 256"):
            await runtime.start(agent, "Go", metadata=keys(257))
        for listing in (runtime.runs, runtime.pending):
            with pytest.raises(actors.LimitExceeded, match=r"65 keys.* 64"):
                await listing(metadata=keys(65))


async def test_a_stored_run_with_more_keys_is_read_forked_and_checked(tmp_path, monkeypatch):
    agent, many, path = scripted(), {f"k{n}": n for n in range(1000)}, tmp_path / "runs.db"
    with monkeypatch.context() as released:
        released.setattr(actors.Runtime._metadata, "__defaults__", (len(many),))
        async with actors.open_runtime(path) as runtime:
            await runtime.run(agent, "Go", run_id="r", metadata=many)
    async with actors.open_runtime(path, agents=[agent]) as runtime:
        assert (await (await runtime.fork("r", at=0)).wait()).metadata == many
        assert len(await runtime.runs(metadata={"k999": 999})) == 2
    assert not (await actors.journals.check(path)).problems


async def test_defaults_count_towards_the_size_of_arguments_and_of_an_answer():
    @dataclasses.dataclass
    class Note:
        text: str = "x" * 100

    @actors.tool
    async def keep(notes: list[Note]): ...

    agent = scripted(
        call("keep", notes=[{}] * 20), json.dumps([{}] * 20), "[]", tools=[keep], output=list[Note]
    )
    async with actors.open_runtime(limits=actors.Limits(argument_bytes=1000)) as runtime:
        state = await runtime.run(agent, "Go")
    assert ("over the limit" in errors(state)[0], state.finish_rejections) == (True, 1)


async def test_an_error_is_cut_so_that_its_whole_result_fits():
    @actors.tool
    async def fail(outside: bool):
        if outside:
            return actors.NeedsResult()
        raise actors.ToolError("x" * 995)

    agent = scripted([call("fail", outside=False), call("fail", outside=True)], tools=[fail])
    async with actors.open_runtime(limits=SMALL) as runtime:
        run = await runtime.start(agent, "Go")
        [record] = (await run.settle()).pending
        await runtime.resolve(record, error="x" * 995)
        assert [size_of(one) for one in contents(await run.wait())] == [1000, 1000]


class Rows(list):
    """Counts the rows that have been read, and says when the first thousand have."""

    def __init__(self, count):
        super().__init__(range(count))
        self.read, self.begun = 0, trio.Event()

    def __iter__(self):
        return (Cell(self, number) for number in range(len(self)))


@dataclasses.dataclass(init=False)
class Cell:
    number: int

    def __init__(self, rows, number):
        self._rows, self._number = rows, number

    @property
    def number(self):
        self._rows.read += 1
        self._rows.begun.set()
        return self._number


async def test_large_results_are_copied_a_piece_at_a_time_however_many_there_are():
    rows, readings = Rows(5000), []

    @actors.tool
    async def query():
        return rows

    async def watch():
        while True:
            readings.append(rows.read)
            await trio.lowlevel.checkpoint()

    async with actors.open_runtime() as runtime, trio.open_nursery() as nursery:
        nursery.start_soon(watch)
        state = await runtime.run(scripted([call("query")] * 8, tools=[query]), "Go")
        nursery.cancel_scope.cancel()
    assert contents(state) == [[{"number": n} for n in range(5000)]] * 8
    assert max(later - earlier for earlier, later in itertools.pairwise(readings)) < 2000


@pytest.mark.parametrize("is_slow", [False, True])
async def test_a_cancel_while_a_large_result_is_copied_keeps_that_result(mock_clock, is_slow):
    rows = Rows(30_000)

    @actors.tool(timeout=1)
    async def query():
        return rows

    async with actors.open_runtime() as runtime, trio.open_nursery() as nursery:
        run = await runtime.start(scripted(call("query"), tools=[query]), "Go")
        await rows.begun.wait()
        nursery.start_soon(run.cancel)
        while rows.read < 20_000:
            await trio.lowlevel.checkpoint()
        mock_clock.jump(3 if is_slow else 2)
        state = await run.wait()
    [content] = contents(state)
    assert state.status == "cancelled"
    if is_slow:
        assert content.startswith('[{"number":0},') and "stopped before all of it was read" in content
    else:
        assert content == [{"number": n} for n in range(30_000)]


async def test_a_thread_that_gives_a_large_result_after_a_cancel_keeps_it():
    entered, release = trio.Event(), threading.Event()

    @actors.tool
    def query():
        trio.from_thread.run_sync(entered.set)
        release.wait()
        return list(range(30_000))

    limits = actors.Limits(cancel_grace=60)
    async with actors.open_runtime(limits=limits) as runtime, trio.open_nursery() as nursery:
        run = await runtime.start(scripted(call("query"), tools=[query]), "Go")
        await entered.wait()
        nursery.start_soon(run.cancel)
        await trio.testing.wait_all_tasks_blocked()
        release.set()
        assert contents(await run.wait()) == [list(range(30_000))]


async def test_a_stream_that_falls_behind_by_many_bytes_gets_the_text_with_its_reply():
    piece, written, go_on = "é" * (MAX_LIVE_BYTES // 8), trio.Event(), trio.Event()

    async def respond(request, emit):
        for _ in range(5):
            emit(TextDelta(piece))
        written.set()
        await go_on.wait()
        return Reply([Text(piece * 5)])

    async with actors.open_runtime() as runtime:
        run = await runtime.start(actors.Agent("a", model=Handwritten(respond)), "Go")
        await written.wait()
        go_on.set()
        stream = run.stream()
        items = [item async for item in stream]
    assert (shown(items), sum(isinstance(item, TextDelta) for item in items)) == (piece * 5, 1)
