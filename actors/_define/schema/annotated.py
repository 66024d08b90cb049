"""What `Annotated` and pydantic's `Field(...)` say of a value: its description, default, name and constraints.

They are known by their attributes, so neither pydantic nor annotated-types is imported here.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from typing import Annotated, Any, get_args, get_origin

import attrs

from ..._core.data.simpler import is_pydantic_type
from ..._core.data.validation import check_schema, validation_error
from ..._core.data.values import Json, JsonObject
from .form import Form, Mismatch, dump
from .members import ABSENT, Member

# The attributes of constraints, and their keywords by JSON type.
_BOUNDS = {
    "gt": "exclusiveMinimum",
    "ge": "minimum",
    "lt": "exclusiveMaximum",
    "le": "maximum",
    "multiple_of": "multipleOf",
}
_KEYWORDS = {
    "integer": _BOUNDS,
    "number": _BOUNDS,
    "string": {"min_length": "minLength", "max_length": "maxLength", "pattern": "pattern"},
    "array": {"min_length": "minItems", "max_length": "maxItems"},
    "object": {"min_length": "minProperties", "max_length": "maxProperties"},
}
_NAMES = frozenset(name for table in _KEYWORDS.values() for name in table)


def with_field(member: Member) -> Member:
    """The member, with what a `Field(...)` says as its default or in its hint. The hint must be resolved."""
    if _is_field(member.default):
        hint = Annotated[member.hint, member.default]  # type: ignore[name-defined]
        member = attrs.evolve(member, hint=hint, default=ABSENT, required=True)
    notes = get_args(member.hint)[1:] if get_origin(member.hint) is Annotated else ()
    for field in filter(_is_field, reversed(notes)):
        if member.alias is None and isinstance(alias := field.validation_alias or field.alias, str):
            member = attrs.evolve(member, alias=alias)
        if member.required and not field.is_required():
            member = _with_default(member, field)
    return member


def _with_default(member: Member, field: Any) -> Member:
    if field.default_factory is None:
        return attrs.evolve(member, required=False, default=field.default)
    takes_data = getattr(field, "default_factory_takes_validated_data", False)
    factory = field.default_factory if takes_data else lambda _: field.default_factory()
    return attrs.evolve(member, required=False, factory=factory)


def _is_field(note: object) -> bool:
    return isinstance(note, getattr(sys.modules.get("pydantic.fields"), "FieldInfo", ()))


def remarks(notes: Iterable[object]) -> JsonObject:
    """The keywords that tell a model about the value, and check nothing."""
    keywords = {}
    for note in notes:
        if isinstance(description := getattr(note, "description", note), str):
            keywords["description"] = description
        if _is_field(note) and (examples := getattr(note, "examples", None)):
            keywords["examples"] = dump(examples)
    return keywords


def constrained(form: Form, notes: Iterable[object]) -> Form | None:
    """`form` with the constraints among `notes`, or None if it takes pydantic to enforce them."""
    parts = [part for part in form.schema.get("anyOf", [form.schema]) if part.get("type") != "null"]
    table = _KEYWORDS.get(parts[0].get("type"), {}) if len(parts) == 1 else {}
    keywords: JsonObject = {}
    takes_pydantic, foreign = False, None
    for note in _flattened(notes):
        said = {name: value for name in _NAMES if (value := getattr(note, name, None)) is not None}
        if not _is_pydantics(note):
            foreign = note if said else foreign
        elif not said or getattr(note, "__dict__", {}).keys() - _NAMES:
            takes_pydantic = True
        for name, value in said.items():
            # A date is written as a string, but it may have bounds.
            if table and name not in table and "format" not in parts[0]:
                raise TypeError(f"{note!r} cannot be expressed for this type")
            if name in table and table[name] not in keywords and type(value) in (int, float, str):
                keywords[table[name]] = value
            else:
                takes_pydantic = True
    if takes_pydantic and foreign is not None:
        raise TypeError(f"{foreign!r} cannot be expressed for this type")
    return None if takes_pydantic else _checking(form, keywords)


def _checking(form: Form, keywords: JsonObject) -> Form:
    if not keywords:
        return form
    check_schema(keywords)

    def parse(value: Json) -> Any:
        parsed = form.parse(value)
        if problem := validation_error(keywords, dump(parsed)):
            raise Mismatch(problem)
        return parsed

    return Form(form.schema | keywords, parse)


def _flattened(notes: Iterable[Any]) -> Iterator[object]:
    for note in notes:
        if _is_field(note):
            yield from _flattened(note.metadata)
        elif hasattr(note, "__is_annotated_types_grouped_metadata__"):
            yield from _flattened(note)
        else:
            yield note


def _is_pydantics(note: object) -> bool:
    """Whether pydantic would check or convert a value by this note. Our unions need no discriminator."""
    cls = type(note)
    is_known = cls.__module__.startswith(("pydantic.", "annotated_types")) or is_pydantic_type(note)
    return is_known and cls.__name__ not in ("Discriminator", "Tag", "Unit")
