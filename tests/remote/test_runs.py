"""Whole runs whose loop is at a provider: each test runs on `ScriptedRemote`, and on the SDK with a local server."""

import contextlib
import json
import logging

import attrs
import pytest
import trio

import actors
from actors.abc import ModelError
from actors.journals import MemoryJournal
from actors.messages import TextDelta
from actors.testing import assert_promises, call, crash_sweep

from .providers import FETCH, LOOK, REFUND, STEP, no_secrets, refund


@contextlib.asynccontextmanager
async def worker(journal=None, done=None, **options):
    """A runtime whose runs must keep the promises."""
    async with actors.open_runtime(journal, deps=[] if done is None else done, **options) as runtime:
        yield runtime
        for summary in await runtime.runs():
            assert_promises(await (await runtime.get(summary.run_id)).history())


async def waiting(runtime, agent, **options):
    run = await runtime.start(agent, "Go", **options)
    return run, *sorted((await run.settle()).pending, key=lambda record: record.call_id)


def error(message):
    return [json.dumps({"error": message})]


def told(provider):
    """An error's JSON in one spelling."""
    return [[json.dumps(json.loads(t)) if t.startswith("{") else t for t in texts] for texts in provider.told]


async def kinds(run):
    return [event.kind for event in await run.history()]


async def test_a_turn_is_committed_before_it_starts_and_its_results_are_submitted(provide):
    provider, done = provide(["Let me see.", LOOK], LOOK, "Done."), []
    async with worker(done=done) as runtime:
        run = await runtime.start(provider.agent(), "Go")
        text = "".join([item.text async for item in run.stream() if isinstance(item, TextDelta)])
        state = await run.wait()
        assert (await kinds(run))[:3] == ["run_started", "turn_requested", "turn_started"]
    assert (state.output, text, state.steps, state.calls_made) == ("Done.", "Let me see.Done.", 3, 2)
    assert (told(provider), done, provider.statuses) == ([["found"]] * 2, ["look"] * 2, ["completed"])
    assert state.usage.total_tokens == provider.billed_tokens == 3 * STEP


async def test_the_outbox_shows_where_each_call_stands(provide):
    provider = provide([LOOK, REFUND], "Done.")
    async with worker() as runtime:
        run, approval = await waiting(runtime, provider.agent())
        assert (await run.state()).outbox == {"c1": "submitted", "c2": "parked"}
        assert told(provider) == [["found"], []]
        await runtime.approve(approval)
        outboxes = [(await run.state(at)).outbox for at in range((await run.wait()).next_seq)]
    stages = [list(dict.fromkeys(box[name] for box in outboxes if box)) for name in ("c1", "c2")]
    assert stages == [["executing", "ready", "submitted"], ["executing", "parked", "ready", "submitted"]]


async def test_a_parked_call_stays_parked_over_restarts_and_runs_once_approved(provide):
    provider, journal, done = provide(REFUND, "Done."), MemoryJournal(), []
    for _ in range(3):
        async with worker(journal, done) as runtime:
            run, approval = await waiting(runtime, provider.agent(), run_id="r")
    assert (done, told(provider), provider.statuses) == ([], [[]], ["open"])
    async with worker(journal, claim="none") as runtime:
        await runtime.approve(approval, arguments={"order": "8"})
    async with worker(journal, done) as runtime:
        run, *_ = await waiting(runtime, provider.agent(), run_id="r")
        assert (await run.wait()).output == "Done."
    [[text]] = told(provider)
    assert (done, json.loads(text)["result"]) == (["refund 8"], "refunded")
    assert "edited" in json.loads(text)["note"]


async def test_the_approvals_of_a_step_wait_together_and_each_result_goes_to_its_call(provide):
    provider = provide([REFUND, call("refund", order="8")], "Done.")
    async with worker() as runtime:
        run, first, second = await waiting(runtime, provider.agent())
        await runtime.approve(second)
        await runtime.deny(first, reason="No")
        await run.wait()
    assert told(provider) == [
        error("The tool call was not approved (denied), so it did not run."),
        ["refunded"],
    ]


@pytest.mark.parametrize("outcome", ["expired", "no decision", "denied"])
async def test_a_call_that_is_not_approved_does_not_run(provide, outcome):
    provider, done = provide(REFUND, "Done."), []
    options = {"expired": {"approval_expires_in": 0.01}, "denied": {"policy": actors.Policy(deny=["refund"])}}
    async with worker(done=done) as runtime:
        if outcome == "no decision":
            await runtime.close_approvals()
        assert (await runtime.run(provider.agent(**options.get(outcome, {})), "Go")).output == "Done."
    assert (done, told(provider)) == (
        [],
        [error(f"The tool call was not approved ({outcome}), so it did not run.")],
    )


