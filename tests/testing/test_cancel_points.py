import asyncio
import contextlib
import functools
import itertools
import re
import subprocess
import sys
import threading

import anyio
import pytest
import trio

import actors
from actors.testing import cancel_points

LOOPS = pytest.mark.parametrize("loop", ["trio", "asyncio"])


def sweep(loop, function, **options):
    """Looking for leftovers begins with a collection of garbage, which is slow in so large a test process."""
    options.setdefault("leftovers", False)
    return anyio.run(functools.partial(cancel_points, function, **options), backend=loop)


def failure(loop, function, **options):
    with pytest.raises(AssertionError) as caught:
        sweep(loop, function, **options)
    return str(caught.value)


def replay_argument(said):
    return re.search(r"only='(.*)'", said)[1]


def is_empty(held):
    return not held


async def hold(held):
    held.append("it")
    await anyio.sleep(0)  # holding
    held.pop()


async def hold_with_care(held):
    held.append("it")
    try:
        await anyio.sleep(0.001)
    finally:
        held.pop()


@LOOPS
def test_a_failure_shows_the_await_and_its_argument_replays_it(loop):
    async def outer(held):
        await hold_with_care(held)
        await hold(held)

    said = failure(loop, outer, setup=list, check=is_empty)
    assert re.search(
        rf'Cancelled at:\n.*in outer\n +await hold\(held\)\n +File "{re.escape(__file__)}"', said
    )
    assert "in hold\n    await anyio.sleep(0)  # holding\n" in said
    assert "# holding" in failure(loop, outer, setup=list, check=is_empty, only=replay_argument(said))


@LOOPS
def test_careful_code_passes_and_the_result_counts_the_points(loop):
    trials = sweep(loop, hold_with_care, setup=list, check=is_empty)
    more = ["before it starts"] * (loop == "trio")
    assert [one.point for one in trials] == [
        "undisturbed",
        "at checkpoint 1",
        "waking at checkpoint 1",
        *more,
    ]
    assert [one.cancelled for one in trials[:2]] == [False, True]
    assert str(trials) == f"{len(trials) - 1} points found, {len(trials) - 1} tried, 0 missed"


@LOOPS
def test_only_a_loops_repeats_are_thinned_out(loop):
    async def stream(done):
        for _ in range(1000):
            await anyio.sleep(0)
            done.append(1)
        await anyio.sleep(0)

    trials = sweep(loop, stream, setup=list)
    rounds = [len(trial.deps) + 1 for trial in trials if trial.point.startswith("at")]
    assert rounds == [*range(1, 11), 16, 32, 64, 128, 256, 512, 1000, 1001]
    assert (trials.found - trials.tried, trials.missed, trials.unreached) == (983, 983, [])
    assert str(trials).endswith("983 missed (983 repeats of a loop)")


@LOOPS
def test_many_like_tasks_and_a_recursion_are_thinned_as_a_loop_is(loop):
    async def descend(depth=40):
        await anyio.sleep(0)
        if depth:
            await descend(depth - 1)

    async def fan_out():
        async with anyio.create_task_group() as group:
            for _ in range(40):
                group.start_soon(descend, 0)

    for function in (descend, fan_out):
        trials = sweep(loop, function, repeats=1)
        assert trials.found >= 40 and 7 <= trials.tried < 20


@LOOPS
def test_a_line_is_found_again_after_a_loop_whose_length_varies(loop):
    lengths = itertools.count(300, -7)

    async def read(held):
        for _ in range(next(lengths)):
            await anyio.sleep(0)
        await hold(held)

    said = failure(loop, read, setup=list, check=is_empty, repeats=1)
    assert "# holding" in failure(loop, read, setup=list, check=is_empty, only=replay_argument(said))


def test_a_point_that_is_not_reached_again_is_named():
    calls = itertools.count()

    async def cached():
        if not next(calls):
            await asyncio.sleep(0)
        await asyncio.sleep(0)

    trials = sweep("asyncio", cached)
    assert (trials.found, trials.tried, trials.missed) == (2, 1, 1)
    assert f"not reached again: at test_cancel_points.py:{cached.__code__.co_firstlineno + 2})" in str(trials)


