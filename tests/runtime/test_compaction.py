"""What a model is sent of a long conversation. The journal keeps all of it."""

import json

import pytest

import actors
from actors.abc import ModelError
from actors.messages import Image, Message, Usage
from actors.testing import ScriptedModel, call
from tests.runtime.faults import Faulty
from tests.runtime.kit import Spy, contents, kinds, shown

pytestmark = pytest.mark.worlds("trio", "asleep")
in_memory = pytest.mark.worlds("memory")


def size_of(request):
    parts = [part for message in request.messages for part in message.content]
    return sum(len(getattr(part, "text", "")) + 5000 * len(getattr(part, "images", ())) for part in parts)


def small_window(window, **options):
    """It reads as many characters as a prompt that is a number asks for, and sums up when it has no tools."""

    def turn(request):
        if size_of(request) > window:
            raise ModelError("the prompt is too long", code="context_overflow")
        if not request.tools:
            return "a summary"
        said = request.messages[-1].text
        return call("read", size=int(said)) if said.isdigit() else call("later") if said == "later" else "ok"

    return Spy(turn, **options)


@actors.tool(effect="read")
async def read(size: int) -> object:
    return "start" + "x" * size + "end" if size else ["shots", *[Image.from_bytes(b"dot")] * 20]


@actors.tool(effect="read", background=True)
async def later() -> object:
    return actors.NeedsTime(1000)


def reader(model, **options):
    return actors.Agent("reader", model=model, tools=[read, later], **options)


async def test_one_large_result_is_cut_for_the_model_from_then_on_and_kept_in_the_journal(world):
    agent = reader(model := small_window(20_000))
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "900000", session="s")
        state = await run.wait()
        assert (state.output, len(contents(state)[0]), (await kinds(run)).count("history_compacted")) == (
            "ok",
            900_008,
            1,
        )
    [sent] = model.requests[-1].messages[-1].tool_results
    assert (sent.text[:5], sent.text[-3:], "were cut here" in sent.text) == ("start", "end", True)
    assert 5000 < len(sent.text) < 20_000
    model.requests.clear()
    async with world.open(agent) as runtime:
        assert (await runtime.run(agent, "Hello", session="s")).output == "ok"
        assert [request.messages[2].tool_results for request in model.requests] == [[sent]]
        assert (await runtime.session_messages("s"))[2] == state.messages[2]


@in_memory
async def test_a_history_that_grows_bit_by_bit_loses_its_old_results_first(world):
    async with world.open(agent := reader(model := small_window(20_000))) as runtime:
        for prompt in ["0", *["2000"] * 30]:
            assert (await runtime.run(agent, prompt, session="s")).output == "ok"
    results = [result.text for message in model.requests[-1].messages for result in message.tool_results]
    assert (len(results), "were cut" in results[1], "were cut" in results[-1]) == (31, True, False)
    assert "image was cut" in results[0]


@in_memory
async def test_a_prompt_that_cannot_fit_fails_with_the_cure_and_costs_the_session_nothing(world):
    async with world.open(agent := reader(model := small_window(20_000))) as runtime:
        await runtime.run(agent, "3000", session="s")
        run = await runtime.start(agent, "y" * 50_000, session="s")
        state = await run.wait()
        assert (state.error_code, "compact=" in state.error) == ("context_overflow", True)
        assert "history_compacted" not in await kinds(run)
        assert (await runtime.run(agent, "Sorry", session="s")).output == "ok"
    assert len(model.requests[-1].messages[2].tool_results[0].text) == 3008


async def test_a_summary_stands_for_the_older_messages_after_a_restart_and_in_a_fork(world):
    model = small_window(10**6, usage=Usage(7, 1), cost_usd=0.5)
    agent, system = reader(model, compact=actors.Summarize(1000, keep=300)), Message("system", "Be brief.")
    async with world.open(agent) as runtime:
        await runtime.run(agent, "later", session="s", history=[system], run_id="first")
        for _ in range(3):
            await runtime.run(agent, "1000", session="s")
        run = await runtime.start(agent, "1000", session="s")
        items, state = [item async for item in run.stream()], await run.wait()
        [event] = [item for item in items if isinstance(item, actors.events.HistoryCompacted)]
        assert (event.summary, shown(items), state.steps, state.cost_usd) == ("a summary", "ok", 2, 1.5)
    async with world.open(agent) as runtime:
        last = await runtime.run(agent, "Hello", session="s")
        sent = list(model.requests[-1].messages)
        assert sent[: len(event.messages)] == list(event.messages)
        assert (sent[0], len(await runtime.session_messages("s"))) == (system, 23)
        unfinished = [{"background_call": "first~c1", "tool": "later"}]
        assert json.loads(sent[1].text.splitlines()[1]) == {
            "summary": "a summary",
            "unfinished_background_calls": unfinished,
        }
        await (await runtime.fork(last.run_id, at=0, session="copy")).wait()
        assert list(model.requests[-1].messages)[: len(sent)] == sent
        assert (await runtime.session_messages("copy"))[:21] == (await runtime.session_messages("s"))[:21]


