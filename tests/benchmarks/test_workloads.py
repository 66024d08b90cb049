"""A workload gives figures for honest work, and none for work that was skipped."""

from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest

from benchmarks.cases import FIGURES
from benchmarks.contenders import actors, floor
from benchmarks.loops import Asyncio, Trio
from benchmarks.stores import Store, scratch
from benchmarks.streaming import actors as streaming_actors
from benchmarks.streaming import actors_aio, sdk
from benchmarks.streaming import floor as streaming_floor
from benchmarks.work import ANSWER, Work, WorkNotDone
from benchmarks.workloads import (
    approve,
    audit,
    cancel,
    compacted,
    decision,
    finished,
    handoff,
    history,
    loop,
    paced,
    pages,
    parked,
    queue,
    scale,
    session,
    streamed,
    timers,
    wake,
)

MEMORY = Store("memory")


def contender(behave, event_loop=Trio, **extras):
    """One whose runs are `behave(work, name)`."""

    @asynccontextmanager
    async def open_driver(store, work):
        yield SimpleNamespace(run=lambda: behave(work, object()), **extras)

    return SimpleNamespace(LOOP=event_loop, open_driver=open_driver)


def measure(workload, who, store=MEMORY, **sizes):
    return who.LOOP.run(lambda: workload.measure(who, store, **sizes))


async def honest(work, run):
    step = 0
    while step < work.steps:
        await work.review(run)
        await work.tool(run)
        step += 1
    work.finished(run, ANSWER)


async def skips_the_tool(work, run):
    work.finished(run, ANSWER)


async def repeats_the_tool(work, run):
    await work.review(run)
    await work.tool(run)
    await honest(work, run)


async def skips_the_approval(work, run):
    await work.tool(run)
    work.finished(run, ANSWER)


async def answers_wrongly(work, run):
    await work.review(run)
    await work.tool(run)
    work.finished(run, None)


async def never_answers(work, run):
    pass


def not_done(message):
    return lambda error: isinstance(error, WorkNotDone) and message in str(error)


def assert_void(message, *arguments, **sizes):
    with pytest.raises((WorkNotDone, ExceptionGroup)) as caught:
        measure(*arguments, **sizes)
    assert ExceptionGroup("", [caught.value]).subgroup(not_done(message))


@pytest.mark.parametrize("event_loop", [Trio, Asyncio])
def test_honest_work_gives_figures_on_either_loop(event_loop):
    who = contender(honest, event_loop)
    assert measure(approve, who, seconds=0, at_once=3).keys() == {"runs_per_s"}
    assert measure(loop, who, steps=30)["steps"] == 30
    assert measure(cancel, who, runs=3).keys() == {"ms"}
    assert measure(decision, who, runs=3, decisions=3).keys() == {"p99_ms", "p50_ms"}


@pytest.mark.parametrize(
    ("cheat", "message"),
    [
        (skips_the_tool, "tool calls in a run: expected 1, found 0"),
        (repeats_the_tool, "tool calls in a run: expected 1, found 2"),
        (skips_the_approval, "tool calls with no approval"),
        (answers_wrongly, "the answer"),
        (never_answers, "finished runs"),
    ],
)
def test_approve_fails_when_the_work_was_not_done(cheat, message):
    assert_void(message, approve, contender(cheat), seconds=0, at_once=3)


def test_loop_fails_when_steps_are_missing():
    assert_void("tool calls in a run", loop, contender(skips_the_approval), steps=30)


def test_a_loop_that_is_cut_short_counts_only_the_steps_that_it_took():
    assert measure(loop, contender(honest), steps=30, seconds=-1)["steps"] == 1


def test_cancel_fails_when_a_run_was_never_in_its_tool():
    assert_void("should be blocked", cancel, contender(skips_the_tool), runs=3)


def test_cancel_fails_when_an_end_was_not_recorded():
    async def cancelled(run):
        return False

    assert_void("ends recorded", cancel, contender(honest, cancelled=cancelled), runs=3)