async def test_the_gate_is_asked_again_before_an_approved_call_runs(provide):
    provider, done, verdicts = provide(REFUND, "Done."), [], [actors.Allow(), actors.Deny("Too late")]
    async with worker(done=done) as runtime:
        run, approval = await waiting(runtime, provider.agent(policy=lambda call, state: verdicts.pop(0)))
        await runtime.approve(approval)
        await run.wait()
    assert (done, told(provider)) == (
        [],
        [error("The tool call was not approved (denied), so it did not run.")],
    )


async def test_a_clients_result_or_its_error_reaches_the_provider(provide):
    provider = provide([FETCH, FETCH], "Done.")
    async with worker() as runtime:
        run, first, second = await waiting(runtime, provider.agent())
        await runtime.resolve(first, "fetched")
        await runtime.resolve(second, error="It is gone.")
        await run.wait()
    assert told(provider) == [["fetched"], error("It is gone.")]


async def test_a_client_that_gives_no_result_is_reported(provide):
    provider = provide(FETCH, "Done.")
    async with worker() as runtime:
        run, deferred = await waiting(runtime, provider.agent())
        await runtime.amend(deferred, expires_in=0.01)
        await run.wait()
    assert told(provider) == [error("The client did not return a result for this tool call.")]


async def test_questions_are_asked_asleep_and_from_inside_a_tool(provide):
    @actors.tool
    async def pick(ctx: actors.ToolContext) -> str:
        return await ctx.ask("Which?")

    provider = provide([call("ask_user", question="Who?"), call("pick")], "Done.")
    async with worker() as runtime:
        run, *questions = await waiting(runtime, provider.agent(tools=[actors.ask_user, pick]))
        for question in questions:
            await runtime.answer(question, question.question.lower())
        await run.wait()
    assert told(provider) == [["who?"], ["which?"]]


async def test_a_call_that_keeps_asking_is_given_up_after_five_attempts(provide):
    attempts = []

    @actors.tool(effect="read")
    async def nag(ctx: actors.ToolContext) -> actors.NeedsApproval:
        attempts.append(ctx.attempt)
        return actors.NeedsApproval("Again")

    provider = provide(call("nag"), "Done.")
    async with worker() as runtime:
        run = await runtime.start(provider.agent(tools=[nag]), "Go")
        while pending := (await run.settle()).pending:
            await runtime.approve(pending[0])
    assert attempts == [1, 2, 3, 4, 5]
    assert told(provider) == [error("The tool call still needs a user action, so it did not run.")]


async def test_calls_that_cannot_run_each_get_an_error(provide):
    provider = provide([call("nothing"), call("refund", order=[]), LOOK], "Done.")
    async with worker() as runtime:
        await runtime.run(provider.agent(), "Go")
    [unknown], [unfit], found = told(provider)
    assert ("no tool named" in unknown, "do not fit" in unfit, found) == (True, True, ["found"])


@pytest.mark.parametrize("point", ["after committing tool_completed c1", "after the remote submit"])
async def test_a_recorded_result_is_reused_after_a_crash(provide, point):
    provider = provide(LOOK, "Done.")
    [trial] = await crash_sweep(provider.agent(), "Go", setup=list, only=point)
    assert (trial.deps, told(provider), trial.state.output) == (["look"], [["found"]], "Done.")


async def test_a_write_that_a_crash_cut_off_stays_parked_until_it_is_retried(provide):
    provider = provide(LOOK, "Done.")

    async def retry(runtime, record):
        assert told(provider) == [[]]
        await runtime.retry(record)

    point = "before the body of look c1"
    [trial] = await crash_sweep(provider.agent(), "Go", setup=list, in_doubt=retry, only=point)
    assert (trial.deps, told(provider)) == (["look"], [["found"]])


async def test_a_results_key_names_its_run_and_call_and_holds_over_a_crash(provide, monkeypatch):
    provider, keys = provide(LOOK, "Done."), []
    submit = provider.model.submit
    monkeypatch.setattr(
        provider.model, "submit", lambda *args, key: keys.append(key) or submit(*args, key=key)
    )
    await crash_sweep(provider.agent(), "Go", setup=list, only="after the remote submit")
    assert keys == [keys[0]] * 2
    assert keys[0].startswith("sweep:c1:")


async def test_a_halt_is_saved_then_closes_the_calls_cancels_the_turn_and_bills_it(provide):
    def policy(call, state):
        return actors.Halt("Not here", code="forbidden") if call.name == "refund" else actors.Allow()

    provider, done = provide([LOOK, REFUND], "Done."), []
    async with worker(done=done) as runtime:
        run = await runtime.start(provider.agent(policy=policy), "Go")
        state = await run.wait()
        assert (await kinds(run))[-5:] == [
            "stop_requested",
            *["tool_completed"] * 2,
            "turn_closed",
            "run_failed",
        ]
        assert (await run.history())[-1].policy
    assert (state.status, state.error, state.error_code) == ("failed", "Not here", "forbidden")
    assert (done, told(provider), provider.statuses) == ([], [[], []], ["cancelled"])
    assert state.usage.total_tokens == provider.billed_tokens == STEP


