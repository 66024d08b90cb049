"""Getting back, perhaps days later and in another process, the value that was shown to a reviewer.

A parsed value cannot be stored, and its JSON form cannot stand in for it: parsing that form would run a
converting validator twice, and would count every default as set. So two things are stored, what the model
gave and the form that it parsed to. The former is parsed again, and the result is held against the latter.

The two can differ with no deploy at all, as when a default is `uuid4()` or a validator reads the clock. Then the
values that differ are put back as they were, in the new objects, and no validator sees them again.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from ..._core.data.coercion import coerced
from ..._core.data.values import Json, copied, same
from .form import Mismatch, attributes
from .scalars import SCALARS
from .shape import Shape

_NOT_GIVEN: Any = object()


class Parsed(NamedTuple):
    """A value as Python objects, and as the JSON that people and the journal see."""

    value: Any
    form: Json


def parse(shape: Shape, given: Json) -> Parsed:
    value = shape.parse(given)
    return Parsed(value, shape.dump(value))


def parse_again(shape: Shape, given: Json, form: Json) -> Parsed:
    """What `given` parses to, made to have the `form` that it had the first time, where that is possible."""
    fresh = parse(shape, given)
    if same(fresh.form, form):
        return fresh
    try:
        value = _put_back(fresh.value, fresh.form, form)
        if same(shape.dump(value), form):
            return Parsed(value, copied(form))
    except (Mismatch, LookupError, ValueError, TypeError):
        pass
    return parse(shape, given)


def parse_reviewed(shape: Shape, given: Json, form: Json) -> Parsed:
    """`parse_again`, if what differs is only what varies by itself. Else it takes a deploy, or an edit, to explain."""
    fresh = parse(shape, given)
    if same(fresh.form, form):
        return fresh
    if _only_unsteady_differ(coerced(shape.schema, given), fresh.form, parse(shape, given).form, form):
        return parse_again(shape, given, form)
    return fresh


def _only_unsteady_differ(given: Json, first: Json, second: Json, form: Json) -> bool:
    """Whether two fresh parses differ from `form` only where `given` says nothing or they disagree."""
    if given is _NOT_GIVEN or same(first, form):
        return True
    if type(given) is type(first) is type(second) is type(form) is dict:
        return first.keys() == second.keys() == form.keys() and all(
            _only_unsteady_differ(given.get(key, _NOT_GIVEN), first[key], second[key], form[key])
            for key in form
        )
    if type(given) is type(first) is type(second) is type(form) is list and len(given) == len(first) == len(
        second
    ) == len(form):
        return all(map(_only_unsteady_differ, given, first, second, form))
    return not same(first, second)


def _put_back(value: Any, found: Json, form: Json) -> Any:
    """`value`, whose form is `found`, with the parts of `form` that differ from that. Objects are changed in place."""
    cls = type(value)
    if same(found, form):
        return value
    if type(form) is dict and (names := _attributes(cls)) is not None:
        for key in found:
            object.__setattr__(
                value, names[key], _put_back(getattr(value, names[key]), found[key], form[key])
            )
        return value
    if isinstance(value, dict) and type(form) is dict and found.keys() == form.keys():
        return {
            key: _put_back(value[key], found[name], form[name])
            for key, name in zip(value, found, strict=True)
        }
    if isinstance(value, list | tuple) and type(form) is list and len(value) == len(form):
        return cls(map(_put_back, value, found, form))
    if cls in SCALARS:
        return SCALARS[cls].parse(form)
    # What is left is made from its form by its class: a list, an enum, a URL, an address.
    return cls(copied(form))


def _attributes(cls: type) -> dict[str, str] | None:
    """For a class with named fields, the attribute behind each key of its form."""
    if (fields := getattr(cls, "__pydantic_fields__", getattr(cls, "model_fields", None))) is not None:
        return {field.serialization_alias or field.alias or name: name for name, field in fields.items()}
    return attributes(cls)
