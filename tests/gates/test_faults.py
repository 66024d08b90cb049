"""The four faults of `benchmarks.faults`: real frameworks, real processes and a real SIGKILL."""

import pytest
import trio

import actors.journals
from benchmarks.faults import cases
from benchmarks.faults.hosts import FRAMEWORKS
from benchmarks.faults.scene import open_scene

KEPT = {
    cases.killed_inside_the_write: "runs once; a person settles it",
    cases.two_resume_one_approval: "runs once",
    cases.approved_after_a_cancel: "does not run; the approval is refused",
    cases.cancelled_inside_the_tool: "its result says that it may have run",
}


def play(case, folder, framework, mode):
    async def main():
        async with open_scene(folder, framework, mode) as scene:
            seen = await case(scene)
            return seen, await scene.runtime.runs()

    return trio.run(main)


@pytest.mark.parametrize("case", KEPT, ids=lambda case: case.__name__)
@pytest.mark.parametrize("mode", ["held", "paused"])
@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_the_gate_keeps_the_promises(framework, mode, case, tmp_path):
    seen, [run] = play(case, tmp_path, framework, mode)
    assert seen == KEPT[case]
    assert run.status.is_terminal
    assert not trio.run(actors.journals.check, tmp_path / "runs.db").problems


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_the_same_kill_repeats_the_write_without_the_gate(framework, tmp_path):
    assert play(cases.killed_inside_the_write, tmp_path, framework, "own") == ("runs twice", [])


def test_a_killed_write_is_not_repeated_when_the_prompt_is_sent_again_and_the_call_has_a_new_id(tmp_path):
    async def case(scene):
        await scene.kill(await cases.enter_write(scene))
        scene.let_finish()
        [result] = await scene.ended(scene.launch("start", call_id="call-2"))
        return result, scene.writes()

    (result, writes), [run] = play(case, tmp_path, "openai_agents", "held")
    assert "An identical call was interrupted" in result
    assert (writes, run.status) == (1, "awaiting_result")