@in_memory
async def test_a_late_run_reads_no_run_from_before_the_last_summary(world):
    how = actors.Summarize(100, write=lambda messages, state: f"{len(messages)} messages")
    agent, reads = reader(small_window(10**6), compact=how), []
    async with world.open(agent, journal=(watched := Faulty(world.journal))) as runtime:
        for _ in range(200):
            before = watched.rows_read
            await runtime.run(agent, "Hello, and how are you today?", session="s")
            reads.append(watched.rows_read - before)
    assert max(reads[150:]) <= max(reads[50:100])


@in_memory
async def test_a_summary_counts_toward_the_budget_and_passes_the_guardrails(world):
    history, how = [Message("user", "a" * 500), Message("assistant", "b" * 500)], actors.Summarize(100)
    model = small_window(10**6, usage=Usage(50, 0))
    thrifty = reader(model, compact=how, budget=actors.Budget(tokens=50))
    async with world.open(thrifty) as runtime:
        state = await runtime.run(thrifty, "Hello", history=history)
        assert (state.error_code, state.steps) == ("budget_tokens", 0)
    guarded = reader(model, compact=how, guardrails=[lambda text, state: actors.Halt("no")])
    before = len(world.commits)
    async with world.open(guarded) as runtime:
        state = await runtime.run(guarded, "Hello", history=history)
        assert (state.error, state.usage.total_tokens) == ("no", 50)
    assert "a summary" not in repr(world.commits[before:])


@in_memory
async def test_where_cutting_is_not_enough_a_summary_is_made_of_as_much_as_fits(world):
    history = [Message(role, "z" * 150) for _ in range(200) for role in ("user", "assistant")]
    agent = reader(small_window(10_000), compact=actors.Summarize(model=small_window(5000)))
    async with world.open(agent) as runtime:
        assert (await runtime.run(agent, "Hello", history=history)).output == "ok"


@pytest.mark.parametrize(
    "options", [{"past": 0}, {"past": 1.5}, {"past": 10, "keep": 10}, {"model": "gpt"}, {"write": "text"}]
)
def test_options_that_make_no_sense_are_refused(options):
    with pytest.raises((TypeError, ValueError), match=list(options)[-1]):
        actors.Summarize(**options)
    with pytest.raises(TypeError, match="Summarize"):
        actors.Agent("a", model=ScriptedModel("ok"), compact=True)


@in_memory
@pytest.mark.parametrize("compact", [None, actors.Summarize(past=100, keep=0)])
async def test_a_prompt_that_an_outcome_comes_with_is_neither_cut_nor_summed_up(world, compact):
    agent = reader(small_window(20_000), outcomes="with_next_prompt", compact=compact)
    async with world.open(agent) as runtime:
        await runtime.run(agent, "later", session="s")
        [timer] = await world.until(lambda: runtime.pending(session="s"))
        await runtime.amend(timer, expires_in=0)
        await (await runtime.get(timer.run_id)).wait()
        assert (await runtime.run(agent, "x" * 40_000, session="s")).error_code == "context_overflow"
        assert (await runtime.run(agent, "Sorry", session="s")).output == "ok"


@in_memory
async def test_the_latest_prompt_is_not_cut_for_a_result_that_follows_it(world):
    def turn(request):
        if size_of(request) > 30_000:
            raise ModelError("the prompt is too long", code="context_overflow")
        return "ok" if request.step else call("read", size=30_000)

    model = Spy(turn)
    async with world.open(agent := reader(model)) as runtime:
        assert (await runtime.run(agent, "p" * 20_000)).output == "ok"
    assert len(model.requests[-1].messages[0].text) == 20_000


@in_memory
@pytest.mark.parametrize("why", ["a long system message", "a long summary", "no summary"])
async def test_a_summary_that_gains_little_is_not_made_again_at_every_step(world, why):
    writer = ScriptedModel(
        lambda request: {"a long summary": "s" * 3900, "no summary": " "}.get(why, "short")
    )
    history = [Message("system", "s" * 5000)] if "system" in why else None
    agent = reader(
        ScriptedModel(*[call("read", size=200)] * 40, "ok"), compact=actors.Summarize(1000, model=writer)
    )
    async with world.open(agent) as runtime:
        await (run := await runtime.start(agent, "Go", history=history)).wait()
        assert 1 <= (await kinds(run)).count("history_compacted") <= 6


@in_memory
async def test_a_runtime_does_not_read_again_what_it_has_joined_unless_the_session_is_another(world):
    agent = reader(model := small_window(10**6))
    async with world.open(agent, journal=(watched := Faulty(world.journal)), claim="own") as runtime:
        for _ in range(60):
            before = watched.rows_read
            await runtime.run(agent, "Hello", session="s")
        assert (watched.rows_read - before <= 10, len(model.requests[-1].messages)) == (True, 119)
        async with world.open(agent, claim="own") as other:
            await other.delete_session("s")
            for _ in range(70):
                await other.run(agent, "Anew", session="s")
        await runtime.run(agent, "Anew", session="s")
        assert [message.text for message in model.requests[-1].messages][::2] == ["Anew"] * 71
