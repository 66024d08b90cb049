"""`NeedsTime`: a wait that only the clock ends."""

import datetime

import pytest

import actors
from actors.records import TimerRecord
from actors.testing import call
from tests.runtime.kit import contents, errors, kinds, may_have_taken_effect, scripted

DAY = 86_400


def sleeper(*args, **options):
    @actors.tool(effect="read")
    async def nap() -> object:
        return actors.NeedsTime(*args, **options)

    return scripted(call("nap"), tools=[nap])


async def test_a_timer_fires_once_and_never_early_though_its_process_is_restarted(world):
    agent = sleeper(3 * DAY)
    async with world.open(agent) as runtime:
        [timer] = await world.waiting(await runtime.start(agent, "Go", run_id="r"))
        assert (type(timer), timer.kind, timer.is_pending) == (TimerRecord, "timer", True)
        assert timer.expires_at - timer.created_at == datetime.timedelta(days=3)
        assert actors.records.load(actors.records.dump(timer)) == timer
    async with world.open(agent) as runtime, world.open(agent):
        run = await runtime.get("r")
        await runtime.amend(timer, expires_in=100)
        await world.jump(90)
        assert (await run.state()).status == "awaiting_result"
        await world.jump(11)
        state = await run.wait()
        fired = await runtime.record(timer.id)
        assert (state.status, errors(state), fired.status) == ("completed", [None], "completed")
        assert datetime.datetime.fromisoformat(contents(state)[0]["woke_at"]) >= fired.expires_at
        assert (await kinds(run)).count("timer_ended") == 1


async def test_a_timer_asks_nothing_of_a_person_and_a_cancel_ends_it(world):
    async with world.open(agent := sleeper(DAY)) as runtime:
        [timer] = await world.waiting(run := await runtime.start(agent, "Go"))
        assert await runtime.pending(kind=["approval", "input", "deferred", "in_doubt"]) == []
        assert await runtime.pending(kind="timer") == [timer]
        await runtime.close_approvals()
        await runtime.close_input()
        for decide in (runtime.approve, runtime.dismiss, runtime.resolve, runtime.retry):
            with pytest.raises(actors.InvalidArguments, match="is a timer"):
                await decide(timer)
        [error] = errors(await run.cancel())
        assert (may_have_taken_effect(error), (await runtime.record(timer.id)).status) == (True, "cancelled")


@pytest.mark.worlds("trio", "memory")
@pytest.mark.parametrize("year", [1, 1969, 2020])
async def test_a_time_that_has_passed_fires_at_once(world, year):
    async with world.open(agent := sleeper(at=datetime.datetime(year, 6, 1, tzinfo=datetime.UTC))) as runtime:
        run = await runtime.start(agent, "Go")
        await world.jump(0.01)
        assert errors(await run.wait()) == [None]


@pytest.mark.worlds("trio", "memory")
async def test_a_time_in_any_zone_is_rounded_up_and_the_latest_is_held(world):
    zone = datetime.timezone(datetime.timedelta(hours=5, minutes=45))
    at = datetime.datetime(2999, 1, 1, 0, 0, 0, 1, zone)
    async with world.open() as runtime:
        [timer] = await world.waiting(await runtime.start(sleeper(at=at), "Go"))
        assert timer.expires_at == at.replace(microsecond=1000)
    async with world.open() as runtime:
        [timer] = await world.waiting(
            await runtime.start(sleeper(at=datetime.datetime.max.replace(tzinfo=zone)), "Go")
        )
        assert timer.expires_at.year == 9999


@pytest.mark.worlds("trio", "memory")
async def test_a_tool_may_look_again_more_often_than_it_has_attempts(world):
    @actors.tool
    async def poll(ctx: actors.ToolContext) -> object:
        return "ready" if ctx.attempt == 20 else actors.NeedsTime(60, resume_mode="replay_tool_call")

    async with world.open(agent := scripted(call("poll"), tools=[poll])) as runtime:
        run = await runtime.start(agent, "Go")
        for _ in range(19):
            await world.jump(60)
        assert contents(await run.wait()) == ["ready"]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({}, "either after= or at="),
        ({"after": 1, "at": datetime.datetime.now(datetime.UTC)}, "either after= or at="),
        ({"at": datetime.datetime(2030, 1, 1)}, "no time zone"),
        ({"at": "tomorrow"}, "is a datetime"),
        ({"after": -1}, "after"),
        ({"after": float("nan")}, "after"),
        ({"after": 1, "resume_mode": "pass_decision_to_tool"}, "no decision"),
    ],
)
def test_a_time_that_is_none_is_refused(options, said):
    with pytest.raises(ValueError, match=said):
        actors.NeedsTime(**options)
