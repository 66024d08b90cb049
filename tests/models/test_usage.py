"""What a call is said to have spent, however it ends."""

import threading

import pytest
import trio

import actors
from actors.messages import Text, TextDelta, Usage
from actors.models import Price
from tests.models.asking import ask, failure
from tests.models.wire import Fail, Raw, Turn, serve
from tests.models.wire.chat import chunk

A_DOLLAR_A_TOKEN = Price(1e6, 1e6)


def finished(api, usage):
    """A whole reply that reports `usage`, which is written in the names of the Responses API."""
    if api == "chat":
        renamed = usage and {
            name.replace("input", "prompt").replace("output", "completion"): value
            for name, value in usage.items()
        }
        return Raw([chunk({"content": "Hi."}), chunk({}, "stop") | {"usage": renamed}, "[DONE]"])
    if api == "responses":
        delta = {"type": "response.output_text.delta", "delta": "Hi."}
        return Raw([delta, {"type": "response.completed", "response": {"usage": usage}}])
    block = {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": "Hi."}}
    return Raw([block, {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage}])


@pytest.mark.parametrize("api", ["chat", "responses"])
@pytest.mark.parametrize(
    ("reported", "output_tokens"),
    [
        ({"output_tokens": 5, "total_tokens": 45}, 35),
        ({"output_tokens": 5, "total_tokens": 45, "output_tokens_details": {"reasoning_tokens": 30}}, 35),
        ({"output_tokens": 35, "total_tokens": 45, "output_tokens_details": {"reasoning_tokens": 30}}, 35),
        ({"output_tokens": 5, "total_tokens": 0}, 5),
    ],
    ids=["only in the total", "beside the output", "inside the output", "no total"],
)
async def test_reasoning_is_counted_once(api, server, reported, output_tokens):
    server.interject(finished(api, {"input_tokens": 10, **reported}))
    assert (await ask(server.model(api))).usage == Usage(10, output_tokens)


@pytest.mark.parametrize("usage", [None, {}, {"input_tokens": 0, "output_tokens": 0}])
async def test_a_reply_that_reports_no_tokens_has_an_unknown_cost(api, server, usage):
    server.interject(finished(api, usage))
    async with actors.open_runtime() as runtime:
        state = await runtime.run(actors.Agent("a", model=server.model(api, price=A_DOLLAR_A_TOKEN)), "Hi")
    assert (state.output, state.cost_usd) == ("Hi.", None)


async def test_usage_is_passed_on_as_running_totals(api, server):
    emitted = []
    reply = await ask(server.model(api), emit=emitted.append)
    totals = [one for one in emitted if isinstance(one, Usage)]
    assert totals == [Usage(10, 1)] * (api == "anthropic") + [Usage(10, 5)]
    assert reply.content == [Text("Done.")]


async def test_a_cancelled_reply_costs_what_was_reported_or_is_unknown(api, server):
    watching = threading.Event()
    server.interject(lambda seen: watching.wait(10) and Turn("Half", fault="stall"))
    async with actors.open_runtime() as runtime:
        run = await runtime.start(actors.Agent("a", model=server.model(api, price=A_DOLLAR_A_TOKEN)), "Hi")
        async for item in run.stream():
            watching.set()
            if isinstance(item, TextDelta):
                break
        state = await run.cancel()
    assert state.cost_usd == (11 if api == "anthropic" else None)


@pytest.mark.parametrize(("status", "usage"), [(400, Usage()), (429, Usage()), (503, Usage()), (504, None)])
async def test_an_http_error_is_free_unless_a_gateway_gave_up_waiting(api, server, status, usage):
    server.interject(Fail(status))
    assert (await failure(server.model(api))).usage == usage


async def test_a_connection_that_was_never_made_is_free(api):
    with serve() as server:
        model = server.model(api)
    assert (await failure(model)).usage == Usage()


async def test_a_request_that_was_taken_and_never_answered_may_have_been_billed(api, server):
    def hang_up(seen):
        raise ConnectionError

    server.interject(hang_up)
    assert (await failure(server.model(api))).usage is None


async def test_so_may_one_that_stalls_before_its_first_byte(api, server, mock_clock):
    token, over = trio.lowlevel.current_trio_token(), threading.Event()

    def stall(seen):
        token.run_sync_soon(mock_clock.jump, 301)
        return over.wait(10) and "Too late."

    server.interject(stall)
    error = await failure(server.model(api))
    over.set()
    assert "stall_timeout" in str(error) and error.usage is None


BEGINNINGS = {
    "chat": chunk({"tool_calls": [{"index": 0, "function": {"name": "refund"}}]}),
    "responses": {"type": "response.output_item.added", "item": {"type": "function_call"}},
    "anthropic": {"type": "content_block_start", "index": 0, "content_block": {"type": "tool_use"}},
}


@pytest.mark.parametrize(
    ("kind", "began", "usage"),
    [
        ("rate_limit_error", False, Usage()),
        ("overloaded_error", False, Usage()),
        ("rate_limit_error", True, None),
        ("server_error", False, None),
    ],
)
async def test_an_error_in_a_stream_is_free_only_as_a_refusal_before_the_reply(
    api, server, kind, began, usage
):
    error = {"type": "error", "error": {"type": kind, "message": "No."}}
    server.interject(Raw([BEGINNINGS[api]] * began + [error]))
    found = await failure(server.model(api))
    assert str(found).endswith("No.") and found.usage == usage
