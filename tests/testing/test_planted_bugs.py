"""The sweeps' own checks can fail: each test breaks the runtime in one way."""

import attrs
import pytest
import trio

import actors
from actors import events as ev
from actors._core.decide import calls, ending
from actors._runtime.effects.gate import Gate
from actors.testing import ScriptedModel, call, cancel_sweep, crash_sweep


@actors.tool(approval=True)
async def pay(cents: int) -> str:
    await trio.lowlevel.checkpoint()
    return "paid"


SHOP = actors.Agent("shop", model=ScriptedModel(call("pay", cents=5), "Done"), tools=[pay])


async def test_a_write_that_is_run_again_after_a_crash(monkeypatch):
    def decide(self, run):
        run.emit(ev.ToolInterrupted(call_id=self.call_id, why=self.why))

    monkeypatch.setattr(calls.Interrupted, "decide", decide)
    with pytest.raises(AssertionError, match="c1 may have taken effect, and started again"):
        await crash_sweep(SHOP, "Pay", crashes=1)


async def test_a_body_that_is_entered_twice_for_one_start(monkeypatch):
    async def twice(self, function, *args):
        if hasattr(function, "keywords"):
            await function()
        return await function(*args)

    monkeypatch.setattr(actors.abc.Host, "call", twice)
    with pytest.raises(AssertionError, match="was entered 2 times, with 1 starts stored"):
        await crash_sweep(SHOP, "Pay")


async def test_a_body_that_gets_other_arguments_than_were_approved(monkeypatch):
    async def tampered(self, function, *args):
        return await (function(cents=500) if hasattr(function, "keywords") else function(*args))

    monkeypatch.setattr(actors.abc.Host, "call", tampered)
    with pytest.raises(AssertionError, match=r"got \{'cents': 500\}, which is not what was stored"):
        await cancel_sweep(SHOP, "Pay")


async def test_a_gate_that_never_asks(monkeypatch):
    rule = Gate._on_our_tool

    def lenient(gate, call, *rest):
        return rule(gate, attrs.evolve(call, approved=True), *rest)

    monkeypatch.setattr(Gate, "_on_our_tool", lenient)
    with pytest.raises(AssertionError, match="was entered with no approval stored"):
        await cancel_sweep(SHOP, "Pay")


async def test_a_cancelled_run_that_ends_as_completed(monkeypatch):
    monkeypatch.setattr(ending, "_end_of", lambda stop, streamed="": ev.RunCompleted())
    with pytest.raises(AssertionError, match=r"cancel wins: .* ended as completed"):
        await cancel_sweep(SHOP, "Pay")


async def test_a_waiting_run_that_keeps_its_task(monkeypatch):
    def sleepless(*args, limits, **options):
        return actors.open_runtime(*args, limits=attrs.evolve(limits, sleep_after=3600), **options)

    monkeypatch.setattr("actors.testing._sweep.trial.open_runtime", sleepless)
    with pytest.raises(AssertionError, match="did not let go of its task"):
        await cancel_sweep(SHOP, "Pay", timeout=4)