@pytest.mark.parametrize(
    ("workload", "sizes"),
    [
        (wake, {"events": 10}),
        (session, {"runs": 10}),
        (compacted, {"runs": 40, "past": 1000}),
        (pages, {"runs": 130, "few": 120}),
        (audit, {"runs": 130, "few": 120}),
        (queue, {"runs": 130}),
        (finished, {"runs": 20}),
        (scale, {"runs": 4, "awake_runs": 10, "model_seconds": 0.001}),
        (handoff, {"decisions": 2}),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_the_runtime_does_the_work_of_the_cases_that_are_ours_alone(tmp_path, workload, sizes):
    with scratch("sqlite", tmp_path, None) as store:
        figures = measure(workload, actors, store, **sizes)
    assert figures
    assert figures.keys() <= FIGURES.keys()


SMALL_STREAM = {"runs": 2, "at_once": 2, "messages": 4, "chunks": 3, "gap_ms": 1}


@pytest.mark.parametrize(
    "who", [streaming_actors, actors_aio, streaming_floor, sdk], ids=lambda who: who.__name__
)
def test_each_of_our_drivers_streams_anthropics_format(who):
    assert measure(streamed, who, api="anthropic", **SMALL_STREAM).keys() == {"run_cpu_ms"}


def test_a_long_history_is_sent_at_each_step():
    assert measure(history, streaming_actors, api="chat", runs=1, messages=6, steps=3).keys() == {
        "step_cpu_ms"
    }


def test_streamed_fails_when_the_history_was_cut():
    def open_driver(store, talk):
        del talk.history[:2]
        return streaming_floor.open_driver(store, talk)

    assert_void(
        "the answer",
        streamed,
        SimpleNamespace(LOOP=Trio, open_driver=open_driver),
        api="chat",
        **SMALL_STREAM,
    )


SMALL_PACE = {
    "messages": 4,
    "chunks": 10,
    "gap_ms": 20,
    "delay_ms": 60_000,
    "fewest": 1,
    "most": 4,
    "trials": 1,
}


def test_paced_reads_the_stamps_of_a_real_stream():
    assert measure(paced, streaming_actors, api="chat", **SMALL_PACE)["streams"] in (0, 2)


def stamping(delay, lag=0):
    """A contender whose every chunk seems to have taken `delay` seconds, from a server `lag` seconds behind."""

    @asynccontextmanager
    async def open_driver(store, talk):
        async def run(order):
            await talk.review(order)
            await talk.refund(order, 1)
            # The clock stands still in a trial, so every other run is stamped as sent in the half that is judged.
            first = clock.now + 1.001 if int(order) % 2 else clock.now + 9
            for number in range(2):
                sent = first + number * 0.5 + (lag if number else 0)
                clock.now, now = sent + delay, clock.now
                yield f"word{number} <{sent:.4f}>"
                clock.now = now

        yield SimpleNamespace(run=run)

    async def sleep(seconds):
        pass

    clock = SimpleNamespace(now=100.0, monotonic=lambda: clock.now)
    loop = SimpleNamespace(run=Trio.run, tasks=Trio.tasks, sleep=sleep)
    return SimpleNamespace(LOOP=loop, open_driver=open_driver, clock=clock)


STILL_PACE = {
    "messages": 4,
    "chunks": 2,
    "gap_ms": 500,
    "delay_ms": 100,
    "fewest": 1,
    "most": 16,
    "trials": 2,
}


@pytest.mark.parametrize(("delay", "streams"), [(0.09, 8), (0.11, 0)])
def test_paced_counts_only_the_runs_whose_text_is_read_in_time(monkeypatch, delay, streams):
    who = stamping(delay)
    monkeypatch.setattr(paced, "time", who.clock)
    assert measure(paced, who, api="chat", **STILL_PACE) == {"streams": streams}


def test_paced_fails_when_the_server_is_behind(monkeypatch):
    who = stamping(0, lag=0.06)
    monkeypatch.setattr(paced, "time", who.clock)
    assert_void("the server fell 60 ms behind", paced, who, api="chat", **STILL_PACE)


def test_parked_runs_hold_no_task_and_all_finish(tmp_path):
    with scratch("sqlite", tmp_path, None) as store:
        figures = measure(parked, actors, store, runs=30, few=10, finish=30, idle=0.01)
    assert (figures["tasks"], figures["finished"]) == (0, 30)


def test_timers_hold_no_task(tmp_path):
    with scratch("sqlite", tmp_path, None) as store:
        assert measure(timers, actors, store, runs=30, idle=0.01)["tasks"] == 0


async def test_the_floor_stores_twelve_rows_in_six_commits():
    commits = []

    async def commit(rows):
        commits.append(len(rows))

    driver = floor.Floor(SimpleNamespace(commit=commit), Work(gated=True))
    async with Trio.tasks() as tasks:
        tasks.spawn(driver.approve_all)
        await driver.run()
        tasks.cancel()
    assert commits == [2] * 6
