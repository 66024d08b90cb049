import asyncio
import contextlib
import contextvars
import itertools
import re

import attrs
import pytest
import trio

import actors
from actors.testing import ScriptedModel, call, cancel_sweep, crash_sweep, tool_results

LOOPS = pytest.mark.parametrize("loop", [trio, asyncio], ids=["trio", "asyncio"])


def run_on(loop, function):
    return trio.run(function) if loop is trio else asyncio.run(function())


def using(tool, **options):
    return actors.Agent("shop", model=ScriptedModel(call(tool.name), "Done"), tools=[tool], **options)


def points(trials):
    return [trial.point for trial in trials]


@actors.tool(approval=True)
async def pay(ctx: actors.ToolContext, cents: int = 5) -> str:
    await trio.lowlevel.checkpoint()
    ctx.deps.append(cents)
    return "paid"


SHOP = using(pay)
SIDES = [
    "committing run_started",
    "the model call",
    "committing model_called",
    "committing approval_requested c1",
    "committing the release of the lease",
    "committing approval_decided c1",
    "committing tool_started c1",
    "the body of pay c1",
    "committing tool_completed c1",
    "the model call #2",
    "committing model_called #2",
]
POINTS = {f"{side} {name}" for name in SIDES for side in ("before", "after")} | {"at checkpoint 1 of pay c1"}


async def test_a_run_is_cancelled_at_every_point_from_a_fresh_set_up():
    trials = {trial.point: trial for trial in await cancel_sweep(SHOP, "Pay", setup=list)}
    assert set(trials) == POINTS - {"before committing run_started"} | {"undisturbed"}
    completed = [point for point, trial in trials.items() if trial.state.status != "cancelled"]
    assert completed == ["undisturbed", "after committing model_called #2"]
    assert trials["before committing tool_started c1"].entered == {}
    assert (trials["at checkpoint 1 of pay c1"].entered, trials["at checkpoint 1 of pay c1"].deps) == (
        {"pay": 1},
        [],
    )
    assert trials["after the body of pay c1"].deps == [5]
    assert tool_results(trials["after the body of pay c1"].state)[0].content == "paid"


async def test_a_worker_is_killed_at_every_point_and_again_as_it_recovers(caplog):
    trials = {trial.point: trial for trial in await crash_sweep(SHOP, "Pay", setup=list)}
    assert {point for point in trials if ", then " not in point} == POINTS | {"undisturbed"}
    assert {(trial.state.output, len(trial.deps) <= 1) for trial in trials.values()} == {("Done", True)}
    twice = trials["after the body of pay c1, then after committing run_recovered"]
    assert [event.kind for event in twice.history].count("run_recovered") == 2
    assert (twice.deps, tool_results(twice.state)[0].is_error) == ([5], True)
    assert not caplog.records


async def test_a_sweep_catches_a_person_who_retries_a_write_blindly():
    with pytest.raises(AssertionError, match="failed: after the body of pay c1\ncheck= gave False"):
        await crash_sweep(
            SHOP,
            "Pay",
            setup=list,
            crashes=1,
            in_doubt=actors.Runtime.retry,
            check=lambda trial: len(trial.deps) < 2,
        )


def borrower(loop, *, careful):
    @actors.tool
    async def query(ctx: actors.ToolContext) -> str:
        await loop.sleep(0)
        ctx.deps.append("connection")
        try:
            await loop.sleep(0.001)
        except BaseException:
            if careful:
                with trio.CancelScope(shield=True) if loop is trio else contextlib.nullcontext():
                    await loop.sleep(0.001)
                ctx.deps.pop()
            raise
        return ctx.deps.pop()

    return using(query)


async def nothing_is_borrowed(trial):
    assert not trial.deps, "a connection was not given back"


