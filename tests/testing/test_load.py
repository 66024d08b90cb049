"""Load tests: what they count, whom they blame and what they leave."""

import asyncio
import contextlib
import gc
import inspect
import mmap
import subprocess
import sys
import threading
import time
from collections import Counter

import anyio
import attrs
import pytest
import trio
import trio.testing

import actors
from actors.journals import MemoryJournal
from actors.testing import Latency, ScriptedModel, ScriptedRemote, call, load
from actors.testing._gauges import latency


@pytest.fixture(params=["trio", "asyncio"])
def on_loop(request):
    """Run an async function to its end, on each loop."""
    return lambda function, *args, **options: anyio.run(
        lambda: function(*args, **options), backend=request.param
    )


def agent_of(tool, **options):
    return actors.Agent("worker", model=ScriptedModel(call(tool.name), "Done."), tools=[tool], **options)


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    return f"{__file__}:{first + next(at for at, line in enumerate(lines) if text in line)}"


@actors.tool(approval=True)
async def refund(ctx: actors.ToolContext) -> str:
    ctx.deps.append(ctx.run_id)
    return "refunded"


@actors.tool
async def nap() -> str:
    await anyio.sleep(2)
    return "rested"


def test_each_run_is_made_once_and_approved_by_default(on_loop):
    refunds, told = [], []
    report = on_loop(
        load,
        agent_of(refund),
        "Go",
        runs=30,
        at_once=7,
        setup=lambda: refunds,
        progress=lambda *pair: told.append(pair),
    )
    assert (report.completed, report.cancelled, report.failed) == (30, 0, 0)
    assert len(refunds) == len(set(refunds)) == 30
    assert told == [(done, 30) for done in range(1, 31)]
    assert (report.left_behind, report.errors, report.cancel_latency) == ([], {}, None)
    assert report.cpu_per_run > 0 and report.peak_memory_mb > 10


async def test_the_figures_are_those_of_the_runs(autojump_clock):
    inside, most = set(), []

    @actors.tool
    async def work(ctx: actors.ToolContext) -> None:
        inside.add(ctx.run_id)
        most.append(len(inside))
        await trio.sleep(2)
        inside.remove(ctx.run_id)

    report = await load(agent_of(work), "Go", runs=20, at_once=5)
    assert max(most) == report.at_once == 5
    assert (report.seconds, report.runs_per_second, report.run_latency) == (8, 2.5, Latency(2, 2, 2))
    rows = dict(line.rsplit(None, 1) for line in str(report).split("\n\n")[0].splitlines())
    assert (rows["runs a second"], rows["run latency p99, ms"]) == ("2.5", "2,000")
    assert rows["cancel latency p50, ms"] == "-"


def test_a_percentile_is_the_value_at_its_rank():
    assert latency(range(200, 0, -1)) == Latency(100, 198, 200)
    assert latency([3]) == Latency(3, 3, 3)


@pytest.mark.parametrize("share", [0.25, 1])
def test_exactly_the_chosen_share_is_cancelled_however_quick_the_runs_are(on_loop, share):
    report = on_loop(load, agent_of(refund), "Go", runs=40, at_once=8, cancel=share, setup=list)
    assert (report.cancelled, report.completed) == (40 * share, 40 - 40 * share)
    assert report.cancel_latency.p50 > 0


async def test_so_it_is_with_a_loop_at_a_provider(autojump_clock):
    agent = actors.Agent("remote", model=ScriptedRemote(call("nap"), "Done."), tools=[nap])
    report = await load(agent, "Go", runs=20, at_once=20, cancel=0.5)
    assert (report.cancelled, report.completed) == (10, 10)


async def test_runs_that_would_never_end_are_cancelled_too(autojump_clock):
    @actors.tool
    async def hang() -> None:
        await trio.sleep_forever()

    report = await load(agent_of(hang), "Go", runs=10, at_once=10, cancel=1)
    assert report.cancelled == 10 and report.seconds <= 5


async def test_the_seed_chooses_the_moments_and_they_cover_the_run(autojump_clock):
    async def moments(seed):
        found = []

        @actors.tool
        async def work() -> None:
            began = trio.current_time()
            try:
                await trio.sleep(10)
            except trio.Cancelled:
                found.append(round(trio.current_time() - began, 6))
                raise

        await load(agent_of(work), "Go", runs=40, at_once=1, cancel=0.5, seed=seed)
        return found

    first = await moments(1)
    assert first == await moments(1) != await moments(2)
    assert min(first) < 2.5 and max(first) > 7.5


