"""Strategies: JSON values, and histories that real runs left."""

import functools

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from actors._core.format.codec import decode_event
from tests.simulation.schedule import simulate


def quickly(examples):
    return settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


# A high half before a low one would be read back as the one character that the two make.
texts = st.text('aé"\\\n\x00\u2028\U0001f600\ud800 ~', max_size=5) | st.just("\udfff")
integers = st.integers(-3, 3) | st.sampled_from([2**53 + 1, 2**63, 2**64, -(2**63) - 1, 10**400])
json_values = st.recursive(
    st.none() | st.booleans() | integers | st.floats(allow_nan=False, allow_infinity=False) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=5,
)


@functools.cache
def _simulated():
    logs, latest = [], {}
    for seed in range(40):
        for _, run_id, expected, events in simulate(seed).stored:
            if expected == 0 and events:  # The id of a deleted run may be taken again.
                latest[run_id] = []
                logs.append(latest[run_id])
            for seq, row in enumerate(events, expected):
                latest[run_id].append(decode_event(run_id, seq, *row))
    return [tuple(events) for events in logs if events[0].kind == "run_started"]


#: Whole histories of runs, with crashes, waits, forks and sub-agents in them.
histories = st.integers(0, 999).map(lambda number: _simulated()[number % len(_simulated())])
