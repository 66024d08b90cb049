"""What every adapter does, through its real SDK."""

import asyncio
import gc
import json
import logging
import traceback
import weakref

import anthropic
import openai
import pydantic
import pytest
import trio

from actors.abc import Request, ToolSpec
from actors.messages import (
    Image,
    Message,
    Reasoning,
    ReasoningDelta,
    Text,
    TextDelta,
    ToolCall,
    ToolResult,
    Usage,
)
from actors.models import Anthropic, OpenAI, _adapter
from tests.models.asking import REFUND, ask, calls, failure
from tests.models.wire import APIS, Call, Fail, Raw, Think, Turn, serve
from tests.models.wire.server import model_at

HI = Message("user", "Hi")
PNG = Image.from_bytes(b"\x89PNG")


async def test_text_is_streamed_in_pieces_that_add_up_to_the_reply(api, server):
    server.interject(Turn("Grüße from the model 🙂", usage=(100, 7, 60)))
    deltas = []
    reply = await ask(server.model(api), instructions="Be brief.", emit=deltas.append)
    deltas = [delta for delta in deltas if not isinstance(delta, Usage)]
    assert deltas == [TextDelta(text) for text in ("Grüße", " from", " the", " model", " 🙂")]
    assert (reply.content, reply.finish) == ([Text("Grüße from the model 🙂")], "stop")
    assert reply.usage == Usage(100, 7, cache_read_tokens=60)
    assert (server.requests[0].system, server.requests[0].texts) == ("Be brief.", ["Hi"])


async def test_parallel_calls_come_back_in_order(api, server):
    server.interject(
        ["On it.", Call("refund", {"order": 1}, "a"), Call("refund", {"order": 2}), Call("ping")]
    )
    reply = await ask(server.model(api), tools=[REFUND])
    assert calls(reply) == [("refund", {"order": 1}), ("refund", {"order": 2}), ("ping", {})]
    assert (reply.content[0], reply.content[1].id) == (Text("On it."), "a")
    assert server.requests[0].tools == {"refund": REFUND.parameters}


async def test_images_go_out_in_prompts_and_in_results(api, server):
    linked, shot = Image("https://example.com/a.png"), Image.from_bytes(b"jpeg", "image/jpeg")
    drawing = Image.from_bytes(b"<svg/>", "image/svg+xml")
    await ask(
        server.model(api),
        Message("user", [Text("Look"), PNG, linked]),
        Message("assistant", [ToolCall("shoot"), ToolCall("draw")]),
        Message("user", [ToolResult("taken", images=(shot,)), ToolResult("drawn", images=(drawing,))]),
    )
    assert server.requests[0].images == [PNG.url, linked.url, shot.url]
    taken, drawn = server.requests[0].results
    assert taken == "taken" and "image was left out" in drawn


def closed(**properties):
    return {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }


TREE = closed(root={"$ref": "#/$defs/n"}) | {
    "$defs": {"n": closed(kids={"type": "array", "items": {"$ref": "#/$defs/n"}})}
}


@pytest.mark.parametrize(
    ("schema", "openai_strict", "anthropic_enforces"),
    [
        (closed(total={"type": "integer", "minimum": 1}), True, True),
        ({"type": "object", "properties": {"note": {"type": "string", "default": ""}}}, False, True),
        (closed(stock={"type": "object", "additionalProperties": {"type": "integer"}}), False, False),
        (closed(anything={}), False, False),
        (closed(anything=True), False, False),
        (TREE, True, False),
        ({"type": "array", "items": {"type": "string"}}, None, True),
    ],
)
async def test_any_output_schema_is_accepted_and_is_enforced_where_it_can_be(
    api, server, schema, openai_strict, anthropic_enforces
):
    server.interject("{}")
    await ask(server.model(api), output_schema=schema)
    [seen] = server.requests
    assert json.dumps(schema) in seen.system
    if api == "anthropic":
        assert (seen.output_schema is not None) == anthropic_enforces
    else:
        output = seen.body.get("response_format", {}).get("json_schema") or seen.body.get("text", {}).get(
            "format"
        )
        assert (output and output["strict"]) == openai_strict


