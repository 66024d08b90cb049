"""Carrying a reviewer's edit back to what the model gave.

A reviewer sees arguments after parsing: converted, and with every default filled in. An edit of that form cannot
be parsed in place of the model's arguments, or the parts that nobody touched would be converted twice and their
defaults would count as set. So only the differences are written into what the model gave.
"""

from __future__ import annotations

import itertools
import operator

from .coercion import unquoted
from .values import Json, canonical, same

# An item that was both changed and moved is matched against this many of the others at most.
_NEARBY = 64


def with_edit(given: Json, shown: Json, edit: Json) -> Json:
    """`given`, which was shown as `shown`, with the values of `edit` wherever those differ."""
    if same(shown, edit):
        return given
    if same(given, shown):
        return edit
    if isinstance(shown, dict | list):
        given = unquoted(given)
    if type(given) is type(shown) is type(edit) is dict:
        kept = {key: value for key, value in given.items() if key in edit or key not in shown}
        for key, value in edit.items():
            if key not in shown or not same(shown[key], value):
                kept[key] = (
                    with_edit(given[key], shown[key], value) if key in given and key in shown else value
                )
        return kept
    if type(given) is type(shown) is type(edit) is list and len(given) == len(shown):
        return _with_edited_items(given, shown, edit)
    return edit


def _with_edited_items(given: list[Json], shown: list[Json], edit: list[Json]) -> list[Json]:
    """Matching items one by one is slow, so those at either end that were left alone are passed over."""
    start = _common_start(shown, edit)
    common_end = _common_start(shown[start:][::-1], edit[start:][::-1])
    end, touched = len(shown) - common_end, edit[start : len(edit) - common_end]
    origins = {n: start + index for n, index in _origins(shown[start:end], touched).items()}
    middle = [
        with_edit(given[origins[n]], shown[origins[n]], one) if n in origins else one
        for n, one in enumerate(touched)
    ]
    return given[:start] + middle + given[end:]


def _common_start(left: list[Json], right: list[Json]) -> int:
    length = operator.indexOf(itertools.chain(map(operator.eq, left, right), [False]), False)
    return length if same(left[:length], right[:length]) else 0


def _origins(shown: list[Json], edit: list[Json]) -> dict[int, int]:
    """For each item of an edited list, the one that it most likely came from. Items may be dropped and moved."""
    unused: dict[str, list[int]] = {}
    for index, item in reversed(list(enumerate(shown))):
        unused.setdefault(canonical(item), []).append(index)
    origins = {n: twins.pop() for n, item in enumerate(edit) if (twins := unused.get(canonical(item)))}
    left = sorted(index for twins in unused.values() for index in twins)
    for n, item in enumerate(edit):
        if n not in origins and left:
            origins[n] = max(left[:_NEARBY], key=lambda index: _likeness(shown[index], item))
            left.remove(origins[n])
    return origins


def _likeness(old: Json, new: Json) -> int:
    return (
        sum(key in old and same(old[key], new[key]) for key in new) if type(old) is type(new) is dict else 0
    )
