"""Two processes do something at the same moment, many times over."""

import json
import subprocess
import sys

import pytest
import trio

from actors.events import CancelRequested, ToolStarted
from actors.testing import tool_results
from tests.outside import ROOT

from .clerk import clerk, script

ROUNDS = range(10)
PAY = script([["pay", {"cents": 5}]])


async def _line(process):
    said = b""
    while not said.endswith(b"\n"):
        said += await process.stdout.receive_some() or pytest.fail("the process has exited")
    return said.decode().strip()


async def racers(site, claim):
    """A function that gives two processes an order each, and returns what came of the two."""
    command = [sys.executable, "-m", f"{__package__}.racer", site.journal, claim]
    both = [await site.spawn(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=ROOT) for _ in "ab"]
    assert [await _line(process) for process in both] == ["ready", "ready"]

    async def race(*orders, head_start=0):
        for process, order in zip(both, orders, strict=True):
            await process.stdin.send_all(json.dumps(order).encode() + b"\n")
            await trio.sleep(head_start)
        return [await _line(process) for process in both]

    return race


async def waiting_for_approval(runtime):
    run = await runtime.start(clerk, PAY)
    [approval] = (await run.settle()).pending
    return run, approval.id


async def test_of_two_starts_in_one_session_one_wins_and_the_other_follows_if_busy(site, runtime):
    race = await racers(site, "all")
    others = {"reject": [], "queue": ["running"], "replace": ["cancelled"]}
    for number in ROUNDS:
        for if_busy, other in others.items():
            order = ["start", PAY, {"session": f"{if_busy}{number}", "if_busy": if_busy}]
            assert sorted(await race(order, order)) == ["done" if other else "SessionBusy", "done"]
            runs = [await runtime.get(one.run_id) for one in await runtime.runs(session=f"{if_busy}{number}")]
            await runs[-1].settle()
            assert sorted([(await run.state()).status for run in runs]) == ["awaiting_approval", *other]


async def test_two_approvals_of_one_record_make_one_decision_and_one_effect(site, runtime):
    race = await racers(site, "all")
    for _ in ROUNDS:
        run, approval = await waiting_for_approval(runtime)
        outcomes = await race(["approve", approval, {"by": "a"}], ["approve", approval, {"by": "b"}])
        assert sorted(outcomes) == ["AlreadyDecided", "done"]
        assert (await runtime.record(approval)).decision.decided_by == "ab"[outcomes.index("done")]
        await run.wait()
        assert [effect["run"] for effect in site.effects()].count(run.id) == 1


async def test_two_resumes_of_one_run_make_one_effect(site, runtime):
    race = await racers(site, "own")
    for _ in ROUNDS:
        run = await runtime.start(clerk, script([["mail", {}]]))
        assert await race(["resume", run.id, {}], ["resume", run.id, {}]) == ["done", "done"]
        assert [result.content for result in tool_results(await run.wait())] == ["sent"]
        assert [effect["run"] for effect in site.effects()].count(run.id) == 1


async def test_a_cancel_that_is_recorded_before_the_start_keeps_an_approved_tool_from_running(site, runtime):
    race, stopped = await racers(site, "all"), []
    for number in range(20):
        run, approval = await waiting_for_approval(runtime)
        orders = [["approve", approval, {}], ["cancel", run.id, {}]]
        await race(*orders[:: (-1) ** number], head_start=number // 2 * 0.001)
        state = await run.wait()
        first = next(one for one in await run.history() if isinstance(one, CancelRequested | ToolStarted))
        assert len(tool_results(state)) == 1
        if isinstance(first, CancelRequested):
            assert state.status == "cancelled"
            stopped.append(run.id)
    assert stopped
    assert not set(stopped) & {effect["run"] for effect in site.effects()}