@pytest.mark.parametrize("second", APIS)
async def test_reasoning_goes_back_to_its_own_provider_alone(api, second, server):
    server.interject([Think("Order 7 is due."), Call("refund", {"order": 7})])
    deltas = []
    reply = await ask(server.model(api), tools=[REFUND], emit=deltas.append)
    assert "".join(delta.text for delta in deltas if type(delta) is ReasoningDelta) == "Order 7 is due."
    history = [HI, Message("assistant", reply.content), Message("user", [ToolResult("ok")])]
    await ask(server.model(second), *history, tools=[REFUND])
    assert server.requests[1].reasoning == (["Order 7 is due."] if second == api else [])


@pytest.mark.parametrize("api", ["chat", "responses"])
async def test_the_server_rejects_a_call_whose_reasoning_was_lost(api, server):
    server.interject([Think("Hm."), Call("refund", {"order": 7})])
    _, call = (await ask(server.model(api))).content
    error = await failure(
        server.model(api), HI, Message("assistant", [call]), Message("user", [ToolResult()])
    )
    assert "lost" in str(error) and not error.retryable


@pytest.mark.parametrize("finish", ["length", "refusal"])
async def test_a_cut_or_refused_reply_says_so_and_keeps_its_text(api, server, finish):
    server.interject(Turn("I can", finish))
    reply = await ask(server.model(api))
    assert (reply.content, reply.finish) == ([Text("I can")], finish)


async def test_a_call_cut_at_the_token_limit_never_looks_whole(api, server):
    server.interject(*(Turn(Call("refund", text, "a"), "length") for text in ['{"order": 1', ""]))
    assert (await ask(server.model(api))).content == [ToolCall("refund", '{"order": 1', "a")]
    assert (await ask(server.model(api))).content == []


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("break", "connection failed"),
        ("end", "ended before"),
        ("error", "error|Overloaded"),
        ("stall", "stall_timeout"),
    ],
)
async def test_a_stream_that_does_not_finish_is_one_retryable_failure(api, server, fault, words):
    server.interject(Turn(["Half a", Call("refund", {"order": 7})], fault=fault))
    error = await failure(server.model(api, stall_timeout=0.5 if fault == "stall" else 60))
    assert any(word in str(error) for word in words.split("|"))
    assert (error.retryable, error.retry_after, len(server.requests)) == (True, None, 1)
    assert error.usage == (Usage(10, 1) if api == "anthropic" else None)
    assert fault != "stall" or await trio.to_thread.run_sync(server.hung_up.wait, 10)


async def test_pings_are_no_stall_until_they_have_gone_on_for_long(api, server, monkeypatch):
    server.interject(Turn("I thought.", pings=60), Turn("Never.", pings=10**6))
    model = server.model(api, stall_timeout=0.5)
    assert (await ask(model)).content == [Text("I thought.")]
    monkeypatch.setattr("actors.models._reading.PINGED_STALLS", 1)
    assert "stall_timeout" in str(await failure(model))


async def test_an_event_that_is_not_json_is_a_retryable_failure(server):
    server.interject(Raw(["{oops"]), Raw([[1], [2]]))
    for _ in range(2):
        error = await failure(server.model())
        assert error.retryable and "could not be read" in str(error)


async def test_a_web_page_for_an_answer_points_at_the_url(api, server):
    server.interject(Raw([], "text/html"))
    error = await failure(server.model(api))
    assert "check base_url" in str(error) and not error.retryable


async def test_an_endless_reply_meets_a_limit(api, server, monkeypatch):
    monkeypatch.setattr(_adapter, "STREAM_BYTES", 500)
    server.interject(Turn("and on " * 50, fault="stall"))
    assert "over the limit of 500 bytes" in str(await failure(server.model(api)))
    assert await trio.to_thread.run_sync(server.hung_up.wait, 10)


async def test_a_server_that_is_down_is_a_retryable_failure(api):
    with serve() as server:
        model = server.model(api)
    error = await failure(model)
    assert error.retryable and "some-model at 127.0.0.1: the connection failed" in str(error)