@LOOPS
def test_a_tool_that_leaks_when_cancelled_is_caught_and_the_point_replays(loop):
    async def main():
        options = {"setup": list, "check": nothing_is_borrowed}
        with pytest.raises(AssertionError, match="a connection was not given back") as caught:
            await cancel_sweep(borrower(loop, careful=False), "Go", **options)
        assert re.search(r"\n +2 tool_started call_id='c1'.*\n +3 cancel_requested", str(caught.value))
        point = re.search(r"only='(.*)'", str(caught.value))[1]
        assert re.fullmatch(r"at test_sweeps.py:\d+ in query c1", point)
        assert str(caught.value).startswith("cancel_sweep failed: at checkpoint 2 of query c1\n")
        line = re.search(r":(\d+)", point)[1]
        assert f'File "{__file__}", line {line}, in query\n    await loop.sleep(0.001)' in str(caught.value)
        with pytest.raises(AssertionError, match=f"failed: {point}"):
            await cancel_sweep(borrower(loop, careful=False), "Go", only=point, **options)
        trials = await cancel_sweep(borrower(loop, careful=True), "Go", **options)
        assert {"at checkpoint 2 of query c1", "waking at checkpoint 2 of query c1"} <= {*points(trials)}
        assert (trials.found, trials.tried, trials.missed) == (len(trials) - 1, len(trials) - 1, 0)

    run_on(loop, main)


def test_on_asyncio_the_set_up_the_decisions_and_the_tools_stay_on_the_loop():
    @contextlib.asynccontextmanager
    async def setup():
        async with asyncio.timeout(60):
            yield asyncio.Queue()

    @actors.tool(effect="idempotent")
    async def send(ctx: actors.ToolContext) -> None:
        await ctx.deps.put(await ctx.ask("To whom?"))

    async def decide(runtime, question):
        await asyncio.sleep(0)
        await runtime.answer(question, "all")

    def check(trial):
        assert trial.deps.get_nowait() == "all"

    trials = asyncio.run(crash_sweep(using(send), "Go", setup=setup, decide=decide, check=check, crashes=1))
    assert "at checkpoint 1 of send c1" in points(trials)


@LOOPS
def test_a_task_that_a_tool_leaves_behind_is_caught(loop):
    tasks = []

    async def straggler():
        await loop.sleep(3600)

    @actors.tool
    async def spawn() -> None:
        tasks.append(
            trio.lowlevel.spawn_system_task(straggler, context=contextvars.copy_context())
            if loop is trio
            else asyncio.create_task(straggler())
        )

    with pytest.raises(AssertionError, match=r"tasks were left running: .*straggler"):
        run_on(loop, lambda: cancel_sweep(using(spawn), "Go"))


async def test_checkpoints_of_a_tools_own_tasks_are_points():
    @actors.tool
    async def fan_out() -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(trio.sleep, 0)

    [trial] = await cancel_sweep(using(fan_out), "Go", only="at checkpoint 1 of task 1 of fan_out c1")
    assert "may have taken effect" in tool_results(trial.state)[0].content["error"]


@pytest.mark.parametrize(("sweep", "entries"), [(cancel_sweep, 1), (crash_sweep, 0)])
async def test_a_plain_function_has_a_point_on_each_side(sweep, entries):
    @actors.tool
    def plain() -> int:
        return 1

    for side, entered in [("before", entries), ("after", 1)]:
        [trial] = await sweep(using(plain), "Go", only=f"{side} the body of plain c1")
        assert trial.entered["plain"] == entered


@pytest.mark.parametrize(("sweep", "options"), [(cancel_sweep, {}), (crash_sweep, {"crashes": 1})])
async def test_a_sub_agents_points_are_swept_too(sweep, options):
    trials = await sweep(
        actors.Agent("top", model=ScriptedModel(call("shop", prompt="Pay"), "Done"), tools=[SHOP.as_tool()]),
        "Go",
        setup=list,
        **options,
    )
    assert {"at checkpoint 1 of pay c1 in ~c1", "after committing approval_decided c1 in ~c1"} <= {
        *points(trials)
    }
    assert list(trials[0].histories) == ["sweep", "sweep~c1"]
    assert max(len(trial.deps) for trial in trials) == 1


async def test_a_toolsets_tools_and_options_that_depend_on_the_run_are_watched():
    class Served(actors.abc.Toolset):
        name = "served"

        async def serve(self, offer):
            offer([pay])
            await trio.sleep_forever()

    served = Served()

    def make(paid):
        return actors.Agent("shop", model=lambda state: SHOP.model, tools=lambda state: [served])

    point = "after the body of pay c1, then before the model call"
    [trial] = await crash_sweep(make, "Pay", setup=list, only=point, session="s", metadata={"tenant": 1})
    assert (trial.deps, trial.state.session_id, trial.state.metadata) == ([5], "s", {"tenant": 1})


