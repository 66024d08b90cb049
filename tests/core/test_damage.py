"""Damaged data gives the errors that are documented for it, and no others."""

import contextlib

import attrs
import trio
import trio.testing
from hypothesis import given
from hypothesis import strategies as st

import actors
from actors import events
from actors._core.data.values import encode
from actors._core.fold.run import fold
from actors._core.format.codec import KINDS, decode_event, encode_event, encode_wait
from actors._core.format.rows import run_row
from actors.abc import Append, Commit, WaitRow
from actors.journals import MemoryJournal

from .histories import histories, integers, json_values, quickly

PROPERTIES = [name for name, value in vars(actors.RunState).items() if isinstance(value, property)]
WORDS = [*KINDS, *actors.Status, *actors.ResumeMode, "c1", "c2", "approved", "answered", "retried", "failed"]


def places(value):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    return [place for key in keys for place in [(value, key), *places(value[key])]]


def damaged(draw, event):
    """The event as JSON, with one value changed, removed or added."""
    data = events.dump(event)
    holder, key = draw(
        st.sampled_from([place for place in places(data) if place[1] not in ("run_id", "seq")])
    )
    how = draw(st.sampled_from(["change", "change", "remove", "add"]))
    if how == "remove":
        del holder[key]
        return data
    if how == "add":
        holder, key = data, draw(st.sampled_from([field.name for field in attrs.fields(type(event))][2:]))
    holder[key] = draw(st.sampled_from(WORDS).map(str) | integers | json_values)
    return data


@st.composite
def damaged_histories(draw):
    """Events that can each be read, and are numbered rightly, but may make no sense."""
    history = list(draw(histories))
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(history) - 1))
        match draw(st.sampled_from(["damage", "damage", "drop", "insert"])):
            case "damage":
                with contextlib.suppress(actors.InvalidArguments):
                    history[at] = events.load(damaged(draw, history[at]))
            case "drop" if len(history) > 1:
                del history[at]
            case _:
                history.insert(at, draw(st.sampled_from(history + list(draw(histories)))))
    kept = history[: draw(st.integers(1, len(history)))]
    return [attrs.evolve(event, run_id="run", seq=seq) for seq, event in enumerate(kept)]


def look_at(state):
    return [repr(state), *(getattr(state, name) for name in PROPERTIES)]


@quickly(200)
@given(histories, st.data())
def test_a_damaged_event_is_refused_or_loads_as_one_that_round_trips(history, data):
    with contextlib.suppress(actors.InvalidArguments):
        event = events.load(damaged(data.draw, data.draw(st.sampled_from(history))))
        assert events.load(events.dump(event)) == event


@quickly(500)
@given(damaged_histories())
def test_a_history_that_makes_no_sense_is_a_journal_error_or_a_state_that_can_be_read(history):
    with contextlib.suppress(actors.JournalError):
        look_at(actors.RunState.from_events(history))


@st.composite
def damaged_rows(draw):
    if draw(st.booleans()):
        return [(event.kind, encode_event(event)) for event in draw(damaged_histories())]
    history = draw(histories)
    rows = [(event.kind, encode_event(event)) for event in history]
    at = draw(st.integers(0, len(rows) - 1))
    kind, stored = rows[at]
    cut = draw(st.integers(0, len(stored)))
    spliced = stored[:cut] + draw(st.binary(max_size=3)) + stored[cut + draw(st.integers(0, 40)) :]
    rows[at] = draw(st.sampled_from([(kind, spliced), (kind, encode(draw(json_values))), (kind[1:], stored)]))
    return rows[: draw(st.integers(at + 1, len(rows)))]


async def use_every_way_in(rows):
    journal = MemoryJournal()
    started = events.RunStarted(run_id="run", agent="top", prompt=actors.messages.Message("user", "go"))
    append = Append("run", 0, rows, run_row(fold([started])))
    with contextlib.suppress(actors.JournalError):
        waits = fold(decode_event("run", seq, *row) for seq, row in enumerate(rows)).open_waits()
        append.opened = [WaitRow(one.id, "run", one.kind, one.seq, None, encode_wait(one)) for one in waits]
    async with journal.connect(lease=1) as connection:
        await connection.append([Commit(1, [append])])
    async with actors.open_runtime(journal, claim="none") as runtime:
        run = await runtime.get("run")
        for use in (
            run.history,
            run.state,
            lambda: run.state(at=len(rows) - 1),
            lambda: runtime.record("approval_run_c1"),
            lambda: runtime.session_messages("run"),
            lambda: runtime.fork("run"),
            lambda: runtime.fork("run", at=len(rows) // 2),
            lambda: runtime.approve("approval_run_c1"),
            run.cancel,
        ):
            with contextlib.suppress(actors.ActorsError), trio.move_on_after(3):
                if isinstance(found := await use(), actors.RunState):
                    look_at(found)


@quickly(120)
@given(damaged_rows())
def test_a_damaged_log_raises_only_the_packages_own_errors(rows):
    trio.run(use_every_way_in, rows, clock=trio.testing.MockClock(autojump_threshold=0))