async def test_cancelling_closes_the_connection(api, server):
    server.interject(Turn("Half a", fault="stall"))
    with trio.CancelScope() as scope:
        await server.model(api).respond(Request([HI]), lambda delta: scope.cancel())
    assert scope.cancelled_caught and await trio.to_thread.run_sync(server.hung_up.wait, 10)


@pytest.mark.parametrize(
    ("fail", "retryable", "pause"),
    [
        (Fail(429), True, 1.0),
        (Fail(429, headers={"retry-after": "7"}), True, 7.0),
        (Fail(429, headers={"retry-after": "7", "retry-after-ms": "250"}), True, 0.25),
        (Fail(429, headers={"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"}), True, 0.0),
        (Fail(429, headers={"retry-after": "nan"}), True, 1.0),
        (Fail(429, headers={"retry-after": "1e99"}), True, 600.0),
        (Fail(429, error={"code": "insufficient_quota"}), False, None),
        (Fail(429, error={"details": {"error_code": "enforced_spend_limit_reached"}}), False, None),
        (Fail(429, error={"details": {"error_code": "contract_spend_limit_reached"}}), False, None),
        (Fail(429, error={"details": {"error_code": "ramp_limit_exceeded"}}), True, 1.0),
        (Fail(429, error={"code": "organization_usage_limit_exceeded"}), False, None),
        (Fail(429, error={"code": "billing_not_active"}), False, None),
        (Fail(429, headers={"x-should-retry": "false", "retry-after": "1"}), False, None),
        (Fail(429, "Request too large for m on tokens per min (TPM): Limit 3, Requested 4."), False, None),
        (Fail(429, "Rate limit reached for m on tokens per min (TPM): Limit 3, Used 2."), True, 1.0),
        (Fail(429, "You exceeded your current quota, check your billing details. limit: 0"), False, None),
        (Fail(429, "You exceeded your current quota, check your billing details. limit: 10"), True, 1.0),
        (Fail(500), True, None),
        (Fail(500, headers={"x-should-retry": "false"}), False, None),
        (Fail(529, headers={"retry-after": "2"}), True, 2.0),
        (Fail(400), False, None),
    ],
)
async def test_an_http_error_is_one_attempt_and_says_whether_to_try_again(
    api, server, fail, retryable, pause
):
    server.interject(fail)
    error = await failure(server.model(api))
    assert (error.retryable, error.retry_after, len(server.requests)) == (retryable, pause, 1)
    assert str(error) == f"some-model at 127.0.0.1: HTTP {fail.status}: {fail.message}"


async def test_a_rate_limit_inside_a_stream_is_a_rate_limit(api, server):
    error = {"code": "rate_limit_exceeded", "message": "Slow down."}
    event = {
        "chat": {"error": error},
        "responses": {"type": "response.failed", "response": {"error": error}},
        "anthropic": {"type": "error", "error": {"type": "rate_limit_error", "message": "Slow down."}},
    }
    server.interject(Raw([event[api]]))
    found = await failure(server.model(api))
    assert found.retry_after == 1.0 and str(found).endswith("Slow down.")


async def test_settings_pass_through(api, server):
    settings = {"temperature": 0, "tool_choice": "auto", "extra_body": {"top_k": 3}, "stream_options": None}
    model = server.model(api, settings=settings | {"extra_headers": {"X-Team": "a"}})
    await ask(model, tools=[REFUND])
    await ask(model)
    with_tools, without = server.requests
    assert with_tools.body.items() >= {"temperature": 0, "top_k": 3, "tool_choice": "auto"}.items()
    assert with_tools.headers["x-team"] == "a"
    assert not {"tool_choice", "stream_options", "extra_headers"} & without.body.keys()


def with_own_client(api, server, key):
    if api == "anthropic":
        client = anthropic.AsyncAnthropic(
            base_url=server.env["ANTHROPIC_BASE_URL"], api_key=key, max_retries=5
        )
        return client, Anthropic("m", client=client)
    client = openai.AsyncOpenAI(base_url=server.url, api_key=key, max_retries=5)
    return client, OpenAI("m", api=api, client=client)


