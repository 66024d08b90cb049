"""A request that is built on the last step's work is the one that would be built from nothing."""

import pytest
import trio

import actors
from actors._define.model import MessageCopies
from actors.abc import Request
from actors.messages import BackgroundResult, Message, Text, ToolCall, ToolResult
from actors.models._chat import Chat
from tests.models.wire import Call

#: Each beginning of this needs some mending at its end, which must leave no trace in the next request.
UNTIDY = [
    Message("assistant", "Hello."),
    Message("assistant", [ToolCall("look", {"at": 1}, "same")]),
    Message("system", "Be brief."),
    Message("user", [ToolResult("one")]),
    Message("user", "And?"),
    Message("assistant", [Text(" "), ToolCall("look", {"at": 2}, "same")]),
    Message("assistant", "Never mind."),
    Message("user", [BackgroundResult("r", "look", "late")]),
    Message("user", "Well?"),
]


async def body_of(server, model, messages):
    await model.respond(Request(messages), lambda delta: None)
    return server.requests[-1].body


async def test_a_history_that_grows_shrinks_or_changes_is_sent_as_if_it_were_new(api, server):
    model, memo = server.model(api), {}
    growing = [UNTIDY[:length] for length in range(len(UNTIDY) + 1)]
    for messages in [*growing, UNTIDY, UNTIDY[:5], [Message("user", "Other"), *UNTIDY[1:]]]:
        resumed = await body_of(server, model, MessageCopies(messages, memo))
        assert resumed == await body_of(server, model, messages)
    await model.aclose()


async def test_models_that_take_turns_each_get_their_own_format(server):
    memo = {}
    for api in "chat", "anthropic", "responses", "chat":
        model = server.model(api)
        resumed = await body_of(server, model, MessageCopies(UNTIDY, memo))
        assert resumed == await body_of(server, model, UNTIDY)
        await model.aclose()


@pytest.mark.parametrize("turns", [1, 3])
async def test_a_walk_that_was_cancelled_halfway_is_not_used(server, monkeypatch, turns):
    model, memo, written, turn = server.model(), {}, [], Chat.turn
    await body_of(server, model, MessageCopies(UNTIDY[:1], memo))

    def cancelling(self, message):
        written.append(message)
        if len(written) == turns:
            scope.cancel()
        return turn(self, message)

    with monkeypatch.context() as patch, trio.CancelScope() as scope:
        patch.setattr("actors._pacing._SLICE_SECONDS", -1)
        patch.setattr(Chat, "turn", cancelling)
        await body_of(server, model, MessageCopies(UNTIDY, memo))
    assert scope.cancelled_caught
    assert await body_of(server, model, MessageCopies(UNTIDY, memo)) == await body_of(server, model, UNTIDY)
    await model.aclose()


async def test_a_run_encodes_an_earlier_message_once(server, monkeypatch):
    written, turn = [], Chat.turn
    monkeypatch.setattr(
        Chat, "turn", lambda self, message: written.append(message.text) or turn(self, message)
    )

    @actors.tool
    async def look() -> str:
        return "seen"

    server.interject(Call("look", {}), Call("look", {}), "Done.")
    async with actors.open_runtime() as runtime:
        agent = actors.Agent("a", model=server.model(), tools=[look])
        await runtime.run(agent, "Hi", history=[Message("user", "Long"), Message("assistant", "ago")])
    assert [seen.texts[:2] for seen in server.requests] == [["Long", "ago"]] * 3
    assert written.count("ago") == 1


async def test_what_a_wrapping_model_changes_in_place_is_what_is_sent(api, server):
    inner = server.model(api)

    class Redacting(actors.abc.Model):
        async def respond(self, request, emit):
            for result in request.messages[-1].tool_results:
                result.content["card"] = "hidden"
            return await inner.respond(request, emit)

    @actors.tool
    async def look() -> dict:
        return {"card": "4242"}

    server.interject(Call("look", {}), "Done.")
    async with actors.open_runtime() as runtime:
        state = await runtime.run(actors.Agent("a", model=Redacting(), tools=[look]), "Hi")
    await inner.aclose()
    sent = repr(server.requests[-1].body)
    assert "hidden" in sent and "4242" not in sent
    assert state.messages[2].tool_results[0].content == {"card": "4242"}