@pytest.mark.parametrize(
    ("budget", "code"),
    [
        ({"steps": 2}, "budget_steps"),
        ({"tokens": 2 * STEP}, "budget_tokens"),
        ({"tool_calls": 1}, "budget_tool_calls"),
    ],
)
async def test_a_spent_budget_stops_the_turn(provide, budget, code):
    provider = provide(LOOK, LOOK, LOOK, "Done.")
    async with worker() as runtime:
        state = await runtime.run(provider.agent(budget=actors.Budget(**budget)), "Go")
    assert (state.status, state.error_code, provider.statuses) == ("budget_exceeded", code, ["cancelled"])
    assert state.usage.total_tokens == provider.billed_tokens == 2 * STEP


@pytest.mark.parametrize(
    ("script", "status"),
    [([LOOK, "It is swordfish."], "completed"), ([LOOK, ["It is swordfish.", REFUND], "Done."], "cancelled")],
    ids=["answer", "commentary"],
)
async def test_withheld_text_is_not_in_the_journal_the_stream_the_logs_or_a_trace(
    provide, script, status, tmp_path, caplog
):
    caplog.set_level(logging.DEBUG)
    provider, seen = provide(*script), []

    class Tracer(actors.abc.Observer):
        def committed(self, state, events):
            seen.extend([*events, *state.messages])

    async with worker(tmp_path / "runs.db", observer=Tracer()) as runtime:
        run = await runtime.start(provider.agent(guardrails=[no_secrets]), "Go")
        seen += [item async for item in run.stream()]
        state, end = await run.wait(), (await run.history())[-1]
        stored = b"".join(
            path.read_bytes() for path in tmp_path.glob("runs.db*") if "worker" not in path.name
        )
    assert (state.status, state.output, state.messages[-1].text) == (
        "completed",
        "I cannot say.",
        "I cannot say.",
    )
    assert (end.guardrail, end.code, state.calls_made, provider.statuses) == (
        "no_secrets",
        "secret",
        1,
        [status],
    )
    assert state.usage.total_tokens == provider.billed_tokens == 2 * STEP
    assert b"I cannot say." in stored and "I cannot say." in repr(seen)
    assert b"swordfish" not in stored and "swordfish" not in repr(seen) + caplog.text


@pytest.mark.parametrize("verdict", ["halt", "raise"])
async def test_a_guardrail_that_halts_or_breaks_fails_the_run_and_withholds(provide, verdict, caplog):
    def guard(text, state):
        if verdict == "raise":
            raise ValueError(text)
        return actors.Halt("No", code="secret")

    provider = provide(["swordfish", LOOK], "Done.")
    async with worker() as runtime:
        run = await runtime.start(provider.agent(guardrails=[guard]), "Go")
        state = await run.wait()
        assert "swordfish" not in repr(await run.history()) + caplog.text
    assert (state.error_code, provider.statuses) == (
        {"halt": "secret"}.get(verdict, "guardrail_error"),
        ["cancelled"],
    )


async def test_a_cancel_stops_the_turn_and_a_late_approval_runs_nothing(provide):
    provider, done = provide(REFUND, "Done."), []
    async with worker(done=done) as runtime:
        run, approval = await waiting(runtime, provider.agent())
        state = await run.cancel()
        with pytest.raises(actors.AlreadyDecided):
            await runtime.approve(approval)
    assert (state.status, done, told(provider), provider.statuses) == ("cancelled", [], [[]], ["cancelled"])
    assert state.usage.total_tokens == STEP


@pytest.mark.parametrize("has_agent", [True, False])
async def test_a_run_is_cancelled_with_no_worker_alive(provide, has_agent):
    provider, journal = provide(REFUND, "Done."), MemoryJournal()
    async with worker(journal) as runtime:
        await waiting(runtime, provider.agent(), run_id="r", session="s")
    async with worker(journal, agents=[provider.agent()] * has_agent) as runtime:
        run = await runtime.get("r")
        assert (await run.cancel()).status == "cancelled"
        assert (await run.history())[-2].known == has_agent
    assert provider.statuses == ["cancelled" if has_agent else "open"]
    async with worker(journal) as runtime:
        await waiting(runtime, provider.agent(), session="s")
    assert provider.statuses == ["cancelled", "open"]


