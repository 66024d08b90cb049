"""The local server refuses what the API documents as refused, so the other tests mean something."""

import openai
import pytest

from actors.messages import ToolCall

from .server import AgentsServer

VALID = {"agent": {"model": "some-model"}, "environment": {"type": "none"}, "input": "Hi"}
CANCEL = {"type": "agent.session.input.cancel"}


@pytest.fixture
def sessions():
    with (
        AgentsServer(ToolCall("refund", id="call_1"), "Refunded.", live=False) as server,
        openai.OpenAI(base_url=server.url, api_key="key", max_retries=0) as client,
    ):
        yield client.beta.agents.sessions


@pytest.mark.parametrize(
    "change",
    [
        {"input": None},
        {"input": [{"role": "assistant", "content": []}]},
        {"events": [CANCEL]},
        {"agent": {}},
        {"agent": {"model": "m", "tools": [{"type": "function", "name": "no_description"}]}},
        {"agent": {"model": "m", "default_environment": {"type": "none"}}},
        {"metadata": {"key": "x" * 513}},
        {"stream_options": {}},
        {"unknown": 1},
    ],
)
def test_a_bad_session_is_refused(sessions, change):
    with pytest.raises(openai.BadRequestError):
        sessions.create(extra_body={**VALID, **change})


def test_bad_requests_about_a_session_are_refused(sessions):
    session, other = sessions.create(**VALID), sessions.create(**VALID)
    turn_id = session.required_actions[0].turn_id
    result = {
        "type": "agent.session.input.tool_result",
        "turn_id": turn_id,
        "call_id": "call_1",
        "success": True,
    }
    with pytest.raises(openai.BadRequestError, match="OpenAI-Beta"):
        sessions.retrieve(session.id, extra_headers={"OpenAI-Beta": "agents=v0"})
    with pytest.raises(openai.BadRequestError, match="limit"):
        sessions.turns.list(session.id, limit=101)
    with pytest.raises(openai.NotFoundError):
        sessions.turns.retrieve(turn_id, session_id=other.id)
    with pytest.raises(openai.BadRequestError, match="Unknown pending tool call: call_2"):
        sessions.events.create(session.id, events=[{**result, "call_id": "call_2"}])
    sessions.events.create(session.id, events=[result], idempotency_key="key")
    sessions.events.create(session.id, events=[result], idempotency_key="key")
    with pytest.raises(openai.ConflictError):
        sessions.events.create(session.id, events=[result])
    with pytest.raises(openai.ConflictError):
        sessions.events.create(session.id, events=[CANCEL], idempotency_key="key")
