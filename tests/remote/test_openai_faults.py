"""Each fault ends in progress, or in an error that names it."""

import logging

import pytest
import trio

from actors.abc import ModelError
from actors.messages import ToolCall

from .host import asking
from .provider import BrowserAccess, Fail, Mcp, Silence, WebSearch

REFUND = ToolCall("refund", {"order": "7"})


async def failure(work):
    with pytest.raises(ModelError) as caught:
        await work
    return caught.value


async def until(condition):
    """The server is in other threads, which Trio cannot wait on."""
    with trio.fail_after(20):
        while not condition():
            await trio.sleep(0.005)


async def finished_turn(host):
    first = await host.start(asking("Hi"))
    await host.finish()
    return {"request": asking("Hi", "Hello.", "Again"), "key": "key-2", "previous": first, "new_messages": 1}


@pytest.mark.parametrize("after", range(15))
@pytest.mark.parametrize(("missed", "how"), [(0, "close"), (2, "break"), (None, "break")])
async def test_a_stream_may_drop_at_any_event_with_nothing_missed_or_doubled(serve, after, missed, how):
    server, host = serve(["Let me see.", WebSearch(), "Found it.", REFUND], "Refunded.")
    server.drop_stream(after=after, missed=missed, how=how)
    await host.start()
    step = await host.follow()
    assert server.requests.count("stream") == 2
    assert (step.commentary, len(step.hosted_calls)) == ("Let me see.\n\nFound it.", 1)
    assert [action.call.name for action in step.actions] == ["refund"]


async def test_a_stream_may_drop_again_and_again(serve):
    server, host = serve("one two three four five six")
    for _ in range(4):
        server.drop_stream(after=1, missed=1)
    await host.start()
    assert (await host.follow()).answer == "one two three four five six"


async def test_repeated_events_and_actions_count_once(serve):
    server, host = serve(["Let me see.", REFUND], REFUND, "It is refunded.")
    server.repeats_actions = server.repeats_events = True
    await host.start()
    assert [len(step.actions) for step in await host.finish()] == [1, 1, 0]
    assert server.requests.count("tool_result") == 2


async def test_an_old_turns_action_is_ignored_even_with_the_same_call_id(serve):
    server, host = serve(lambda turn: ToolCall("refund", {"order": turn.prompt}, "call_1"), "Hello.")
    server.shows_old_actions = True
    await host.start(**await finished_turn(host))
    steps = await host.finish()
    assert [action.call.arguments for step in steps for action in step.actions] == [{"order": "Again"}]
    assert server.results_per_call == [1, 1]


async def test_a_result_whose_reply_was_lost_is_taken_once(serve):
    server, host = serve(REFUND, "Refunded.")
    await host.start()
    [action] = (await host.follow()).actions
    server.lose_reply("tool_result")
    assert (await failure(host.submit(action))).retryable
    await host.submit(action)
    assert (await host.follow()).answer == "Refunded."
    assert (server.results_per_call, len(server.sessions[0].keys)) == ([1], 1)


@pytest.mark.parametrize("status", [409, 400])
async def test_the_refusal_of_a_repeated_result_counts_as_submitted(serve, status):
    server, host = serve(REFUND, "Refunded.")
    await host.start()
    [action] = (await host.follow()).actions
    await host.submit(action)
    server.refuse("tool_result", status)
    await host.submit(action)
    assert (await host.follow()).answer == "Refunded."


@pytest.mark.parametrize(
    ("reason", "retryable"), [("Unknown pending tool call: x", True), ("Too long.", False)]
)
async def test_a_refused_result_that_is_still_wanted_is_an_error(serve, reason, retryable):
    server, host = serve(REFUND, "Refunded.")
    await host.start()
    [action] = (await host.follow()).actions
    server.refuse("tool_result", 400, message=reason)
    error = await failure(host.submit(action))
    assert reason in str(error)
    assert error.retryable == retryable


@pytest.mark.parametrize("lags", [False, True])
@pytest.mark.parametrize("route", ["create", "turns"])
async def test_a_first_turn_whose_reply_was_lost_is_billed_once(serve, route, lags):
    server, host = serve("Hello.", live=False)
    server.index_lags = lags
    server.lose_reply(route)
    assert (await failure(host.start())).retryable
    assert await host.remote.find("key-1") == await host.start()
    assert (await host.follow()).usage.total_tokens == server.billed_tokens == 110