async def test_a_users_client_is_used_without_its_retries_and_left_open(api, server):
    client, model = with_own_client(api, server, "own-key")
    async with client:
        server.interject(Fail(500))
        assert (await failure(model)).retryable and len(server.requests) == 1
        assert (await ask(model)).content == [Text("Done.")]
        assert "own-key" in str(server.requests[1].headers)
        assert client.max_retries == 5 and not client.is_closed()


@pytest.mark.parametrize("source", ["argument", "environment", "client"])
async def test_a_key_that_the_server_echoes_reaches_no_error_or_log(api, source, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    key = "hunter2" + "-secret"
    with serve(key="another") as server:
        client, model = with_own_client(api, server, key)
        if source != "client":
            model = server.model(api, api_key=key if source == "argument" else None)
        if source == "environment":
            monkeypatch.setenv("ANTHROPIC_API_KEY" if api == "anthropic" else "OPENAI_API_KEY", key)
            for name in ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL"):
                monkeypatch.setenv(name, server.env[name])
        async with client:
            error = await failure(model)
    assert "HTTP 401: Incorrect API key provided: [key]." in str(error) and error.__context__ is None
    assert (
        key
        not in f"{traceback.format_exception(error)} {caplog.text} {model!r} {vars(model)} {model.account}"
    )


async def test_a_key_in_the_url_or_the_query_reaches_no_error_or_log(api, server, caplog):
    caplog.set_level(logging.INFO)
    server.interject(Fail(400, "No such key: hunter2-b"))
    url, settings = server.url.replace("//", "//ann:hunter2-a@"), {"extra_query": {"api-key": "hunter2-b"}}
    error = await failure(model_at(url, api, settings=settings))
    assert str(error).endswith("No such key: [key]")
    assert server.url in caplog.text and "hunter2" not in caplog.text


async def test_a_token_that_the_client_fetches_is_scrubbed_too():
    async def token():
        return "fetched-on-the-fly"

    with serve(key="another") as server:
        client, model = with_own_client("chat", server, token)
        async with client:
            assert str(await failure(model)).endswith("provided: [key].")


async def test_results_pair_by_position_under_ids_that_the_provider_accepts(api, server):
    ids = ["same", "same", "", "functions.refund:0", "x" * 200, "call00002", "é\0"]
    round = [
        Message("assistant", [ToolCall("refund", {"order": at}, id) for at, id in enumerate(ids)]),
        Message("user", [ToolResult({"n": at}, id="same") for at in range(len(ids))]),
    ]
    await ask(server.model(api), HI, *round)
    await ask(server.model(api), HI, *round, *round)
    first, second = server.requests
    assert first.calls == second.calls[:7] and first.calls[0].id == "same"
    assert second.results == [json.dumps({"n": at}) for at in range(7)] * 2


async def test_an_unruly_history_goes_out_in_a_form_that_is_accepted(api, server):
    bad = [ToolCall("multi_tool_use.parallel!", '{"order": '), ToolCall("", [1]), ToolCall("a", '{"n": NaN}')]
    await ask(
        server.model(api),
        Message("assistant", "Welcome."),
        Message("system", "Speak French."),
        Message("user", "lone \ud800 and \0"),
        Message("assistant", []),
        Message("assistant", [Text(" \n"), Reasoning("Hm.", "forged", "elsewhere")]),
        Message("user", [Text(""), Text("again"), ToolResult("stray", name="old")]),
        Message("assistant", [*bad, ToolCall("a", {"k\udc00": "\0"})]),
        Message("user", [Text("meanwhile"), ToolResult("", is_error=True), ToolResult("\udfff")]),
        Message("assistant", [ToolCall("a", '{"n": 1}')]),
        Message("assistant", "Bye. "),
        instructions="Be kind.",
    )
    [seen] = server.requests
    assert seen.system == "Be kind.\n\nSpeak French."
    for text in ("Welcome.", "lone \ufffd and \ufffd", "again", "stray", "meanwhile", "Bye."):
        assert text in " ".join(seen.texts)
    assert [call.arguments for call in seen.calls] == [
        *({"invalid_arguments": text} for text in ('{"order": ', "[1]", '{"n": NaN}')),
        {"k\ufffd": "\ufffd"},
        {"n": 1},
    ]
    assert seen.results[1:] == ["\ufffd", *["The result of this call is not available."] * 3]


async def test_a_tool_with_an_unusual_name_and_schema_can_be_called(api, server):
    tool = ToolSpec("files/read.text", "Read.", {"anyOf": [{"required": ["a"]}, {"required": ["b"]}]})
    assert calls(await ask(server.model(api), tools=[tool])) == [("files/read.text", {})]
    assert "anyOf" in json.dumps(server.requests[0].body["tools"])


async def test_models_made_for_each_call_share_one_connection(api, server):
    for tenant in range(5):
        await server.model(api, api_key=f"key-{tenant}").respond(Request([HI]), lambda delta: None)
        assert f"key-{tenant}" in str(server.requests[-1].headers)
    await server.model(api).aclose()
    assert server.connections == 1
    with trio.fail_after(10):
        while server.open_connections:
            await trio.sleep(0.01)


async def test_closing_a_model_spares_a_call_in_flight(api, server):
    model, arrived, closed = server.model(api), trio.Event(), trio.Event()
    token = trio.lowlevel.current_trio_token()

    def slow(seen):
        trio.from_thread.run_sync(arrived.set, trio_token=token)
        trio.from_thread.run(closed.wait, trio_token=token)
        return "Still here."

    async def close():
        await arrived.wait()
        await model.aclose()
        closed.set()

    server.interject(slow)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(close)
        assert (await ask(model)).content == [Text("Still here.")]


def test_one_model_serves_one_event_loop_after_another(api, server):
    model = server.model(api)
    replies = [trio.run(ask, model), asyncio.run(ask(model)), trio.run(ask, model)]
    assert [reply.content for reply in replies] == [[Text("Done.")]] * 3


def test_a_finished_call_under_asyncio_is_freed_without_a_garbage_collection(api, server):
    async def main():
        def emit(delta):
            pass

        await ask(server.model(api), emit=emit)
        return weakref.ref(emit)

    asyncio.run(main())  # The first call's imports leave garbage of their own.
    gc.disable()
    try:
        assert asyncio.run(main())() is None
    finally:
        gc.enable()


def test_faults_and_cancellation_work_under_asyncio(api, server):
    async def main():
        server.interject(
            Turn("Half", fault="stall"), Turn("Half", fault="stall"), Turn("Half", fault="error")
        )
        task = asyncio.create_task(ask(server.model(api), emit=lambda delta: task.cancel()))
        await asyncio.wait([task])
        assert task.cancelled() and await asyncio.to_thread(server.hung_up.wait, 10)
        assert "stall_timeout" in str(await failure(server.model(api, stall_timeout=0.3)))
        assert (await failure(server.model(api))).retryable

    asyncio.run(main())


def consumed(value):
    """pydantic checks an `Iterable` field only as it is read."""
    if isinstance(value, dict):
        return {key: consumed(item) for key, item in value.items()}
    return value if isinstance(value, str | int | None) else [consumed(item) for item in value]


async def test_every_field_that_is_sent_is_one_that_the_sdk_declares(api, server):
    from anthropic.types.message_create_params import MessageCreateParamsStreaming
    from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

    declared = {
        "chat": CompletionCreateParamsStreaming,
        "responses": ResponseCreateParamsStreaming,
        "anthropic": MessageCreateParamsStreaming,
    }
    adapter = pydantic.TypeAdapter(declared[api])
    # Reasoning in a chat message is other servers' addition.
    server.interject([*([] if api == "chat" else [Think("Hm.")]), "On it.", Call("refund", {"order": 7})])
    prompt = Message("user", [Text("Look"), PNG])
    reply = await ask(server.model(api), prompt, tools=[REFUND], instructions="Be brief.")
    results = Message("user", [ToolResult("ok", images=(PNG,))])
    history = [prompt, Message("assistant", reply.content), results]
    await ask(server.model(api), *history, output_schema=closed(ok={"type": "boolean"}))
    for seen in server.requests:
        assert consumed(adapter.validate_python(seen.body)) == seen.body
