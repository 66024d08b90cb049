import collections
import hashlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

from actors._core.format.codec import KINDS

from .planted import BUGS
from .process import FAULTS
from .schedule import simulate

# Any change to the runtime's steps gives a seed another schedule, so a fault that one finds needs a test of its own.
SEEDS = range(600)
ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def played():
    """What the fixed seeds reached, and those that failed."""
    reached, failed = collections.Counter(), []
    for seed in SEEDS:
        world = simulate(seed)
        reached.update(world.reached)
        failed += [seed] * bool(world.broken)
    return reached, failed


def test_no_schedule_breaks_a_promise(played):
    _, failed = played
    if failed:
        world = simulate(failed[0])
        pytest.fail("\n".join([f"these seeds fail: {failed}", world.story(), *world.broken]), pytrace=False)


def test_the_schedules_reach_every_fault_and_outcome(played):
    reached, _ = played
    of_sessions = {"session_seeded", "session_opened", "run_joined", "run_left", "granted", "revoked"}
    of_sessions |= {"background_joined", "background_left", "outcomes_taken", "session_owned"}
    wanted = {
        *FAULTS,
        *("takeover", "conflict", "fenced", "session busy", "waits at rest", "grant used", "fork", "close"),
        *("wide tree", "deep tree", "order", "reused id", "snapshot read", "run by outcome"),
        *("timer completed", "timer cancelled"),
        *("deleted", "AlreadyDecided", "StaleRevision", "InvalidArguments", "NotAllowed"),
        *("guard", "started by a quorum"),
        *(f"approval {outcome}" for outcome in ("approved", "denied", "expired", "cancelled")),
        *(f"input {outcome}" for outcome in ("answered", "expired", "cancelled")),
        *(f"deferred {outcome}" for outcome in ("completed", "failed", "retried", "expired")),
        *(f"in_doubt {outcome}" for outcome in ("completed", "failed", "retried")),
        *(set(KINDS) - of_sessions - {"finish_rejected", "run_forked", "stop_ordered", "decision_kept"}),
    }
    assert wanted - set(reached) == set()


def fingerprint(seeds):
    """All that happened, and every byte that was stored: times, ids and keys too."""
    worlds = map(simulate, seeds)
    return hashlib.sha256(repr([(world.story(), world.stored) for world in worlds]).encode()).hexdigest()


def test_a_seed_replays_exactly_in_another_process():
    program = f"from {__package__}.test_simulation import fingerprint; print(fingerprint(range(30)))"
    environment = {**os.environ, "PYTHONHASHSEED": "7"}
    there = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, env=environment, text=True)
    assert there.strip() == fingerprint(range(30)) != fingerprint(range(1, 2))


@pytest.mark.parametrize("bug", BUGS)
def test_a_planted_bug_is_caught(bug, monkeypatch):
    plant, check = BUGS[bug]
    plant(monkeypatch)
    catching = (seed for seed in range(1000) if any(one.startswith(check) for one in simulate(seed).broken))
    seed = next(catching, None)
    assert seed is not None
    monkeypatch.undo()
    assert simulate(seed).broken == []


def test_the_command_plays_the_seeds_that_it_is_given():
    command = [sys.executable, "-m", __package__, "--seeds", "3", "--start", "5", "--jobs", "2", "--reached"]
    said = subprocess.check_output(command, cwd=ROOT, text=True)
    assert "3 of 3 schedules, 0 failed" in said
    assert " 3 calm" in said
