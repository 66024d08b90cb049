"""Each step grows any one of the views so far, as the loser of a race grows an old one."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from actors._core.data.append_only import EMPTY, EMPTY_MAP, Joined

from .histories import quickly

KEYS = "abcd"
steps = st.lists(st.tuples(st.integers(0, 3), st.sampled_from(KEYS), st.integers(0, 9)), max_size=20)
bounds = st.none() | st.integers(-5, 5)
slices = st.builds(slice, bounds, bounds, st.sampled_from([None, 2, -1]))


def assert_behaves_like(view, items, piece):
    assert (list(view), len(view), view[piece]) == (items, len(items), items[piece])
    assert [view[index] for index in range(-len(items), len(items))] == items * 2
    assert view == items
    assert view != [*items, None]
    for index in (len(items), -len(items) - 1):
        with pytest.raises(IndexError):
            view[index]


@quickly(100)
@given(steps, slices)
def test_every_view_of_a_sequence_stays_the_list_that_it_was(steps, piece):
    pairs = [(EMPTY, [])]
    for back, _, item in steps:
        view, items = pairs[-1 - back % len(pairs)]
        pairs.append((view.plus(item), [*items, item]))
    for view, items in pairs:
        assert_behaves_like(view, items, piece)


@quickly(100)
@given(steps)
def test_every_view_of_a_map_stays_the_dict_that_it_was(steps):
    pairs = [(EMPTY_MAP, {})]
    for back, key, value in steps:
        view, entries = pairs[-1 - back % len(pairs)]
        pairs.append((view.plus(key, value), {**entries, key: value}))
    for view, entries in pairs:
        assert (list(view.items()), len(view), bool(view)) == (
            list(entries.items()),
            len(entries),
            bool(entries),
        )
        for key in KEYS:
            assert (key in view, view.get(key, "none")) == (key in entries, entries.get(key, "none"))


@quickly(50)
@given(st.lists(st.integers(), max_size=4), st.lists(st.integers(), max_size=4), slices)
def test_two_joined_sequences_are_their_sum(first, second, piece):
    assert_behaves_like(Joined(first, second), first + second, piece)
