"""Iterators are cursors over the journal: they hold no task and hold nothing back."""

import anyio
import pytest
import trio.testing

import actors
from actors.abc import Reply
from actors.messages import Progress, Reasoning, ReasoningDelta, Text, TextDelta
from actors.testing import call
from tests.runtime.kit import Handwritten, scripted, shown


async def drain(iterator, into):
    async for item in iterator:
        into.append(item)
    into.append("the end")


def talker(go_on):
    async def respond(request, emit):
        emit(ReasoningDelta("Hmm."))
        emit(TextDelta("Hel"))
        await go_on.wait()
        emit(TextDelta("lo"))
        return Reply([Reasoning("Hmm."), Text("Hello")])

    return actors.Agent("talker", model=Handwritten(respond))


async def test_a_reader_with_much_text_at_hand_can_be_cancelled_at_any_step_and_gives_way():
    async def respond(request, emit):
        for _ in range(200):
            emit(TextDelta("a"))
        await trio.sleep_forever()

    async with actors.open_runtime() as runtime:
        run = await runtime.start(actors.Agent("talker", model=Handwritten(respond)), "Hi")
        stream = run.stream()
        while await anext(stream) != TextDelta("a"):
            pass
        with trio.CancelScope() as scope:
            scope.cancel()
            await anext(stream)
        assert scope.cancelled_caught
        with trio.testing.assert_checkpoints():
            assert [await anext(stream) for _ in range(199)] == [TextDelta("a")] * 199
        await run.cancel()


async def test_a_stream_shows_text_as_it_is_written_and_before_its_event(world):
    go_on, items = anyio.Event(), []
    async with world.open() as runtime, anyio.create_task_group() as group:
        run = await runtime.start(talker(go_on), "Hi")
        group.start_soon(drain, run.stream(), items)
        await world.idle()
        assert items[1:] == [ReasoningDelta("Hmm."), TextDelta("Hel")]
        go_on.set()
        await run.wait()
        started, called, completed = await run.history()
        await world.idle()
    assert items == [
        started,
        ReasoningDelta("Hmm."),
        TextDelta("Hel"),
        TextDelta("lo"),
        called,
        completed,
        "the end",
    ]


async def test_the_text_adds_up_for_a_reader_that_is_late_slow_or_elsewhere(world):
    go_on = anyio.Event()
    async with world.open() as runtime, world.open() as other:
        run = await runtime.start(talker(go_on), "Hi")
        slow, elsewhere = run.stream(), (await other.get(run.id)).stream()
        await world.idle()
        midway = run.stream()
        go_on.set()
        await run.wait()
        for stream in (slow, elsewhere, midway, run.stream()):
            assert shown([item async for item in stream]) == "Hello"


@pytest.mark.parametrize("flavour", ["async", "plain"])
async def test_progress_is_streamed_and_never_stored(world, flavour):
    def plain(ctx: actors.ToolContext) -> None:
        ctx.progress("half-way", done=1, total=2)

    async def awaited(ctx: actors.ToolContext) -> None:
        plain(ctx)

    work = actors.tool(plain if flavour == "plain" else awaited, name="work", approval=True)
    items = []
    async with world.open() as runtime, anyio.create_task_group() as group:
        run = await runtime.start(scripted(call("work"), tools=[work]), "Go")
        group.start_soon(drain, run.stream(), items)
        await runtime.approve(*await world.waiting(run))
    at = items.index(Progress("c1", "half-way", 1, 2))
    assert (items[at - 1].kind, items[at + 1].kind) == ("tool_started", "tool_completed")
    assert b"half-way" not in world.written()


ITERATORS = {
    "stream": lambda runtime, run, **options: run.stream(**options),
    "events": lambda runtime, run, **options: run.events(**options),
    "feed": lambda runtime, run, **options: runtime.events(**options),
    "approvals": lambda runtime, run, **options: runtime.approvals(**options),
}


@pytest.mark.parametrize("kind", ITERATORS)
async def test_leaving_closing_or_cancelling_an_iterator_leaks_nothing_and_the_run_goes_on(world, bank, kind):
    agent, items = bank.agent(call("pay", cents=1)), []
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go")
        [approval] = await world.waiting(run)
        before = await world.tasks()
        async for _ in ITERATORS[kind](runtime, run):
            break
        async with anyio.create_task_group() as group:
            closed = ITERATORS[kind](runtime, run)
            group.start_soon(drain, closed, items)
            group.start_soon(drain, ITERATORS[kind](runtime, run), [])
            await world.idle()
            await closed.aclose()
            await world.idle()
            assert items[-1] == "the end"
            group.cancel_scope.cancel()
        assert await world.tasks() == before
        await runtime.approve(approval)
        assert (await run.wait()).status == "completed"