async def test_cancel_latency_lasts_until_the_tool_has_cleaned_up(autojump_clock):
    @actors.tool
    async def tidy() -> None:
        try:
            await trio.sleep_forever()
        finally:
            with trio.CancelScope(shield=True):
                await trio.sleep(3)

    report = await load(agent_of(tidy), "Go", runs=4, at_once=4, cancel=1)
    assert attrs.astuple(report.cancel_latency) == pytest.approx((3, 3, 3))


async def test_a_run_can_be_cancelled_while_it_waits_for_a_slow_decision(autojump_clock):
    refunds = []

    async def decide(runtime, record):
        await trio.sleep(20)
        await runtime.approve(record)

    options = {"cancel": 0.5, "setup": lambda: refunds, "decide": decide}
    report = await load(agent_of(refund), "Go", runs=20, at_once=4, **options)
    assert report.completed == report.cancelled == len(refunds) == 10


def test_setup_and_decide_work_as_in_a_sweep(on_loop):
    log = []

    @contextlib.asynccontextmanager
    async def setup():
        log.append("open")
        yield log
        log.append("close")

    async def decide(runtime, record):
        await anyio.sleep(0)
        await runtime.deny(record, reason="no")

    def make(deps):
        deps.append("made")
        return agent_of(refund)

    report = on_loop(load, make, "Go", runs=3, at_once=2, setup=setup, decide=decide)
    assert log == ["open", "made", "close"]
    assert report.errors == {'refund gave {"error": "tool call denied: no"}': 3}


def test_questions_calls_in_doubt_and_the_waits_of_sub_agents_are_decided(on_loop):
    @actors.tool
    async def unsure(ctx: actors.ToolContext) -> None:
        with contextlib.suppress(actors.ToolError):
            await ctx.ask("Which?")
        raise actors.OutcomeUnknown("the line went dead")

    child = agent_of(refund).as_tool(name="child", description="Refunds.")
    model = ScriptedModel([call("child", prompt="Go"), call("unsure")], "Done.")
    refunds, agent = [], actors.Agent("parent", model=model, tools=[child, unsure])
    report = on_loop(load, agent, "Go", runs=4, at_once=4, setup=lambda: refunds)
    assert report.completed == len(refunds) == 4
    assert [("may have taken effect" in error, count) for error, count in report.errors.items()] == [
        (True, 4)
    ]


def test_background_calls_and_timers_are_seen_to_their_end(on_loop):
    @actors.tool
    async def remind() -> actors.NeedsTime:
        return actors.NeedsTime(after=86_400)

    async def decide(runtime, record):
        await anyio.sleep(0.02)
        await runtime.approve(record)

    def reply(request):
        if request.messages[-1].text == "Go":
            return call("refund")
        return call("remind") if "refunded" in str(request.messages[-1]) else "Done."

    refunds, journal = [], MemoryJournal()
    tools = [attrs.evolve(refund, background=True), remind]
    agent = actors.Agent("worker", model=ScriptedModel(reply), tools=tools)
    options = {"setup": lambda: refunds, "decide": decide, "journal": journal}
    report = on_loop(load, agent, "Go", runs=5, at_once=5, **options)
    assert (report.completed, len(refunds), report.errors) == (5, 5, {})

    async def count_timers():
        async with actors.open_runtime(journal, claim="none") as runtime:
            histories = [await (await runtime.get(run.run_id)).history() for run in await runtime.runs()]
            return sum(event.kind == "timer_ended" for history in histories for event in history)

    assert trio.run(count_timers) == 5


async def test_a_background_call_that_never_ends_is_cancelled_and_reported(autojump_clock):
    agent = agent_of(attrs.evolve(refund, background=True))
    report = await load(agent, "Go", runs=2, at_once=2, decide=lambda runtime, record: None, timeout=5)
    assert (report.completed, report.errors) == (
        2,
        {"background work took longer than the timeout of 5 s": 2},
    )


