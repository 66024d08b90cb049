import pytest

import actors
from actors.abc import ModelError, Reply
from actors.messages import ToolCall, Usage
from actors.testing import ScriptedRemote, call

from .host import Host, asking


async def test_a_function_is_shown_the_results_and_is_called_once():
    asked = []

    def answer(request):
        asked.append(request.step)
        return f"It said {request.messages[-1].tool_results[0].text}."

    host = Host(ScriptedRemote(ToolCall("refund"), answer))
    await host.start()
    await host.submit((await host.follow()).actions[0], "yes")
    await host.follow(commit=False)
    assert (await host.follow()).answer == "It said yes."
    assert asked == [1]


async def test_a_later_turn_of_a_run_goes_on_from_the_runs_step():
    host = Host(ScriptedRemote("First.", "Second."))
    await host.start(asking("Hi", "First.", "More", step=1))
    assert (await host.follow()).answer == "Second."


async def test_usage_adds_up_over_the_turn():
    script = Reply([ToolCall("refund")], Usage(5, 1)), Reply([], Usage(7, 2))
    host = Host(ScriptedRemote(*script))
    await host.start()
    assert [step.usage for step in await host.finish()] == [Usage(5, 1), Usage(12, 3)]


async def test_a_test_can_see_repeats_and_cancels():
    host = Host(remote := ScriptedRemote(ToolCall("refund"), "Refunded."))
    await host.start()
    [action] = (await host.follow()).actions
    await host.submit(action)
    await host.submit(action)
    await remote.cancel(host.turn)
    [turn] = remote.cancelled
    assert (turn.calls, list(turn.results), len(turn.submitted)) == ([action.call], [action.call.id], 2)


async def test_following_before_a_result_was_sent_names_the_call():
    host = Host(ScriptedRemote(ToolCall("refund"), "Refunded."))
    await host.start()
    await host.follow()
    with pytest.raises(ModelError, match="waits for the result of refund"):
        await host.follow()


async def test_each_step_spends_its_usage_and_cost():
    with pytest.raises(ValueError, match="needs usage="):
        ScriptedRemote(cost_usd=1)
    remote = ScriptedRemote(lambda request: call("nothing"), usage=Usage(3, 1), cost_usd=0.25)
    async with actors.open_runtime() as runtime:
        state = await runtime.run(actors.Agent("a", model=remote, budget=actors.Budget(cost_usd=0.6)), "Go")
    assert (state.error_code, state.cost_usd, state.usage.total_tokens) == ("budget_cost", 0.75, 12)