async def test_a_lost_turn_is_found_behind_newer_sessions(serve):
    server, host = serve("Hello.")
    server.page_size = 1
    first = await host.start()
    await host.start(key="key-2")
    assert await host.start() == first


@pytest.mark.parametrize("route", ["update", "message", "turns"])
async def test_a_later_turn_whose_reply_was_lost_is_billed_once(serve, route):
    server, host = serve("Hello.", live=False)
    later = await finished_turn(host)
    server.lose_reply(route)
    assert (await failure(host.start(**later))).retryable
    found = await host.remote.find("key-2", previous=later["previous"])
    assert found == (None if route == "update" else await host.start(**later))
    await host.start(**later)
    assert (len(server.sessions), len(server.turns), server.billed_tokens) == (1, 2, 220)


@pytest.mark.parametrize("route", ["sessions", "create", "stream", "session", "turn", "items", "tool_result"])
async def test_a_rate_limit_is_left_to_the_runtime(serve, route):
    server, host = serve(REFUND, "Refunded.")
    server.refuse(route, 429, retry_after=7)
    pauses = []

    async def retried(work):
        try:
            return await work()
        except ModelError as error:
            pauses.append(error.retry_after)
            return await work()

    await retried(host.start)
    [action] = (await retried(host.follow)).actions
    await retried(lambda: host.submit(action))
    assert (await retried(host.follow)).answer == "Refunded."
    assert (pauses, len(server.turns)) == ([7], 1)


async def test_a_session_that_expired_during_a_wait_is_named(serve):
    server, host = serve(REFUND, "Refunded.")
    await host.start()
    [action] = (await host.follow()).actions
    server.expire()
    for error in [await failure(host.submit(action)), await failure(host.follow())]:
        assert (error.code, error.retryable) == ("session_expired", False)
        assert "expired" in str(error)


async def disturbed(server, work, disturb, after="items"):
    async def later():
        await until(lambda: after in server.requests)
        disturb()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(later)
        return await work


async def test_a_start_waits_for_its_turn_to_appear(serve):
    server, host = serve("Hello.")
    server.turns_lag = True
    await disturbed(server, host.start(), lambda: setattr(server, "turns_lag", False), after="session")
    assert (await host.follow()).answer == "Hello."


async def test_a_session_that_fails_before_its_turn_appears_is_named(serve):
    server, host = serve("Hello.")
    server.turns_lag = True
    error = await disturbed(server, failure(host.start()), lambda: server.halt("failed"), after="turns")
    assert "The sandbox was lost." in str(error)
    assert not error.retryable


async def test_a_session_that_expires_while_it_is_followed_is_named(serve):
    server, host = serve(Silence())
    await host.start()
    assert (await disturbed(server, failure(host.follow()), server.expire)).code == "session_expired"


async def test_a_session_that_reaches_its_spending_limit_is_named(serve):
    server, host = serve(Silence())
    await host.start()
    error = await disturbed(server, failure(host.follow()), lambda: server.halt("budget_reached"))
    assert (error.code, error.retryable) == ("session_budget_exceeded", False)


async def test_a_failed_session_fails_the_turn(serve):
    server, host = serve(Silence())
    await host.start()
    step = await disturbed(server, host.follow(), lambda: server.halt("failed"))
    assert (step.status, step.error, step.code) == ("failed", "The sandbox was lost.", "session_failed")


@pytest.mark.parametrize("live", [True, False])
async def test_a_failed_turn_has_its_cause_and_its_usage(serve, live):
    _, host = serve(["Let me see.", Fail("context_length_exceeded", "Too long.")], live=live)
    await host.start()
    step = await host.follow()
    assert (step.status, step.code, step.error) == ("failed", "context_length_exceeded", "Too long.")
    assert (step.commentary, step.answer, step.usage.total_tokens) == ("Let me see.", "", 110)