async def test_failed_runs_crashed_tools_and_timeouts_are_counted_with_their_causes(autojump_clock):
    @actors.tool
    async def typo() -> None:
        raise KeyError("oder")

    broken = actors.Agent("broken", model=ScriptedModel(call("typo")), tools=[typo])
    report = await load(broken, "Go", runs=3, at_once=3)
    assert report.failed == 3
    assert 'typo gave {"error": "The tool raised KeyError."} (3 times)' in str(report)
    assert "a run ended as failed: the script has 1 turns" in str(report)

    report = await load(agent_of(nap), "Go", runs=2, at_once=2, timeout=1)
    assert (report.failed, report.cancelled) == (2, 0)
    assert report.errors == {"a run took longer than the timeout of 1 s": 2}


def test_an_error_in_decide_comes_out_as_itself(on_loop):
    def decide(runtime, record):
        raise LookupError("no such reviewer")

    with pytest.raises(LookupError, match="no such reviewer"):
        on_loop(load, agent_of(refund), "Go", runs=5, at_once=5, decide=decide)


# Blocking calls. Each is far longer than any pause that a busy machine is likely to put into an innocent step.

BLOCK = 0.3


def read_config():
    time.sleep(BLOCK)


@actors.tool
async def sleeps() -> None:
    await anyio.sleep(0)
    read_config()


@actors.tool
async def delegates() -> None:
    async def child():
        read_config()

    async with anyio.create_task_group() as group:
        group.start_soon(child)


@actors.tool
async def innocent() -> None:
    await anyio.sleep(0.01)


@actors.tool
def in_a_thread() -> None:
    read_config()


@pytest.mark.parametrize("guilty", [sleeps, delegates], ids=lambda tool: tool.name)
def test_a_planted_blocking_call_is_named_with_its_line(on_loop, guilty):
    tools = [innocent, guilty, in_a_thread]
    agent = actors.Agent("worker", model=ScriptedModel([call(t.name) for t in tools], "Done."), tools=tools)
    report = on_loop(load, agent, "Go", runs=1, at_once=1)
    assert (report.blocker.kind, report.blocker.name) == ("tool", guilty.name)
    assert report.blocker.where == f"{line_of(read_config, 'sleep')} in read_config"
    assert report.blocker.seconds >= BLOCK and report.loop_lag.p99 > BLOCK / 2
    assert f"the tool {guilty.name} held the event loop for" in str(report)


def test_short_blocks_of_many_runs_add_up(on_loop):
    @actors.tool
    async def brief() -> None:
        time.sleep(0.005)

    blocker = on_loop(load, agent_of(brief), "Go", runs=60, at_once=60).blocker
    assert blocker.name == "brief" and blocker.seconds > 0.05


def test_a_plain_policy_that_blocks_is_named_by_its_line(on_loop):
    def slow_policy(*arguments):
        time.sleep(BLOCK)
        return actors.Allow()

    blocker = on_loop(load, agent_of(innocent, policy=slow_policy), "Go", runs=1, at_once=1).blocker
    assert (blocker.kind, blocker.name) == ("function", "slow_policy")
    assert blocker.where.startswith(line_of(slow_policy, "sleep"))


def test_a_tool_is_not_blamed_for_the_garbage_collector(on_loop):
    class Slow:
        def __del__(self):
            time.sleep(BLOCK)

    @actors.tool
    async def collects() -> None:
        cycle = Slow()
        cycle.itself = cycle
        del cycle
        gc.collect()

    report = on_loop(load, agent_of(collects), "Go", runs=1, at_once=1)
    assert report.loop_lag.max > BLOCK / 2
    assert report.blocker is None or report.blocker.seconds < BLOCK


def test_memory_that_a_run_gave_back_is_in_the_peak(on_loop):
    @actors.tool
    async def hoards() -> None:
        # Memory from the allocator may be pages that the process has already, and may stay once it is freed.
        with mmap.mmap(-1, 100_000_000) as held:
            for place in range(0, len(held), mmap.PAGESIZE):
                held[place] = 1
            await anyio.sleep(BLOCK)

    peak = on_loop(load, agent_of(hoards), "Go", runs=1, at_once=1).peak_memory_mb
    assert peak > on_loop(load, agent_of(innocent), "Go", runs=1, at_once=1).peak_memory_mb + 50