@LOOPS
def test_the_lines_of_generators_and_context_managers_are_seen(loop):
    async def rows(held):
        await hold(held)
        yield

    @contextlib.asynccontextmanager
    async def opened(held):
        yield [row async for row in rows(held)]

    async def use(held):
        async with opened(held):
            pass

    assert "in rows\n    await hold(held)" in failure(loop, use, setup=list, check=is_empty)


def test_a_cancel_that_comes_as_a_task_wakes_loses_what_it_was_handed_on_asyncio():
    async def take(held):
        handed = asyncio.get_running_loop().create_future()
        asyncio.get_running_loop().call_soon(lambda: handed.done() or handed.set_result(held.append("it")))
        await handed
        held.pop()

    assert "Cancelled as it woke from:" in failure("asyncio", take, setup=list, check=is_empty)


def test_under_trio_a_cancel_is_also_raised_where_a_task_does_not_give_way():
    async def locked(held):
        held.append("it")
        async with trio.Lock():
            held.pop()

    async def later(held):
        await trio.to_thread.run_sync(int)
        await locked(held)

    for function, point in [(locked, "before it starts"), (later, r"(waking )?at checkpoint \d")]:
        said = failure("trio", function, setup=list, check=is_empty)
        assert re.match(rf"(?s)cancel_points failed: {point}\n.*was raised at:.*async with trio.Lock", said)


async def gathered(work):
    await asyncio.gather(work())


async def grouped(work):
    async with asyncio.TaskGroup() as group:
        group.create_task(work())


async def timed(work):
    await asyncio.wait_for(asyncio.ensure_future(work()), 60)


async def by_anyio(work):
    async with anyio.create_task_group() as group:
        group.start_soon(work)


@pytest.mark.parametrize("start", [gathered, grouped, timed, by_anyio])
def test_on_asyncio_a_child_is_cancelled_at_the_very_line(start):
    async def count(done):
        for _ in range(4):
            await asyncio.sleep(0)
            done.append(1)

    trials = sweep("asyncio", lambda done: start(lambda: start(lambda: count(done))), setup=list)
    assert [len(trial.deps) for trial in trials if trial.point.endswith("of task 2")] == [0, 1, 2, 3]


def test_a_task_that_nobody_cancels_is_left_even_if_it_would_soon_end_but_a_shielded_one_is_not():
    async def forgetful():
        task = asyncio.create_task(asyncio.sleep(0.05))
        await asyncio.sleep(0)
        await task

    assert "tasks were left running: sleep" in failure("asyncio", forgetful)

    async def shielding():
        await asyncio.shield(asyncio.sleep(0.01))

    assert sweep("asyncio", shielding).tried


def test_the_loops_own_task_factory_is_used_and_put_back():
    made = []

    def factory(loop, coroutine, **options):
        made.append(coroutine.__qualname__)
        return asyncio.Task(coroutine, loop=loop, **options)

    async def main():
        asyncio.get_running_loop().set_task_factory(factory)
        await cancel_points(lambda: gathered(lambda: hold([])), leftovers=False)
        assert asyncio.get_running_loop().get_task_factory() is factory

    asyncio.run(main())
    assert "hold" in made


@pytest.mark.parametrize("start", [gathered, grouped, by_anyio])
@pytest.mark.parametrize("kind", ["uvloop", "eager"])
def test_tasks_have_points_on_uvloop_and_if_they_start_eagerly(kind, start):
    async def main():
        if kind == "eager":  # since Python 3.12
            asyncio.get_running_loop().set_task_factory(getattr(asyncio, "eager_task_factory", None))
        return await cancel_points(lambda: start(lambda: hold([])), leftovers=False)

    trials = (asyncio if kind == "eager" else pytest.importorskip("uvloop")).run(main())
    assert "at checkpoint 1 of task 1" in [trial.point for trial in trials]


def test_a_swallowed_cancel_shows_in_the_trial():
    async def stubborn():
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.sleep(0)
        return "went on"

    assert [(one.cancelled, one.value) for one in sweep("asyncio", stubborn)] == [(False, "went on")] * 2


