"""The form of a union: of the members that take a value, the one that changes it least."""

from __future__ import annotations

import contextvars
from collections.abc import Sequence
from typing import Any

from ..._core.data.errors import InvalidArguments
from ..._core.data.values import Json, canonical, same
from .form import Form, Mismatch, dump, shown

# What each union made of each container during one parse. Without it, a recursive union whose members
# look alike would take time that doubles with every level of the value.
_OUTCOMES: contextvars.ContextVar[dict[tuple[int, int], Any]] = contextvars.ContextVar("outcomes")


def nullable(form: Form) -> Form:
    """`form`, or null."""
    members = form.schema["anyOf"] if form.schema.keys() == {"anyOf"} else [form.schema]
    if {} in members or {"type": "null"} in members:
        return form
    parse = form.parse
    return Form(
        {"anyOf": [*members, {"type": "null"}]}, lambda value: None if value is None else parse(value)
    )


def union(members: Sequence[Form]) -> Form:
    """Any one of `members`."""
    if len(members) == 1:
        return members[0]

    def parse(value: Json) -> Any:
        outcome = _remembered(members, value) if type(value) in (dict, list) else _best(members, value)
        if isinstance(outcome, Mismatch):
            raise Mismatch(outcome.problems)
        return outcome

    return Form({"anyOf": [member.schema for member in members]}, parse)


def _remembered(members: Sequence[Form], value: Json) -> Any:
    outcomes = _OUTCOMES.get(None)
    if outcomes is None:
        token = _OUTCOMES.set({})
        try:
            return _best(members, value)
        finally:
            _OUTCOMES.reset(token)
    key = id(members), id(value)
    if key not in outcomes:
        outcomes[key] = _best(members, value), value  # kept alive, so that no other takes its id
    return outcomes[key][0]


def _best(members: Sequence[Form], value: Json) -> Any:
    """A member that leaves `value` as it is; else one that only adds defaults; else one that converts it."""
    mismatches: list[Mismatch] = []
    kept: list[Any] = []
    converted: list[Any] = []
    for member in members:
        try:
            parsed = member.parse(value)
            form = dump(parsed)
        except (Mismatch, InvalidArguments) as error:
            mismatches.append(error if isinstance(error, Mismatch) else Mismatch(str(error)))
            continue
        if canonical(form) == canonical(value):
            return parsed
        (kept if _keeps(form, value) else converted).append(parsed)
    return (kept or converted)[0] if kept or converted else _nearest(mismatches, value)


def _keeps(form: Json, value: Json) -> bool:
    if type(form) is dict and type(value) is dict:
        return all(key in form and _keeps(form[key], item) for key, item in value.items())
    if type(form) is list and type(value) is list:
        return len(form) == len(value) and all(map(_keeps, form, value))
    return same(form, value)


def _nearest(mismatches: list[Mismatch], value: Json) -> Mismatch:
    """What the member that came closest said, or what all of them expected if none came close."""
    ending = f", got {shown(value)}"
    close = [
        mismatch
        for mismatch in mismatches
        if mismatch.problems[0][0] or not mismatch.problems[0][1].endswith(ending)
    ]
    if close:
        return min(close, key=lambda mismatch: (len(mismatch.problems), -len(mismatch.problems[0][0])))
    wanted = (
        mismatch.problems[0][1].removeprefix("expected ").removesuffix(ending) for mismatch in mismatches
    )
    return Mismatch(f"expected {' or '.join(dict.fromkeys(wanted))}{ending}")