def test_processes_threads_and_files_that_are_left_are_listed(on_loop, tmp_path):
    stop, stack = threading.Event(), contextlib.ExitStack()

    @actors.tool
    async def leaks() -> None:
        stack.enter_context((tmp_path / "log").open("w"))
        threading.Thread(target=stop.wait, name="poller").start()
        process = stack.enter_context(subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"]))
        stack.callback(process.kill)

    with stack:
        stack.callback(stop.set)
        left = "\n".join(on_loop(load, agent_of(leaks), "Go", runs=1, at_once=1).left_behind)
    assert "a process was left" in left and "'poller'" in left and str(tmp_path / "log") in left


def test_a_task_that_is_left_is_listed(on_loop):
    kept = []

    async def poll():
        await anyio.sleep_forever()

    @actors.tool
    async def forgets() -> None:
        in_trio = trio.lowlevel.in_trio_task()
        kept.append(trio.lowlevel.spawn_system_task(poll) if in_trio else asyncio.create_task(poll()))

    [left] = on_loop(load, agent_of(forgets), "Go", runs=3, at_once=3).left_behind
    assert left.startswith("3 tasks were left running") and left.endswith("poll")


def test_the_runs_stay_in_a_journal_whose_other_runs_are_left_alone(on_loop, tmp_path):
    path, agent = tmp_path / "runs.db", agent_of(refund)

    async def start_another():
        async with actors.open_runtime(path, claim="none") as runtime:
            await runtime.start(agent, "Go", run_id="other")

    async def statuses():
        async with actors.open_runtime(path, claim="none") as runtime:
            return Counter(run.status for run in await runtime.runs()), await (
                await runtime.get("other")
            ).history()

    trio.run(start_another)
    for journal in path, lambda: path:
        report = on_loop(load, agent, "Go", runs=4, at_once=4, cancel=0.5, setup=list, journal=journal)
        assert report.left_behind == []
    counts, other = trio.run(statuses)
    assert (counts["completed"], counts["cancelled"], len(other)) == (4, 4, 1)


async def test_cancelling_a_load_test_cancels_its_runs(autojump_clock):
    journal = MemoryJournal()
    with trio.move_on_after(3):
        await load(agent_of(nap), "Go", runs=100, at_once=4, journal=journal)
    async with actors.open_runtime(journal, claim="none") as runtime:
        assert Counter(run.status for run in await runtime.runs()) == {"completed": 4, "cancelled": 4}
    assert "actors watchdog" not in [thread.name for thread in threading.enumerate()]


async def test_a_history_that_breaks_a_promise_fails_the_test():
    class LosesApprovals(MemoryJournal):
        @contextlib.asynccontextmanager
        async def connect(self, *, lease):
            async with super().connect(lease=lease) as connection:
                yield Forgetful(connection)

    class Forgetful:
        def __init__(self, real):
            self.real = real

        def __getattr__(self, name):
            return getattr(self.real, name)

        async def read(self, *logs, **options):
            found = await self.real.read(*logs, **options)
            return {log: [r for r in rows if r.kind != "approval_decided"] for log, rows in found.items()}

    with pytest.raises(AssertionError, match=r"(?s)the run load-\w+-0 broke a promise.*tool_started"):
        await load(agent_of(refund), "Go", runs=1, at_once=1, setup=list, journal=LosesApprovals())


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"runs": 0}, "runs= must be a whole number of at least 1"),
        ({"at_once": [1, 10]}, "at_once= must be a whole number"),
        ({"cancel": 20}, "from 0 to 1, not 20"),
        ({"cancel": float("nan")}, "from 0 to 1, not nan"),
        ({"seed": None}, "seed= must be a whole number"),
        ({"timeout": 0}, "timeout= must be a number"),
        ({"setup": []}, "setup= is a function"),
        ({"limits": {}}, "limits= is an actors.Limits"),
        ({"agent": "worker"}, "expected an actors.Agent"),
        ({"agent": lambda: None}, "the function that makes the agent gave None"),
    ],
)
async def test_bad_input_is_refused(options, said):
    with pytest.raises((TypeError, ValueError), match=said):
        await load(**{"agent": agent_of(nap), "prompt": "Go", "runs": 1, "at_once": 1} | options)
