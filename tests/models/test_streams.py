"""What is particular to one format, and the ways in which servers bend it."""

import pytest

from actors.messages import Message, Reasoning, ReasoningDelta, Text, TextDelta, ToolCall, ToolResult, Usage
from tests.models.asking import REFUND, ask, calls, failure
from tests.models.wire import Call, Raw, Think
from tests.models.wire.chat import chunk

HI = Message("user", "Hi")
ANSWERED = Message("user", [ToolResult("ok")])
SCHEMA = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}
A, B = '{"n": 1}', '{"n": 2}'


def piece(index=None, id=None, name=None, arguments=None):
    fields = {"index": index, "id": id, "function": {"name": name, "arguments": arguments}}
    return {key: value for key, value in fields.items() if value is not None}


TWO_CALLS = {
    "one index and two ids": [piece(0, "a", "f", A[:3]), piece(0, None, None, A[3:]), piece(0, "b", "g", B)],
    "no index": [piece(None, "a", "f"), piece(arguments=A), piece(None, "b", "g"), piece(arguments=B)],
    "no index, interleaved": [
        *(piece(None, "a", "f"), piece(None, "b", "g")),
        *(piece(None, "a", None, A), piece(None, "b", None, B)),
    ],
    "no index and no id": [piece(name="f", arguments=A), piece(name="g", arguments=B)],
    "an index at first only": [
        piece(0, "a", "f"),
        piece(arguments=A),
        piece(1, "b", "g"),
        piece(arguments=B),
    ],
    "the name later": [piece(0, "a", None, A), piece(1, "b"), piece(0, None, "f"), piece(1, None, "g", B)],
    "one index and the name later": [
        *(piece(0, "a"), piece(0, None, "f", A)),
        *(piece(0, "b", None, B), piece(0, None, "g")),
    ],
    "the id later": [piece(0, None, "f"), piece(0, "a", None, A), piece(1, "", "g", B)],
    "interleaved": [piece(0, "a", "f"), piece(1, "b", "g"), piece(1, None, None, B), piece(0, None, None, A)],
    "one id and two indexes": [piece(0, "a", "f", A), piece(1, "a", "g", B)],
    "one id and one index": [piece(0, "a", "f", A), piece(0, "a", "g", B)],
    "everything repeated": [
        *(piece(0, "a", "f", A[:3]), piece(0, "a", "f", A[3:]), piece(0, "a", "f", "")),
        piece(1, "b", "g", B),
    ],
    "a fresh id on every piece": [
        piece(0, "a", "f", A[:3]),
        piece(0, "b", None, A[3:]),
        piece(1, "c", "g", B),
    ],
    "arguments as objects": [piece(0, "a", "f", {"n": 1}), piece(1, "b", "g", {"n": 2})],
}


@pytest.mark.parametrize("pieces", TWO_CALLS.values(), ids=TWO_CALLS)
async def test_two_calls_come_apart_however_they_are_streamed(server, pieces):
    server.interject(Raw([*(chunk({"tool_calls": [one]}) for one in pieces), chunk({}, "stop"), "[DONE]"]))
    assert calls(await ask(server.model())) == [("f", {"n": 1}), ("g", {"n": 2})]


async def test_a_name_in_pieces_is_joined(server):
    pieces = [piece(0, "a", "re"), piece(0, None, "fund", A)]
    server.interject(Raw([chunk({"tool_calls": pieces}, "tool_calls")]))
    assert calls(await ask(server.model())) == [("refund", {"n": 1})]


async def test_empty_chunks_other_choices_and_a_split_emoji_are_read(server):
    other = {"choices": [{"index": 1, "delta": {"content": "no"}}]}
    halves = [chunk({"content": half}) for half in ("\ud83d", "\ude42")]
    server.interject(Raw([{"choices": []}, chunk(None), other, *halves, chunk({}, "stop")]))
    assert (await ask(server.model())).content == [Text("🙂")]


async def test_a_content_filter_is_a_refusal_and_an_abort_is_a_failure(server):
    server.interject(Raw([chunk({}, "content_filter")]), Raw([chunk({"content": "Ha"}, "abort")]))
    assert (await ask(server.model())).finish == "refusal"
    assert (await failure(server.model())).retryable


async def test_signatures_of_chat_gateways_go_back_whole(server):
    detail, extra = {"type": "reasoning.text", "index": 0}, {"google": {"thought_signature": "g"}}
    events = [
        chunk({"reasoning": "So", "reasoning_details": [detail | {"text": "So"}]}),
        chunk({"reasoning": " yes", "reasoning_details": [detail | {"text": " yes", "signature": "s"}]}),
        chunk({"tool_calls": [piece(0, "a", "f", A) | {"extra_content": extra}]}, "tool_calls"),
    ]
    server.interject(Raw(events))
    reply = await ask(server.model())
    await ask(server.model(), HI, Message("assistant", reply.content), ANSWERED)
    sent = server.requests[1].body["messages"][1]
    assert sent["reasoning_details"] == [detail | {"text": "So yes", "signature": "s"}]
    assert (sent["reasoning"], sent["tool_calls"][0]["extra_content"]) == ("So yes", extra)


