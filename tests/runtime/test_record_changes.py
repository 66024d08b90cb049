"""`runtime.record_changes`: a stored cursor that one reader at a time may move."""

import io

import anyio
import pytest

import actors
from actors._core.format.rows import EventRow
from actors.testing import call
from tests.runtime.kit import scripted

pytestmark = pytest.mark.worlds(without="awake")


async def ask(runtime, bank, run_id, **options):
    """Start a run, and give its approval once that waits."""
    run = await runtime.start_tools(bank.clerk, [call("pay", cents=5)], run_id=run_id, **options)
    return next(iter((await run.settle()).pending), None)


@pytest.fixture
def bank(bank):
    bank.clerk = bank.agent()
    return bank


def told(change):
    return change.kind, change.record.run_id


async def heard(runtime, reader="reader"):
    return [told(change) async for change in await runtime.record_changes(reader)]


async def test_a_reader_begins_at_its_first_use_and_goes_on_after_a_restart(world, bank):
    async with world.open() as runtime:
        old = await ask(runtime, bank, "old")
        assert await heard(runtime) == []
        await ask(runtime, bank, "new")
        assert await heard(runtime) == [("opened", "new")]
        await runtime.deny(old)
    async with world.open() as runtime:
        assert await heard(runtime, "other") == []
        assert await heard(runtime) == [("settled", "old")]
        assert await heard(runtime) == []


async def test_a_change_comes_again_with_its_id_until_the_next_is_asked_for(world, bank):
    async with world.open() as runtime:
        await heard(runtime)
        for run_id in "abc":
            await ask(runtime, bank, run_id)
        changes = await runtime.record_changes("reader")
        first, second = await anext(changes), await anext(changes)
        await changes.aclose()
        rest = [change async for change in await runtime.record_changes("reader")]
    assert [change.record.run_id for change in (first, second, *rest)] == ["a", "b", "b", "c"]
    assert first.id != second.id == rest[0].id != rest[1].id


@pytest.mark.parametrize("same_runtime", [True, False])
async def test_a_second_reader_waits_for_as_long_as_the_holder_lives(world, bank, same_runtime):
    async with world.open(lease=30) as one, world.open() as two, anyio.create_task_group() as group:
        await heard(one)
        for run_id in "ab":
            await ask(one, bank, run_id)
        changes, others = await one.record_changes("reader"), []
        await anext(changes)

        async def compete():
            others.append(await heard(one if same_runtime else two))

        group.start_soon(compete)
        for _ in range(8):
            await world.jump(10)
        assert others == []
        await anext(changes)
        await changes.aclose()
        await world.jump(1)
    assert others == [[("opened", "b")]]


@pytest.mark.worlds("trio")
async def test_a_paused_holder_is_taken_over_and_then_yields_nothing_more(world, bank, monkeypatch):
    async def no_heartbeat(*args):
        pass

    async with world.open() as other:
        monkeypatch.setattr("actors._runtime.worker.heartbeat.beat", no_heartbeat)
        async with world.open(lease=30) as paused:
            await heard(other)
            for run_id in "abc":
                await ask(other, bank, run_id)
            changes, taken = await paused.record_changes("reader"), []
            await anext(changes)

            async def take_over():
                taken.extend(await heard(other))

            async with anyio.create_task_group() as group:
                group.start_soon(take_over)
                while not taken:
                    await world.jump(31)
            assert [run_id for _, run_id in taken] == ["a", "b", "c"]
            assert [change async for change in changes] == []
            assert await heard(paused) == []


async def test_a_holder_whose_runtime_is_gone_is_taken_over(world, bank):
    async with world.open() as runtime:
        await heard(runtime)
        await ask(runtime, bank, "a")
        await anext(await runtime.record_changes("reader"))
    async with world.open() as runtime:
        assert await heard(runtime) == [("opened", "a")]


async def test_a_record_that_never_waited_is_no_news(world, bank):
    @actors.tool
    def nap() -> actors.NeedsTime:
        """Sleep."""
        return actors.NeedsTime(after=5)

    async with world.open() as runtime:
        await heard(runtime)
        await runtime.approve(await ask(runtime, bank, "asked", session="s"), remember=True)
        await (await runtime.get("asked")).wait()
        assert await ask(runtime, bank, "granted", session="s") is None
        await (await runtime.start(scripted(call("nap"), name="napper", tools=[nap]), "go")).settle()
        await runtime.close_approvals()
        assert await ask(runtime, bank, "unattended") is None
        assert await heard(runtime) == [("opened", "asked"), ("settled", "asked")]


@pytest.mark.worlds("trio", "memory")
async def test_a_run_that_has_ended_is_read_once_for_all_of_its_changes(world, bank, monkeypatch):
    async with world.open() as runtime:
        await heard(runtime)
        run = await runtime.start_tools(bank.clerk, [call("pay", cents=cents) for cents in range(40)])
        await run.settle()
        await run.cancel()
        await world.idle()
        decoded, decode = [], EventRow.event
        monkeypatch.setattr(EventRow, "event", lambda row: decoded.append(row) or decode(row))
        assert len(await heard(runtime)) == 80
    assert len(decoded) < 80 * 4


async def test_of_a_forks_copies_only_those_that_wait_are_news(world, bank):
    async with world.open() as runtime:
        run = await runtime.start(bank.agent([call("pay", cents=1), call("pay", cents=2)]), "go")
        await runtime.deny((await world.waiting(run))[0])
        await heard(runtime)
        fork = await runtime.fork(run.id)
        assert await heard(runtime) == [("opened", fork.id)]


@pytest.mark.worlds("trio")
async def test_a_cursor_is_no_part_of_an_export_and_outlives_an_import_and_a_prune(world, bank):
    source, export = actors.journals.MemoryJournal(), io.BytesIO()
    async with actors.open_runtime(source) as runtime:
        await heard(runtime)
        await runtime.deny(await ask(runtime, bank, "ended"))
        await ask(runtime, bank, "waits")
    await actors.journals.export_sessions(source, export)
    assert b"cursor" not in export.getvalue()
    async with world.open() as runtime:
        await heard(runtime)
        await runtime.deny(await ask(runtime, bank, "pruned"))
        await (await runtime.get("pruned")).wait()
    assert (await actors.journals.prune(world.journal, older_than=0)).sessions == 1
    await actors.journals.import_sessions(world.journal, io.BytesIO(export.getvalue()))
    assert (await actors.journals.check(world.journal)).problems == ()
    async with world.open() as runtime:
        assert await heard(runtime) == [("opened", "waits")]


@pytest.mark.worlds("trio")
async def test_a_reader_far_behind_hears_all_in_order_and_its_log_does_not_grow(world, bank):
    async with world.open() as runtime:
        await heard(runtime)
        run = await runtime.start_tools(bank.clerk, [call("pay", cents=cents) for cents in range(300)])
        await run.settle()
        before = await runtime.latest()
        changes = [change async for change in await runtime.record_changes("reader")]
        assert [change.record.reviewed_arguments["cents"] for change in changes] == list(range(300))
        assert await runtime.latest() == before
