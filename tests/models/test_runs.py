"""The adapters inside a runtime."""

import contextlib
import logging
import threading

import attrs
import pytest
import trio
import trio.testing

import actors
from actors.messages import Reasoning, TextDelta, TextReset
from actors.models import Fallback, OpenAI, Price
from tests.models.wire import APIS, Call, Fail, Think, Turn, serve

REFUND = Call("refund", {"order": "7", "cents": 500})
AT_ONCE = {"retry-after-ms": "1"}


@pytest.fixture
def refunded():
    return []


@pytest.fixture
def refund(refunded):
    @actors.tool(approval=True)
    async def refund(order: str, cents: int) -> str:
        """Refund an order."""
        refunded.append(order)
        return f"refunded {order}"

    return refund


async def run_once(model, journal=None, **options):
    agent = actors.Agent("support", model=model, **options)
    async with actors.open_runtime(journal, agents=[agent]) as runtime:
        return await runtime.run(agent, "Hi")


async def review(runtime):
    async for approval in runtime.approvals():
        with contextlib.suppress(actors.AlreadyDecided, actors.StaleRevision):
            await runtime.approve(approval, by="on-call")


async def test_a_model_found_through_the_environment_calls_a_gated_tool(
    server, refund, refunded, monkeypatch, tmp_path
):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.chdir(tmp_path)
    support = actors.Agent("support", model=OpenAI("some-model"), tools=[refund])
    async with actors.open_runtime("runs.db", agents=[support]) as runtime, trio.open_nursery() as nursery:
        nursery.start_soon(review, runtime)
        with trio.move_on_after(600):
            state = await runtime.run(support, "Refund order 7")
        nursery.cancel_scope.cancel()
    assert (state.output, refunded, server.requests[1].results) == ("Done.", ["7"], ["refunded 7"])


@pytest.mark.parametrize("second", APIS)
async def test_a_session_begun_on_one_provider_goes_on_with_another(api, second, refund, refunded):
    twins = [attrs.evolve(REFUND, id="x.1", arguments={"order": order, "cents": 1}) for order in "12"]
    with serve([Think("Two."), *twins, Call("made up!", "{oops", "")], "Both done.", "Bye.") as server:
        one, other = (
            actors.Agent(name, model=server.model(which), tools=[refund])
            for name, which in [("one", api), ("other", second)]
        )
        async with actors.open_runtime(agents=[one, other]) as runtime, trio.open_nursery() as nursery:
            nursery.start_soon(review, runtime)
            await runtime.run(one, "Refund both", session="s")
            state = await runtime.run(other, "Thanks", session="s")
            nursery.cancel_scope.cancel()
    assert (state.output, sorted(refunded), server.rejections) == ("Bye.", ["1", "2"], [])
    assert server.requests[-1].results[:2] == ["refunded 1", "refunded 2"]
    assert server.requests[-1].texts == ["Refund both", "Both done.", "Thanks"]


async def test_signed_reasoning_goes_back_unchanged_after_a_wait_and_a_restart(api, refund, tmp_path):
    with serve([Think("Order 7 is due. "), REFUND], "Refunded.") as server:
        agent = actors.Agent("support", model=server.model(api), tools=[refund])
        async with actors.open_runtime(tmp_path / "runs.db", agents=[agent]) as runtime:
            waiting = await (await runtime.start(agent, "Refund order 7")).settle()
        agent = actors.Agent("support", model=server.model(api), tools=[refund])
        async with actors.open_runtime(tmp_path / "runs.db", agents=[agent]) as runtime:
            await runtime.approve(waiting.pending[0])
            state = await (await runtime.get(waiting.run_id)).wait()
    assert isinstance(waiting.messages[1].content[0], Reasoning)
    assert (state.output, server.requests[1].reasoning) == ("Refunded.", ["Order 7 is due. "])


async def test_a_cancel_in_mid_sentence_keeps_the_text_and_closes_the_connection(api, server):
    watching = threading.Event()
    server.interject(lambda seen: watching.wait(10) and Turn("I was about to", fault="stall"))
    agent = actors.Agent("support", model=server.model(api))
    async with actors.open_runtime(agents=[agent]) as runtime:
        run = await runtime.start(agent, "Hi", session="s")
        async for item in run.stream():
            watching.set()
            if isinstance(item, TextDelta) and item.text.endswith(" to"):
                break
        state = await run.cancel()
        assert await trio.to_thread.run_sync(server.hung_up.wait, 10)
        assert (await runtime.run(agent, "Go on", session="s")).output == "Done."
    assert (state.status, state.messages[-1].text) == ("cancelled", "I was about to")
    assert server.requests[1].texts == ["Hi", "I was about to", "Go on"]