async def test_mistrals_thinking_is_streamed_kept_and_sent_back_among_the_content(server):
    def thinking(text):
        return {"type": "thinking", "thinking": [{"type": "text", "text": text}]}

    said = {"type": "text", "text": "Hel"}
    contents = ["", [thinking("Let me")], [thinking(" see."), said], "lo."]
    server.interject(Raw([*(chunk({"content": content}) for content in contents), chunk({}, "stop")]))
    deltas = []
    reply = await ask(server.model(), emit=deltas.append)
    assert deltas == [ReasoningDelta("Let me"), ReasoningDelta(" see."), TextDelta("Hel"), TextDelta("lo.")]
    await ask(server.model(), HI, Message("assistant", reply.content), HI)
    sent = server.requests[1].body["messages"][1]
    assert sent == {"role": "assistant", "content": [thinking("Let me see."), said | {"text": "Hello."}]}


async def test_responses_stores_nothing_and_gets_a_messages_phase_back(server):
    item = {"type": "message", "phase": "commentary", "content": [{"type": "output_text", "text": "Wait."}]}
    server.interject(Raw([{"type": "response.completed", "response": {"output": [item]}}]))
    reply = await ask(server.model("responses"))
    await ask(server.model("responses"), HI, Message("assistant", reply.content), HI)
    body = server.requests[1].body
    assert body["store"] is False
    assert body["input"][1] == {
        "type": "message",
        "role": "assistant",
        "content": "Wait.",
        "phase": "commentary",
    }


async def test_a_failed_response_reports_what_it_spent(server):
    response = {"error": {"code": "invalid_prompt", "message": "No."}, "usage": {"input_tokens": 9}}
    server.interject(Raw([{"type": "response.failed", "response": response}]))
    error = await failure(server.model("responses"))
    assert (error.retryable, error.usage) == (False, Usage(9))


async def test_thinking_goes_back_unchanged_and_in_order(server):
    thoughts = [Think("First\0 "), Think("hidden", redacted=True), Think("")]
    server.interject([*thoughts, Call("refund", {"order": 7})])
    model = server.model("anthropic", settings={"thinking": {"type": "enabled", "budget_tokens": 10_000}})
    reply = await ask(model)
    await ask(model, HI, Message("assistant", reply.content), ANSWERED)
    assert server.requests[1].reasoning == ["First\0 ", "hidden", ""]
    assert "thinking" in server.requests[1].body


async def test_thinking_pauses_until_a_round_of_calls_begun_elsewhere_is_over(server):
    model = server.model("anthropic", settings={"thinking": {"type": "enabled", "budget_tokens": 1024}})
    history = [HI, Message("assistant", [Reasoning("Hm.", "s", "elsewhere"), ToolCall("refund")]), ANSWERED]
    await ask(model, *history)
    await ask(model, *history, Message("assistant", "Done."), HI)
    assert ["thinking" in seen.body for seen in server.requests] == [False, True]


def ended(reason):
    usage = {"input_tokens": 1, "cache_read_input_tokens": 20, "cache_creation_input_tokens": 300}
    end = {"delta": {"stop_reason": reason}, "usage": {"output_tokens": 4, "input_tokens": None}}
    return Raw([{"type": "message_start", "message": {"usage": usage}}, {"type": "message_delta", **end}])


async def test_anthropics_input_tokens_include_both_kinds_of_cached_token(server):
    server.interject(ended("end_turn"))
    assert (await ask(server.model("anthropic"))).usage == Usage(321, 4, 20, 300)


async def test_a_reply_that_anthropic_withdraws_is_a_failure(server):
    server.interject(ended("schema_enforcement_failed"))
    error = await failure(server.model("anthropic"))
    assert (error.retryable, error.usage.output_tokens) == (True, 4)


@pytest.mark.parametrize(("api", "key"), [("responses", "text"), ("anthropic", "output_config")])
async def test_a_setting_shares_its_field_with_the_output_format(server, api, key):
    await ask(server.model(api, settings={key: {"level": "low"}}), output_schema=SCHEMA)
    assert server.requests[0].body[key].keys() == {"level", "format"}


async def test_only_the_vendor_is_asked_to_enforce_a_schema_beside_tools(api, server, monkeypatch):
    await ask(server.model(api), output_schema=SCHEMA, tools=[REFUND])
    monkeypatch.setattr("actors.models._endpoint.Endpoint.is_vendor", True)
    await ask(server.model(api), output_schema=SCHEMA, tools=[REFUND])
    assert [seen.output_schema is not None for seen in server.requests] == [False, True]
    assert '"required": ["ok"]' in server.requests[0].system
