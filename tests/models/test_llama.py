"""A real model, served by llama.cpp, through each endpoint that we speak."""

import shutil

import pytest
import trio

import actors
from actors.messages import Image, Message, ToolCall, ToolResult
from tests.models.llama import llama_server
from tests.models.wire.server import APIS, model_at


@pytest.fixture(scope="module")
def llama():
    with llama_server() as url:
        yield url


@pytest.fixture(scope="module")
def small_llama():
    """A request that is cut to fit fills much of the context, and a large one takes long to read."""
    with llama_server(context=256) as url:
        yield url


@pytest.fixture
def refunded():
    return []


def support(llama, api, refunded):
    @actors.tool(approval=True)
    async def refund(order: int) -> str:
        """Refund an order."""
        refunded.append(order)
        return "refunded"

    limit = "max_output_tokens" if api == "responses" else "max_tokens"
    return actors.Agent("support", model=model_at(llama, api, settings={limit: 48}), tools=[refund])


@pytest.fixture
def agent(llama, api, refunded):
    return support(llama, api, refunded)


@pytest.fixture(scope="module")
def asked(llama, tmp_path_factory):
    """For each API, a folder with a journal whose run waits for approval. The model takes seconds to ask."""
    folders, refunded = {api: tmp_path_factory.mktemp(api) for api in APIS}, []

    async def ask(api):
        agent = support(llama, api, refunded)
        async with actors.open_runtime(folders[api] / "runs.db", agents=[agent]) as runtime:
            state = await (await runtime.start(agent, "Refund order 7", run_id="r", session="s")).settle()
        assert (state.status, refunded) == ("awaiting_approval", []), (state.error, state.messages)

    for api in APIS:
        trio.run(ask, api)
    return folders


@pytest.fixture
def journal(asked, api, tmp_path):
    return shutil.copytree(asked[api], tmp_path / "copy") / "runs.db"


async def waiting(runtime):
    [approval] = await runtime.pending()
    return await runtime.get("r"), approval


def results(state):
    return [result.content for message in state.messages for result in message.tool_results]


async def test_an_approved_call_runs_and_the_model_answers(journal, agent, refunded):
    async with actors.open_runtime(journal, agents=[agent]) as runtime:
        run, approval = await waiting(runtime)
        assert (approval.reviewed_arguments, refunded) == ({"order": 7}, [])
        await runtime.approve(approval)
        state = await run.wait()
    assert (state.status, refunded, results(state)) == ("completed", [7], ["refunded"])
    assert "refunded" in state.output and state.cost_usd is None
    assert state.usage.input_tokens > state.usage.cache_read_tokens > 0


async def test_a_denied_call_does_not_run_and_the_model_answers(journal, agent, refunded):
    async with actors.open_runtime(journal, agents=[agent]) as runtime:
        run, approval = await waiting(runtime)
        await runtime.deny(approval, reason="too late")
        state = await run.wait()
    assert (state.status, refunded) == ("completed", []) and state.output
    assert results(state) == [{"error": "tool call denied: too late"}]


async def test_a_cancelled_call_does_not_run_and_the_session_goes_on(journal, agent, refunded):
    async with actors.open_runtime(journal, agents=[agent]) as runtime:
        run, approval = await waiting(runtime)
        state = await run.cancel()
        with pytest.raises(actors.AlreadyDecided):
            await runtime.approve(approval)
        after = await (await runtime.start(agent, "Thanks", session="s")).settle()
    assert (state.status, refunded) == ("cancelled", [])
    assert results(state) == [{"error": "Request cancelled while awaiting approval"}]
    assert after.steps == 1 and after.error is None


@pytest.mark.parametrize(
    ("prompt", "replies"),
    [(["Look", Image.from_bytes(b"picture")], 1), ("word " * 20_000, 0)],
    ids=["an image for a model with no vision", "a prompt over the context"],
)
async def test_a_session_goes_on_after_a_prompt_that_the_server_refuses(small_llama, api, prompt, replies):
    limit = "max_output_tokens" if api == "responses" else "max_tokens"
    agent = actors.Agent("reader", model=model_at(small_llama, api, settings={limit: 1}))
    async with actors.open_runtime(agents=[agent]) as runtime:
        states = [await runtime.run(agent, one, session="s") for one in (prompt, "Hi")]
    assert [state.steps for state in states] == [replies, 1], [one.error for one in states]


async def test_a_result_over_the_context_is_cut_and_the_model_answers(small_llama, api):
    limit = "max_output_tokens" if api == "responses" else "max_tokens"
    agent = actors.Agent("reader", model=model_at(small_llama, api, settings={limit: 1}))
    history = [
        Message("user", "Read it"),
        Message("assistant", [ToolCall("read", {}, "c1")]),
        Message("user", [ToolResult("word " * 20_000, id="c1", name="read")]),
    ]
    async with actors.open_runtime(agents=[agent]) as runtime:
        run = await runtime.start(agent, "Hi", history=history)
        state, kinds = await run.wait(), [event.kind for event in await run.history()]
    assert (state.steps, kinds.count("history_compacted")) == (1, 1), state.error


async def test_the_server_enforces_an_output_schema(llama):
    schema = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}
    schema["additionalProperties"] = False
    agent = actors.Agent("judge", model=model_at(llama, "chat"), output=schema)
    async with actors.open_runtime(agents=[agent]) as runtime:
        state = await runtime.run(agent, "Is water wet?")
    assert state.structured_output in ({"ok": True}, {"ok": False}) and state.finish_rejections == 0