@pytest.mark.parametrize(("sweep", "options"), [(cancel_sweep, {}), (crash_sweep, {"crashes": 1})])
async def test_a_sweep_runs_on_sqlite(sweep, options, tmp_path):
    paths = (tmp_path / f"{number}.db" for number in itertools.count())
    trials = await sweep(SHOP, "Pay", setup=list, journal=lambda: next(paths), **options)
    assert len(list(tmp_path.glob("*.db"))) == len(trials) >= len(POINTS)


async def test_by_default_a_question_is_dismissed_and_a_deferred_call_gets_none():
    tools = [
        actors.tool(lambda: actors.NeedsInput("Which?"), name="ask"),
        actors.tool(lambda: actors.NeedsResult("job"), name="defer"),
    ]
    agent = actors.Agent("shop", model=ScriptedModel([call("ask"), call("defer")], "Done"), tools=tools)
    [trial] = await cancel_sweep(agent, "Go", only="undisturbed")
    assert [one.content for one in tool_results(trial.state)] == [{"error": "User input cancelled"}, None]


async def test_a_wait_that_is_left_undecided_expires_or_times_the_trial_out(autojump_clock):
    options = {"decide": lambda runtime, record: None, "only": "undisturbed"}
    [trial] = await cancel_sweep(attrs.evolve(SHOP, approval_expires_in=30), "Pay", **options)
    assert "expired" in tool_results(trial.state)[0].content["error"]
    with pytest.raises(AssertionError, match=r"(?s)the run did not end in 60 s.*approval_requested"):
        await cancel_sweep(SHOP, "Pay", **options)


async def test_a_decision_that_raises_fails_the_trial():
    with pytest.raises(AssertionError, match=r"InvalidArguments: .* not a question"):
        await cancel_sweep(SHOP, "Pay", decide=lambda runtime, record: runtime.answer(record.id, 1))


async def test_bad_options_are_refused_by_name():
    with pytest.raises(ValueError, match=r"(?s)never came to 'nowhere'.*before the model call"):
        await cancel_sweep(SHOP, "Pay", setup=list, only="nowhere")
    with pytest.raises(TypeError, match="no option deps="):
        await cancel_sweep(SHOP, "Pay", deps=[])
    with pytest.raises(ValueError, match="orders="):
        await cancel_sweep(SHOP, "Pay", orders=-1)
    with pytest.raises(ValueError, match="crashes="):
        await crash_sweep(SHOP, "Pay", crashes=0)
    journal = actors.journals.MemoryJournal()
    with pytest.raises(AssertionError, match="a new, empty journal"):
        await cancel_sweep(SHOP, "Pay", setup=list, journal=lambda: journal)


@LOOPS
@pytest.mark.parametrize("sweep", [cancel_sweep, crash_sweep])
def test_a_tool_that_crashes_fails_the_sweep_unless_that_is_expected(sweep, loop):
    @actors.tool
    async def typo(ctx: actors.ToolContext) -> None:
        ctx.deps.popp()

    with pytest.raises(
        AssertionError, match=r"(?s)undisturbed\nthe body of typo \(c1\) raised.*popp"
    ) as caught:
        run_on(loop, lambda: sweep(using(typo), "Go", setup=list))
    assert isinstance(caught.value.__cause__, AttributeError)
    assert run_on(
        loop, lambda: sweep(using(typo), "Go", setup=list, raises=AttributeError, only="undisturbed")
    )


async def test_a_plain_tool_crashes_too_but_a_tool_error_is_no_crash():
    def refuse():
        raise actors.ToolError("no")

    assert await cancel_sweep(using(actors.tool(refuse)), "Go", only="undisturbed")
    with pytest.raises(AssertionError, match="ZeroDivisionError"):
        await cancel_sweep(using(actors.tool(lambda: 1 / 0, name="divide")), "Go", raises=KeyError)


@LOOPS
def test_a_clean_up_that_crashes_fails_its_trial(loop):
    @actors.tool
    async def connect() -> None:
        try:
            await loop.sleep(0)
            connection = []
        finally:
            connection.clear()

    with pytest.raises(AssertionError, match=r"(?s)at checkpoint 1 of connect c1.*UnboundLocalError"):
        run_on(loop, lambda: cancel_sweep(using(connect), "Go"))