async def test_a_broken_stream_is_tried_again_and_its_text_and_call_are_dropped(api, server, refund):
    watching = threading.Event()
    server.interject(lambda seen: watching.wait(10) and Turn(["Half", REFUND], fault="break"), "Whole.")
    agent = actors.Agent("support", model=server.model(api), tools=[refund])
    async with actors.open_runtime(agents=[agent]) as runtime:
        run, shown = await runtime.start(agent, "Hi"), ""
        async for item in run.stream():
            watching.set()
            if isinstance(item, TextDelta | TextReset):
                shown = shown + item.text if isinstance(item, TextDelta) else ""
        state = await run.wait()
    assert (shown, state.output, state.steps, len(state.messages)) == ("Whole.", "Whole.", 1, 2)


@pytest.mark.parametrize("finish", ["length", "refusal"])
async def test_a_cut_or_refused_answer_fails_the_run_and_is_billed(api, server, finish):
    server.interject(Turn("I can", finish))
    state = await run_once(server.model(api))
    assert (state.status, state.usage.total_tokens, len(server.requests)) == ("failed", 15, 1)


@pytest.mark.parametrize("arguments", ['{"order": "', "", REFUND.arguments])
async def test_a_call_cut_at_the_token_limit_fails_the_run_and_not_the_session(api, arguments, refund):
    with serve(Turn([REFUND, Call("refund", arguments)], "length"), "Done.") as server:
        agent = actors.Agent("support", model=server.model(api), tools=[refund])
        async with actors.open_runtime() as runtime:
            state = await runtime.run(agent, "Refund", session="s")
            assert (state.error_code, len(server.requests)) == ("reply_cut", 1)
            assert (await runtime.run(agent, "Less, then", session="s")).output == "Done."
    assert "did not run" in server.requests[1].results[0]


async def test_a_typed_answer_is_parsed(api, server):
    @attrs.frozen
    class Verdict:
        cents: int
        notes: dict[str, int]

    server.interject('{"cents": 5, "notes": {"a": 1}}')
    assert (await run_once(server.model(api), output=Verdict)).structured_output == Verdict(5, {"a": 1})


@pytest.mark.parametrize("status", [401, 503])
async def test_a_fallback_answers_when_the_first_model_fails_and_is_billed_at_its_own_price(server, status):
    with serve(Fail(status, "It is down.", AT_ONCE)) as down:
        model = Fallback(down.model(price=Price(9, 9)), server.model("anthropic", price=Price(1e6, 0)))
        agent = actors.Agent("support", model=model)
        async with actors.open_runtime(agents=[agent]) as runtime:
            run = await runtime.start(agent, "Hi")
            state, history = await run.wait(), await run.history()
    assert (state.output, state.steps, state.cost_usd) == ("Done.", 1, 10)
    assert sum("It is down." in repr(event) for event in history) == len(down.requests) > 0


async def test_no_key_reaches_the_journal_or_the_log(api, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    key = "hunter2" + "-secret"
    with serve(key=key) as server:
        server.interject(Fail(429, f"Too many for {key}", AT_ONCE), Fail(403, f"{key} is banned"))
        state = await run_once(server.model(api), tmp_path / "runs.db")
    stored = b"".join(path.read_bytes() for path in tmp_path.iterdir() if path.is_file())
    assert state.status == "failed" and "[key] is banned" in state.error and b"Too many for [key]" in stored
    assert key.encode() not in stored and key not in caplog.text


async def test_one_retry_after_pauses_a_thousand_runs_and_they_all_finish(server, mock_clock):
    limited = Fail(429, headers={"retry-after-ms": "5"})
    server.interject(Fail(429, headers={"retry-after": "30"}), *[limited, *["Done."] * 99] * 10)
    agent = actors.Agent("support", model=lambda state: server.model(), budget=actors.Budget(seconds=25))
    async with actors.open_runtime(agents=[agent]) as runtime:
        runs = [await runtime.start(agent, "Hi")]
        async for event in runs[0].events():
            if "HTTP 429" in repr(event):
                break
        runs += [await runtime.start(agent, "Hi") for _ in range(999)]
        await trio.testing.wait_all_tasks_blocked(0.2)
        assert len(server.requests) == 1
        mock_clock.jump(30)
        mock_clock.rate = 0.1  # Slowly, so that a busy machine cannot spend the budget.
        states = [await run.wait() for run in runs]
    assert {(state.output, state.steps) for state in states} == {("Done.", 1)}
    assert len(server.requests) == 1011