async def test_an_action_that_cannot_be_answered_is_a_final_error(serve):
    _, host = serve(BrowserAccess())
    await host.start()
    error = await failure(host.follow())
    assert (error.code, error.retryable) == ("unsupported_action", False)


@pytest.mark.parametrize("trouble", ["silence", "no reply", "endless drops"])
async def test_a_stall_is_a_retryable_error(serve, trouble):
    server, host = serve(Silence())
    await host.start()
    if trouble == "no reply":
        server.ignore("session")
    for _ in range(100 if trouble == "endless drops" else 0):
        server.drop_stream(after=0)
    host.remote = type(host.remote)("some-model", base_url=server.url, stall_timeout=0.2)
    error = await failure(host.follow())
    assert error.retryable
    assert "stall_timeout" in str(error)


async def test_cancelling_follow_closes_the_stream_and_leaves_the_turn(serve):
    server, host = serve(Silence())
    await host.start()
    with trio.CancelScope() as scope:
        await disturbed(server, host.follow(), scope.cancel)
    await until(lambda: not server.sessions[0].streams)
    assert server.turns[0].status == "in_progress"


async def test_items_are_read_over_pages_but_not_again_at_each_step(serve):
    searches = [WebSearch(), "Looked.", Mcp("docs", "read", approval=False)] * 4
    server, host = serve([*searches, REFUND], "Refunded.", live=False)
    server.page_size = 3
    await host.start()
    step = await host.follow()
    assert (len(set(step.hosted_calls)), step.commentary) == (8, "\n\n".join(["Looked."] * 4))
    assert server.requests.count("items") == 5
    await host.submit(step.actions[0])
    step = await host.follow()
    assert (step.hosted_calls, step.commentary, step.answer) == ((), "", "Refunded.")
    assert server.requests.count("items") == 6


async def test_a_failure_to_cancel_the_last_turn_is_logged_and_stops_nothing(serve, caplog):
    server, host = serve(REFUND, "Refunded.")
    first = await host.start()
    server.refuse("cancel", 500)
    await host.start(key="key-2", previous=first, new_messages=1)
    assert (await host.finish())[-1].answer == "Refunded."
    assert "could not cancel" in caplog.text


async def test_a_cancel_that_fails_is_an_error(serve):
    server, host = serve(Silence())
    await host.start()
    server.refuse("cancel", 503)
    assert (await failure(host.remote.cancel(host.turn))).retryable


async def test_an_error_never_quotes_the_key(serve):
    server, host = serve("Hello.")
    server.refuse("create", 401, message="Wrong key: sk-not-a-real-key")
    error = await failure(host.start())
    assert "Wrong key" in str(error)
    assert "not-a-real" not in str(error)
    assert (error.retryable, error.__context__) == (False, None)


async def test_an_error_never_quotes_a_hosted_servers_credential(serve):
    headers = {"Authorization": "Bearer hunter2-secret"}
    transport = {"type": "http", "server_url": "https://shop.test/mcp", "headers": headers}
    hosted = {"type": "mcp", "server_label": "shop", "transport": transport}
    server, host = serve(Fail(message="It refused hunter2-secret."), settings={"agent": {"tools": [hosted]}})
    server.refuse("create", 400, message="The server refused hunter2-secret.")
    assert str(await failure(host.start())).endswith("The server refused [key].")
    await host.start()
    assert (await host.follow()).error == "It refused [key]."


async def test_a_failed_turn_never_quotes_the_key(serve):
    _, host = serve(Fail(message="hunter2-secret is over its quota."), api_key="hunter2-secret")
    await host.start()
    assert (await host.follow()).error == "[key] is over its quota."


async def test_an_unknown_model_is_not_taken_for_an_expired_session(serve):
    server, host = serve("Hello.")
    server.refuse("create", 404, message="No such model.")
    assert "No such model." in str(await failure(host.start()))


async def test_the_models_text_is_never_logged(serve, caplog):
    caplog.set_level(logging.DEBUG)
    server, host = serve(["swordfish one", REFUND], "swordfish two")
    server.drop_stream(after=3, missed=1)
    await host.start()
    assert (await host.finish())[-1].answer == "swordfish two"
    assert "/agents/sessions" in caplog.text
    assert "swordfish" not in caplog.text