async def test_a_turn_whose_start_was_never_answered_is_found_and_cancelled_by_the_next(provide, monkeypatch):
    provider, journal, started = provide(REFUND, "Done."), MemoryJournal(), trio.Event()
    start = provider.model.start

    async def unanswered(*args, **options):
        await start(*args, **options)
        started.set()
        await trio.sleep_forever()

    with monkeypatch.context() as patch:
        patch.setattr(provider.model, "start", unanswered)
        async with worker(journal, limits=actors.Limits(drain_timeout=0)) as runtime:
            await runtime.start(provider.agent(), "Go", run_id="r", session="s")
            await started.wait()
    async with worker(journal) as runtime:
        await (await runtime.get("r")).cancel()
        await waiting(runtime, provider.agent(), session="s")
    assert provider.statuses == ["cancelled", "open"]


@pytest.mark.parametrize("method", ["cancel", "usage"])
async def test_a_turn_that_cannot_be_cancelled_or_billed_does_not_hold_the_run(
    provide, method, monkeypatch, caplog
):
    async def broken(turn):
        raise ModelError("It is down.", retryable=True)

    provider = provide(REFUND, "Done.")
    monkeypatch.setattr(provider.model, method, broken)
    async with worker() as runtime:
        run, _ = await waiting(runtime, provider.agent())
        assert (await run.cancel()).status == "cancelled"
        assert (await run.history())[-2].known == (method == "cancel")
    assert f"the {method} of a provider's turn failed" in caplog.text


async def test_a_new_prompt_that_replaces_a_parked_run_cancels_its_turn(provide):
    provider = provide(REFUND, "Done.")
    async with worker() as runtime:
        old, _ = await waiting(runtime, provider.agent(), session="s")
        await waiting(runtime, "shop", session="s", if_busy="replace")
        assert (await old.state()).status == "cancelled"
    assert provider.statuses == ["cancelled", "open"]


async def test_a_session_keeps_its_grants_and_leaves_finished_turns_alone(provide):
    provider, done = provide(REFUND, "Done."), []
    async with worker(done=done) as runtime:
        run, approval = await waiting(runtime, provider.agent(), session="s")
        await runtime.approve(approval, remember=True)
        await run.wait()
        assert (await runtime.run("shop", "Again", session="s")).usage.total_tokens == 2 * STEP
        assert len(await runtime.session_messages("s")) == 8
    assert (done, provider.statuses) == (["refund 7"] * 2, ["completed"] * 2)


async def test_a_fork_gets_a_turn_of_its_own_and_leaves_its_sources(provide):
    provider, done = provide(REFUND, "Done."), []
    async with worker(done=done) as runtime:
        run, _ = await waiting(runtime, provider.agent())
        fork = await runtime.fork(run.id)
        while pending := (await fork.settle()).pending:
            await runtime.approve(pending[0])
        assert (await fork.wait()).output == "Done."
    assert (provider.statuses, told(provider)[0]) == (["open", "completed"], [])


async def test_a_sub_agents_turn_is_cancelled_with_its_parent_and_billed_to_it(provide):
    provider = provide(REFUND, "Done.")
    model = actors.testing.ScriptedModel(call("shop", prompt="Refund"), "Done.")
    async with worker() as runtime:
        run, *_ = await waiting(runtime, actors.Agent("top", model=model, tools=[provider.agent().as_tool()]))
        state = await run.cancel()
    assert (provider.statuses, state.usage.total_tokens) == (["cancelled"], STEP)


async def test_a_cancel_reaches_a_tool_that_runs_for_a_turn(provide):
    entered = trio.Event()

    async def stall(ctx, order):
        entered.set()
        await trio.sleep_forever()

    provider = provide(REFUND, "Done.")
    async with worker() as runtime:
        run = await runtime.start(
            provider.agent(tools=[attrs.evolve(refund, function=stall, approval=False)]), "Go"
        )
        await entered.wait()
        [result] = (await run.cancel()).results
    assert "may have taken effect" in result.text
    assert provider.statuses == ["cancelled"]


async def test_a_background_calls_outcome_begins_a_turn_and_a_summary_is_never_made(provide):
    provider, done = provide(REFUND, "It waits."), []
    how = actors.Summarize(past=1, write=lambda messages, state: 1 / 0)
    agent = provider.agent(tools=[attrs.evolve(refund, background=True)], compact=how)
    async with worker(done=done) as runtime:
        assert (await runtime.run(agent, "Go", session="s")).output == "It waits."
        started = runtime.events(await runtime.latest(), "run_started", session="s")
        await runtime.approve(approval := await anext(runtime.approvals()))
        assert (await (await runtime.get((await anext(started)).run_id)).wait()).status == "completed"
    [receipt], second = provider.told[0], provider.turns[1]
    sent = (
        str(second.input)
        if hasattr(second, "input")
        else "".join(one.text for one in second.request.messages)
    )
    assert (json.loads(receipt)["background_call"], done) == (approval.run_id, ["refund 7"])
    assert "its tool's data" in sent.replace("\\", "") and sent.count("refunded") == 1
