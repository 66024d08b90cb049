import itertools

import attrs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from actors import JournalError, RunState
from actors._core.data.lifecycle import CALL_TRANSITIONS, RUN_TRANSITIONS
from actors._core.fold.run import apply, fold

from .histories import histories, quickly


def states_of(history):
    states = [None]
    for event in history:
        states.append(apply(states[-1], event))
    return states[1:]


@quickly(60)
@given(histories)
def test_any_prefix_folds_to_the_state_of_that_moment_whatever_is_folded_later(history):
    for count, state in enumerate(states_of(history), 1):
        assert state.next_seq == count
        assert RunState.from_events(history[:count]) == RunState(state)


@quickly(60)
@given(histories, st.data())
def test_folding_on_from_an_old_state_changes_no_other(history, data):
    states = states_of(history)
    at = data.draw(st.integers(0, len(history) - 1))
    assert fold(history[at + 1 :], states[at]) == states[-1]
    assert states == states_of(history)


@quickly(150)
@given(histories, st.data())
def test_an_event_out_of_order_is_always_an_error(history, data):
    places = st.integers(0, len(history) - 1)
    count = data.draw(places)
    stray = data.draw(places.filter(lambda seq: seq != count))
    with pytest.raises(JournalError, match=f"event {stray} came where {count} was due"):
        RunState.from_events([*history[:count], history[stray]])


@quickly(150)
@given(histories, histories, st.data())
def test_nothing_follows_the_end(history, other, data):
    late = attrs.evolve(data.draw(st.sampled_from(other)), run_id=history[0].run_id, seq=len(history))
    with pytest.raises(JournalError, match=history[0].run_id):
        RunState.from_events([*history, late])


@quickly(30)
@given(histories)
def test_an_event_of_another_run_is_an_error(history):
    with pytest.raises(JournalError):
        RunState.from_events([history[0], attrs.evolve(history[1], run_id="another")])


@quickly(100)
@given(histories)
def test_runs_and_calls_move_only_as_their_tables_allow(history):
    states = states_of(history)
    for before, after in itertools.pairwise(states):
        assert after.status is before.status or after.status in RUN_TRANSITIONS[before.status]
        for call_id in before.calls.keys() & after.calls.keys():
            old, new = before.calls[call_id].status, after.calls[call_id].status
            assert new is old or new in CALL_TRANSITIONS[old]
