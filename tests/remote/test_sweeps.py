"""At every point of a crash or a cancel: one result for each call, the tool once at most, the turn billed once."""

import contextlib

import pytest

import actors
from actors.testing import call, cancel_sweep, crash_sweep

from .providers import FETCH, LOOK, REFUND, Scripted, Served, no_secrets

#: The script, the agent's options, and how an undisturbed run and its turn end.
SCENARIOS = {
    "an approval, a denial, a client's result and a replaced answer": (
        [[REFUND, call("refund", order="denied"), FETCH], "It is swordfish."],
        {"guardrails": [no_secrets]},
        ("completed", "I cannot say.", "completed"),
    ),
    "a budget stop": (
        [LOOK, "Done."],
        {"budget": actors.Budget(tokens=1)},
        ("budget_exceeded", None, "cancelled"),
    ),
    "a halt": (
        [LOOK, "Done."],
        {"policy": lambda call, state: actors.Halt("No", code="no")},
        ("failed", None, "cancelled"),
    ),
    "replaced commentary": (
        [["It is swordfish.", LOOK], "Done."],
        {"guardrails": [no_secrets]},
        ("completed", "I cannot say.", "cancelled"),
    ),
}


class Done(list):
    """What the tools did, and the provider that they did it for."""


async def decide(runtime, record):
    if record.kind == "deferred":
        await runtime.resolve(record, "fetched")
    else:
        await (runtime.deny if record.reviewed_arguments["order"] == "denied" else runtime.approve)(record)


def check(trial):
    provider = trial.deps.provider
    assert trial.deps in ([], ["refund 7"])
    assert provider.statuses in ([], ["completed"], ["cancelled"])
    allowed = {1} if provider.statuses == ["completed"] else {0, 1}
    assert {len(texts) for texts in provider.told} <= allowed
    assert trial.state.usage.total_tokens == provider.billed_tokens
    assert [event.kind for event in trial.history].count("turn_closed") <= 1
    assert "swordfish" not in repr(trial.history)


@pytest.mark.parametrize("sweep", [cancel_sweep, crash_sweep])
@pytest.mark.parametrize("kind", [Scripted, Served])
@pytest.mark.parametrize("name", SCENARIOS)
async def test_the_provider_is_left_in_order(name, kind, sweep):
    script, options, ending = SCENARIOS[name]

    @contextlib.contextmanager
    def setup():
        with kind(*script) as provider:
            done = Done()
            done.provider = provider
            yield done

    more = {"crashes": 2 if kind is Scripted and "cancelled" in ending else 1} if sweep is crash_sweep else {}
    trials = await sweep(
        lambda done: done.provider.agent(**options), "Go", setup=setup, decide=decide, check=check, **more
    )
    assert {"before the remote start", "after the remote follow"} <= {trial.point for trial in trials}
    for trial in trials if sweep is crash_sweep else trials[:1]:
        assert (trial.state.status, trial.state.output, *trial.deps.provider.statuses) == ending, trial.point