@LOOPS
def test_a_tool_gets_a_context_with_the_deps(loop):
    @actors.tool
    async def borrow(ctx: actors.ToolContext, times: int = 0) -> None:
        await anyio.sleep(0)
        for _ in range(times):
            await hold(ctx.deps)

    assert sweep(loop, borrow, setup=list, check=is_empty).tried
    assert "# holding" in failure(loop, functools.partial(borrow, times=1), setup=list, check=is_empty)


@LOOPS
def test_a_function_that_crashes_or_never_waits_has_tested_nothing(loop):
    async def crash():
        await anyio.sleep(0)
        raise KeyError("typo")

    async def idle():
        pass

    assert "pass raises=\nKeyError: 'typo'" in failure(loop, crash)
    assert sweep(loop, crash, raises=(OSError, LookupError)).tried
    assert "nowhere to cancel it" in failure(loop, idle)


@LOOPS
def test_what_hangs_is_reported(loop):
    @contextlib.asynccontextmanager
    async def never_closes():
        yield []
        await anyio.sleep_forever()

    quick = {"timeout": 0.2, "only": "undisturbed"}
    assert "it did not end in 0.2 s" in failure(loop, anyio.sleep_forever, **quick)
    assert "check= did not return" in failure(loop, lambda: hold([]), check=anyio.sleep_forever, **quick)
    assert "the set-up did not close" in failure(loop, hold, setup=never_closes, **quick)


def test_a_clean_up_that_hangs_on_asyncio_is_reported():
    async def hang():
        try:
            await asyncio.sleep(0)
        except asyncio.CancelledError:
            await asyncio.Event().wait()

    assert "it did not stop in 0.2 s" in failure("asyncio", hang, timeout=0.2)


def test_cancelling_the_sweep_stops_it_even_if_the_function_swallows_that():
    async def main():
        async def stubborn():
            sweeping.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.Event().wait()

        sweeping = asyncio.create_task(cancel_points(stubborn, leftovers=False))
        await asyncio.wait([sweeping])
        return sweeping.cancelled()

    assert asyncio.run(main())


@LOOPS
def test_a_process_a_thread_and_a_file_that_a_cancel_leaves_are_each_named(loop, tmp_path):
    with contextlib.ExitStack() as afterwards:

        async def careless():
            stop = threading.Event()
            with contextlib.ExitStack() as stack:
                stack.enter_context(open(tmp_path / "log", "w"))
                process = stack.enter_context(
                    subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"])
                )
                stack.callback(process.kill)
                (thread := threading.Thread(target=stop.wait, name="poller")).start()
                stack.callback(thread.join)
                stack.callback(stop.set)
                undo = afterwards.enter_context(stack.pop_all())
            await anyio.sleep(0)
            undo.close()

        said = failure(loop, careless, leftovers=True)
    assert re.match(r"cancel_points failed: at checkpoint 1\na process was left running: .*time.sleep", said)
    assert "a thread was left running: 'poller'" in said
    assert f"1 file descriptor was left open: '{tmp_path / 'log'}'" in said


def test_what_is_opened_once_and_kept_is_no_leak_but_what_is_opened_each_time_is(tmp_path):
    with contextlib.ExitStack() as afterwards:

        def open_log():
            return afterwards.enter_context(open(tmp_path / "log", "w"))

        async def write(opener):
            opener()
            await trio.sleep(0)

        assert sweep("trio", functools.partial(write, functools.cache(open_log)), leftovers=True).tried
        assert "undisturbed\n1 file descriptor" in failure("trio", lambda: write(open_log), leftovers=True)


@pytest.mark.parametrize(
    ("function", "options", "said"),
    [
        (3, {}, "expected an async function"),
        (int, {}, "needs an async function, and this one gave 0"),
        (hold, {"orders": 2}, "cancel_points has no option orders="),
        (hold, {"setup": []}, "setup= is a function"),
        (hold, {"only": 2}, "only= is the name of a point"),
        (hold, {"raises": KeyError()}, "raises= is an exception class"),
        (hold, {"repeats": 0}, "repeats= must be"),
        (hold, {"setup": list, "only": "nowhere"}, r"(?s)never came to 'nowhere'.*at test_cancel_points.py:"),
    ],
)
def test_bad_input_is_refused_by_name(function, options, said):
    with pytest.raises((TypeError, ValueError), match=said):
        sweep("trio", function, **options)