@pytest.mark.parametrize(
    ("turns", "said"),
    [
        ([call("pya"), "Done"], "c1 never started: .*pya"),
        ([call("pay", cents="many"), "Done"], "c1 never started: .*cents"),
        ([call("pay")], "run failed: .*the script has 1 turns"),
    ],
)
async def test_a_slip_in_the_script_is_warned_of(turns, said):
    with pytest.warns(UserWarning, match=said) as warned:
        await cancel_sweep(
            attrs.evolve(SHOP, model=ScriptedModel(*turns)), "Go", setup=list, only="undisturbed"
        )
    assert [one.filename for one in warned] == [__file__]


async def test_a_line_is_tried_however_many_checkpoints_come_before_it():
    @actors.tool
    async def build(ctx: actors.ToolContext) -> None:
        for _ in range(120):
            await trio.sleep(0)
        ctx.deps.append("lock")
        await trio.sleep(0)
        ctx.deps.pop()

    with pytest.raises(AssertionError, match="failed: at checkpoint 121 of build c1"):
        await cancel_sweep(using(build), "Go", setup=list, check=nothing_is_borrowed, repeats=1)


def test_the_tasks_that_an_asyncio_tool_starts_have_points():
    async def borrow(pool):
        for _ in range(5):
            await asyncio.sleep(0)
        pool.append("connection")
        await asyncio.sleep(0)
        pool.pop()

    @actors.tool
    async def fan_out(ctx: actors.ToolContext) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(borrow(ctx.deps))

    with pytest.raises(AssertionError, match="failed: at checkpoint 6 of task 1 of fan_out c1"):
        asyncio.run(cancel_sweep(using(fan_out), "Go", setup=list, check=nothing_is_borrowed))


def side_by_side(tool, *names):
    turn = [call(tool.name, name=name) for name in names]
    return actors.Agent("shop", model=ScriptedModel(turn, "Done"), tools=[tool])


@LOOPS
def test_an_order_gives_the_same_steps_each_time_and_other_orders_give_others(loop):
    @actors.tool
    async def note(ctx: actors.ToolContext, name: str) -> None:
        for _ in range(3):
            ctx.deps.append(name)
            await loop.sleep(0)

    async def steps():
        names = [f"undisturbed, in order {order}" for order in (1, 2, 3, 4)]
        agent = side_by_side(note, *"abc")
        trials = [await cancel_sweep(agent, "Go", setup=list, only=name, leftovers=False) for name in names]
        return ["".join(trial.deps) for [trial] in trials]

    first = run_on(loop, steps)
    assert first == run_on(loop, steps)
    assert first[0] == "cbacbacba" and len(set(first)) == 4


def test_a_bug_that_needs_another_order_is_found_and_replays():
    @actors.tool
    async def work(ctx: actors.ToolContext, name: str) -> None:
        if name == "fill":
            ctx.deps["is_cached"] = True
        elif not ctx.deps["is_cached"]:
            ctx.deps["is_locked"] = True
            await asyncio.sleep(0)
            ctx.deps["is_locked"] = False

    def sweep(**options):
        agent = side_by_side(work, "fill", "read")
        options |= {"setup": lambda: {"is_cached": False, "is_locked": False}}
        return asyncio.run(
            cancel_sweep(agent, "Go", check=lambda trial: not trial.deps["is_locked"], **options)
        )

    # With no order, it is a matter of luck which call comes first.
    with pytest.raises(AssertionError, match="check= gave False"):
        sweep(orders=1)
    with pytest.raises(AssertionError, match=r"only='at test_sweeps.py:\d+ in work c2, in order 1'"):
        sweep(only=f"at test_sweeps.py:{work.function.__code__.co_firstlineno + 6} in work c2, in order 1")


async def test_each_point_is_tried_in_each_order_and_so_are_approvals():
    calls = [call("pay", cents=1), call("pay", cents=2)]
    agent = attrs.evolve(SHOP, model=ScriptedModel(calls, "Done"))
    trials = {trial.point: trial for trial in await cancel_sweep(agent, "Go", setup=list, orders=1)}
    assert (trials["undisturbed"].deps, trials["undisturbed, in order 1"].deps) == ([1, 2], [2, 1])
    assert {"at checkpoint 1 of pay c2", "at checkpoint 1 of pay c2, in order 1"} <= trials.keys()
