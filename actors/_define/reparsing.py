"""Getting back, perhaps days later and in another process, the value that was shown to a reviewer.

A parsed value cannot be stored, and its JSON form cannot stand in for it: parsing that form would run a
converting validator twice, and would count every default as set. So two things are stored, what the model
gave and the form that it parsed to. The former is parsed again, and the result is held against the latter.

The two can differ with no deploy at all, as when a default is `uuid4()` or a reviewer has made an edit. Then
the values that differ are written into what the model gave, and everything else stays as the model gave it.
"""

from __future__ import annotations

import contextlib
from typing import Any, NamedTuple

from .._core.errors import InvalidArguments
from .._core.values import Json, same
from .form import models_in
from .shape import Shape

_NOT_GIVEN: Any = object()


class Parsed(NamedTuple):
    """A value as Python objects, and as the JSON that people and the journal see."""

    value: Any
    form: Json


def parse(shape: Shape, given: Json) -> Parsed:
    value = shape.parse(given)
    return Parsed(value, shape.dump(value))


def pinned(shape: Shape, given: Json, fresh: Parsed, form: Json) -> Parsed | None:
    """What `given` parses to when it is made to give `form`, as if its defaults had come out that way."""
    found = edited(shape, given, fresh, form)
    if found is not None:
        for model, original in zip(models_in(found.value), models_in(fresh.value), strict=False):
            model.model_fields_set.intersection_update(original.model_fields_set)
    return found


def edited(shape: Shape, given: Json, fresh: Parsed, form: Json) -> Parsed | None:
    """What `given` parses to with the changes that make it give `form`, or None if no changes do."""
    for candidate in (_overlaid(given, fresh.form, form), form):
        with contextlib.suppress(InvalidArguments):
            if same((found := parse(shape, candidate)).form, form):
                return found
    return None


def only_defaults_differ(given: Json, found: Json, form: Json) -> bool:
    """Whether `found` and `form` differ only where `given` says nothing."""
    if given is _NOT_GIVEN or same(found, form):
        return True
    if type(given) is type(found) is type(form) is dict and found.keys() == form.keys():
        return all(only_defaults_differ(given.get(key, _NOT_GIVEN), found[key], form[key]) for key in form)
    if type(given) is type(found) is type(form) is list and len(given) == len(found) == len(form):
        return all(map(only_defaults_differ, given, found, form))
    return False


def _overlaid(given: Json, found: Json, wanted: Json) -> Json:
    """`given`, with the values of `wanted` wherever those are not the ones that it was found to give."""
    if same(found, wanted):
        return given
    if type(given) is type(found) is type(wanted) is dict:
        kept = {key: value for key, value in given.items() if key in wanted or key not in found}
        differing = [key for key in wanted if key not in found or not same(found[key], wanted[key])]
        return kept | {
            key: _overlaid(given.get(key), found.get(key, _NOT_GIVEN), wanted[key]) for key in differing
        }
    if type(given) is type(found) is type(wanted) is list and len(given) == len(found) == len(wanted):
        return list(map(_overlaid, given, found, wanted))
    return wanted
