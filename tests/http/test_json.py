"""The sliced decoder and encoder, against the standard library's, with slices so small that every seam is met."""

import json
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from actors.http import _json_in, _json_out

TEXT = st.text('a"\\,:[]{} \né😀', max_size=8) | st.just("\ud800")
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**70), 2**70) | st.floats(-1e9, 1e9) | TEXT,
    lambda inner: st.lists(inner, max_size=5) | st.dictionaries(TEXT, inner, max_size=5),
    max_leaves=20,
)
SIZES = st.integers(1, 40)
quickly = settings(max_examples=80, deadline=None)


def count(value):
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return sum(1 + count(one) for one in inner)


@quickly
@given(VALUES, SIZES, st.sampled_from([None, 1]))
async def test_a_document_decodes_the_same_in_slices(value, size, indent):
    text = json.dumps(value, indent=indent)
    with mock.patch.object(_json_in, "SLICE", size):
        assert await _json_in.decode(text) == json.loads(text)
        seams = len(text) // size  # one may fall between the brackets of an empty array
        assert 0 <= await _json_in.count_values(bytearray(text.encode())) - count(value) <= seams


@quickly
@given(VALUES, SIZES, st.integers(0, 200), st.sampled_from(["", *'",:[]{}\\ 1']), st.integers(0, 1))
async def test_a_damaged_document_is_refused_exactly_if_it_is_refused_whole(value, size, at, put, cut):
    text = json.dumps(value)
    at %= len(text)
    text = text[:at] + put + text[at + cut :]

    async def outcome(slice_size):
        with mock.patch.object(_json_in, "SLICE", slice_size):
            try:
                return [await _json_in.decode(text)]
            except ValueError:
                return None

    assert await outcome(size) == await outcome(len(text))


async def test_a_fault_far_into_a_document_is_placed_and_a_key_cannot_come_twice_in_two_slices():
    text = "[" + "1, " * 50_000 + "oops, 2]"
    with pytest.raises(ValueError, match=rf"\(char {text.index('oops')}\)"):
        await _json_in.decode(text)
    with pytest.raises(ValueError, match="is given twice"):
        await _json_in.decode(json.dumps(dict.fromkeys(range(20_000)))[:-1] + ', "0": 1}')


@quickly
@given(st.lists(VALUES, max_size=3), st.integers(1, 300))
async def test_a_value_encodes_the_same_in_pieces(values, size):
    pieces = []

    async def emit(piece):
        pieces.append(piece)

    async def awaited():
        for value in values:
            yield value

    with mock.patch.object(_json_out, "PIECE", size):
        encoder = _json_out.Encoder(emit)
        await encoder.write({"list": values, "iterator": iter(values), "awaited": awaited()})
    expected = dict.fromkeys(["list", "iterator", "awaited"], values)
    assert b"".join(pieces) + encoder.rest == json.dumps(expected, separators=(",", ":")).encode()
