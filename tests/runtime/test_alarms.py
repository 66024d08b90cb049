"""The one task that keeps the actors' deadlines."""

import functools

import pytest
import trio

from actors._runtime.alarms import Alarms


@pytest.fixture
async def alarms(nursery):
    alarms = Alarms()
    nursery.start_soon(alarms.run)
    return alarms


async def test_each_alarm_rings_at_its_time_whatever_the_order_of_setting(alarms, autojump_clock):
    rung = []
    numbers = {at: alarms.set(at, lambda: rung.append(trio.current_time())) for at in (30, 10, 5, 20, 10.5)}
    assert alarms.clear(numbers[5]) and alarms.clear(numbers[20])
    await trio.sleep(12)
    alarms.set(15, lambda: rung.append(trio.current_time()))
    alarms.set(0, lambda: rung.append(trio.current_time()))
    await trio.sleep(100)
    assert rung == [10, 10.5, 12, 15, 30]
    assert not alarms.clear(numbers[10])


async def test_cleared_alarms_do_not_pile_up_behind_one_that_is_set(alarms, autojump_clock):
    rung = []
    for at in 2, 1:
        alarms.set(at, functools.partial(rung.append, at))
    for _ in range(10_000):
        alarms.clear(alarms.set(3, functools.partial(rung.append, 3)))
    assert len(alarms._heap) < 2000
    await trio.sleep(5)
    assert rung == [1, 2]