@pytest.mark.parametrize("kind", ITERATORS)
async def test_an_iterator_ends_when_its_runtime_is_left(world, bank, kind):
    items = []
    async with anyio.create_task_group() as group, world.open() as runtime:
        run = await runtime.start(bank.agent(call("pay", cents=1)), "Go")
        group.start_soon(drain, ITERATORS[kind](runtime, run), items)
        await world.waiting(run)
    assert items[-1] == "the end" and len(items) > 1


@pytest.mark.parametrize("kind", ITERATORS)
async def test_a_cursor_goes_on_in_another_runtime_where_it_left_off(world, bank, kind):
    agent = bank.agent([call("pay", cents=n) for n in range(4)])
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go", run_id="r")
        records = await world.waiting(run)
        expected = records if kind == "approvals" else await run.history()
        first = ITERATORS[kind](runtime, run)
        seen = [await anext(first), await anext(first)]
    async with world.open() as runtime:
        second = ITERATORS[kind](runtime, await runtime.get("r"), after=first.cursor)
        seen += [await anext(second) for _ in expected[2:]]
        with pytest.raises(actors.InvalidArguments):
            ITERATORS[kind](runtime, await runtime.get("r"), after="somewhere")
    assert seen == expected


@pytest.mark.parametrize("kind", ["events", "feed", "approvals"])
async def test_a_step_that_is_cancelled_loses_nothing(world, bank, kind):
    agent, seen = bank.agent([call("pay", cents=n) for n in range(4)]), []

    async def step(iterator):
        seen.append(await anext(iterator))

    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go")
        records = await world.waiting(run)
        expected = records if kind == "approvals" else await run.history()
        iterator = ITERATORS[kind](runtime, run)
        for delay in range(12):
            async with anyio.create_task_group() as group:
                group.start_soon(step, iterator)
                for _ in range(delay):
                    await anyio.lowlevel.checkpoint()
                group.cancel_scope.cancel()
        async with anyio.create_task_group() as group:
            group.start_soon(drain, iterator, seen)
            await world.idle()
            group.cancel_scope.cancel()
    assert seen == expected


async def test_the_events_after_a_runs_last_are_none(world):
    async with world.open() as runtime:
        run = await runtime.start(scripted(), "Go")
        events = [event async for event in run.events()]
        assert events == await run.history()
        assert [event async for event in run.events(after=0)] == events[1:]
        for after in (events[-1].seq, 99):
            assert [item async for item in run.stream(after=after)] == []


async def test_records_come_when_they_wait_and_again_when_amended_but_not_once_decided(world, bank):
    agent, seen = bank.agent([call("pay", cents=1), call("pay", cents=2)], call("pay", cents=3)), []
    async with world.open(agent) as runtime, anyio.create_task_group() as group:
        run = await runtime.start(agent, "Go")
        decided, waiting = await world.waiting(run)
        await runtime.deny(decided)
        group.start_soon(drain, runtime.approvals(), seen)
        await world.idle()
        amended = await runtime.amend(waiting, expires_in=60)
        await world.idle()
        await runtime.approve(amended)
        [new] = await world.waiting(run)
        group.cancel_scope.cancel()
    assert seen == [waiting, amended, new]


async def test_each_kind_of_record_has_its_own_iterator(world, bank):
    @actors.tool
    async def render() -> object:
        return actors.NeedsResult()

    @actors.tool
    async def wire() -> None:
        raise actors.OutcomeUnknown

    calls = [call("pay", cents=1), call("ask_user", question="?"), call("render"), call("wire")]
    seen = {name: [] for name in ("approvals", "questions", "deferred", "in_doubt")}
    async with world.open() as runtime, anyio.create_task_group() as group:
        for name, into in seen.items():
            group.start_soon(drain, getattr(runtime, name)(), into)
        await world.waiting(
            await runtime.start(bank.agent(calls, tools=[actors.ask_user, render, wire]), "Go")
        )
        group.cancel_scope.cancel()
    assert [[record.call_id for record in into] for into in seen.values()] == [["c1"], ["c2"], ["c3"], ["c4"]]


async def test_the_feed_has_every_runs_events_in_order_and_can_keep_some_kinds(world, bank):
    agent, everything, endings = bank.agent(call("look")), [], []
    async with world.open(agent) as runtime, anyio.create_task_group() as group:
        group.start_soon(drain, runtime.events(), everything)
        group.start_soon(drain, runtime.events(kinds=["run_completed"]), endings)
        runs = [await runtime.start(agent, "Go", session=f"s{n}") for n in range(3)]
        for run in runs:
            await run.wait()
        await world.idle()
        histories = [await run.history() for run in runs]
        with pytest.raises(actors.InvalidArguments, match="run_finished"):
            runtime.events(kinds=["run_finished"])
        group.cancel_scope.cancel()
    assert [[event for event in everything if event.run_id == run.id] for run in runs] == histories
    assert len(everything) == sum(map(len, histories))
    assert endings == [event for event in everything if event.kind == "run_completed"]
