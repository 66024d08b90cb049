"""What every `RemoteLoop` promises."""

import pytest

from actors.abc import ModelError
from actors.messages import ToolCall
from actors.testing import ScriptedRemote

from .host import Host, asking

REFUND = ToolCall("refund", {"order": "7"})


@pytest.fixture(params=["scripted", "streamed", "read back"])
def provider(request, serve):
    """Gives a host, and a function for each turn's status and the results that it took."""

    def scripted(*script):
        remote = ScriptedRemote(*script)
        return Host(remote), lambda: [
            (t.status, [r.text for r in t.results.values()]) for t in remote.started
        ]

    def served(*script):
        server, host = serve(*script, live=request.param == "streamed")
        ended = ("completed", "cancelled")
        return host, lambda: [(t.status if t.status in ended else "open", t.outputs) for t in server.turns]

    return scripted if request.param == "scripted" else served


async def test_a_turn_without_calls_is_one_step(provider):
    host, turns = provider("Hello there.")
    await host.start()
    [step] = await host.finish()
    assert (step.status, step.answer, step.commentary, step.actions) == ("completed", "Hello there.", "", ())
    assert step.usage == await host.remote.usage(host.turn)
    assert turns() == [("completed", [])]


async def test_each_batch_of_calls_is_a_step_with_its_own_text(provider):
    host, turns = provider(["Let me see.", REFUND, REFUND], REFUND, "Refunded.")
    await host.start()
    steps = await host.finish()
    assert [(len(step.actions), step.commentary, step.answer) for step in steps] == [
        (2, "Let me see.", ""),
        (1, "", ""),
        (0, "", "Refunded."),
    ]
    calls = [action.call for step in steps for action in step.actions]
    assert [(call.name, call.arguments) for call in calls] == [("refund", {"order": "7"})] * 3
    assert len({call.id for call in calls}) == 3
    assert turns() == [("completed", ["done"] * 3)]


async def test_a_step_that_was_not_committed_is_reported_again(provider):
    host, _ = provider(["Let me see.", REFUND], "Refunded.")
    await host.start()
    step = await host.follow(commit=False)
    assert await host.follow() == step
    await host.submit(step.actions[0])
    assert await host.follow(commit=False) == await host.follow()


async def test_starting_again_with_a_key_gives_the_same_turn(provider):
    host, turns = provider("Hello.")
    assert await host.remote.find("key-1") is None
    first = await host.start()
    await host.finish()
    assert await host.start() == first == await host.remote.find("key-1")
    assert len(turns()) == 1
    assert await host.start(key="key-2") != first


async def test_a_later_turn_is_started_once_too(provider):
    host, turns = provider("Hello.")
    first = await host.start(asking("Hi"))
    await host.finish()
    assert await host.remote.find("key-2", previous=first) is None
    later = {"request": asking("Hi", "Hello.", "Again"), "key": "key-2", "previous": first, "new_messages": 1}
    second = await host.start(**later)
    assert await host.start(**later) == second == await host.remote.find("key-2", previous=first)
    await host.finish()
    assert turns() == [("completed", [])] * 2


async def test_a_call_keeps_its_first_result(provider):
    host, turns = provider(REFUND, "Refunded.")
    await host.start()
    [action] = (await host.follow()).actions
    await host.submit(action, "first")
    await host.submit(action, "first")
    await host.submit(action, "second", key="another")
    await host.finish()
    assert turns() == [("completed", ["first"])]


async def test_a_cancelled_turn_ends_and_takes_no_result(provider):
    host, turns = provider(REFUND, "Refunded.")
    await host.start()
    waiting = await host.follow()
    await host.remote.cancel(host.turn)
    await host.remote.cancel(host.turn)
    await host.submit(waiting.actions[0])
    step = await host.follow()
    assert (step.status, step.actions, step.answer) == ("cancelled", (), "")
    assert await host.remote.usage(host.turn) == waiting.usage
    assert turns() == [("cancelled", [])]


async def test_cancelling_an_ended_turn_leaves_the_next_one_alone(provider):
    host, turns = provider(REFUND, "Refunded.")
    first = await host.start(asking("Hi"))
    await host.finish()
    await host.start(asking("Hi", "Refunded.", "Again"), key="key-2", previous=first, new_messages=1)
    await host.remote.cancel(first)
    await host.finish()
    assert turns() == [("completed", ["done"])] * 2


async def test_an_unfinished_turn_is_cancelled_before_the_next(provider):
    host, turns = provider(REFUND, "Refunded.")
    first = await host.start(asking("Hi"))
    await host.follow()
    await host.start(asking("Hi", "Wait.", "Again"), key="key-2", previous=first, new_messages=1)
    assert turns() == [("cancelled", []), ("open", [])]


async def test_the_last_turn_may_be_of_another_kind_of_provider(provider):
    host, turns = provider("Hello.")
    await host.start(previous={"thread": 7}, new_messages=1)
    await host.finish()
    assert turns() == [("completed", [])]


async def test_a_turn_that_the_provider_does_not_have_is_a_final_error(provider):
    host, _ = provider("Hello.")
    host.turn = dict.fromkeys(await host.start(), "forgotten")
    with pytest.raises(ModelError) as caught:
        await host.follow()
    assert (caught.value.code, caught.value.retryable) == ("session_expired", False)
    await host.remote.cancel(host.turn)
    assert await host.remote.usage(host.turn) is None
