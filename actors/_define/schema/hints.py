"""From a type hint to its form.

Forms nest as hints do, but a class may refer to itself. So the forms of one schema are made by one `Hints`, which notes
the classes that it is in the middle of. One that is met again goes under `$defs`, and is referred to from there on.
"""

from __future__ import annotations

import enum
import types
from collections import abc
from collections.abc import Callable, Iterable
from typing import Annotated, Any, Final, Literal, NotRequired, Required, TypeVar, Union, get_args, get_origin

import attrs
from typing_extensions import ReadOnly, get_original_bases

from ..._core.data.errors import InvalidArguments, LimitExceeded
from ..._core.data.simpler import is_pydantic_type
from ..._core.data.values import Json, JsonObject, copied
from . import containers
from .annotated import constrained, remarks, with_field
from .form import Form, Mismatch, dump
from .members import ABSENT, Member, class_members, own_docstring, read_docstring, resolved
from .pydantic_models import pydantic_form
from .scalars import SCALARS, choice
from .unions import nullable, union

_MAX_NESTING = 40
_SEQUENCES = (list, abc.Sequence, abc.MutableSequence, abc.Collection, abc.Iterable)
_SETS = (set, frozenset, abc.Set, abc.MutableSet)
_MAPPINGS = (dict, abc.Mapping, abc.MutableMapping)


class Hints:
    """Makes the forms within one schema. Raises `TypeError` for a hint that JSON cannot express."""

    def __init__(self) -> None:
        self._definitions: JsonObject = {}
        self._classes: dict[str, Any] = {}
        self._named: dict[Any, Form] = {}
        self._references: dict[Any, str] = {}
        self._open: set[Any] = set()
        self._variables: dict[Any, Form] = {}
        self._defaults: list[tuple[str, Form]] = []
        #: The key in JSON of each parameter that has another than its name.
        self.aliases: dict[str, str] = {}

    def finish(self, root: Form) -> Form:
        """The root's form, with all that its schema refers to."""
        for label, form in self._defaults:  # only now can a recursive class be parsed
            try:
                form.parse(form.schema["default"])
            except Mismatch as error:
                raise TypeError(f"{label}: the default does not fit the hint: {error}") from None
        schema = dict(root.schema)
        if "$ref" in schema:  # providers want to see the root's own type
            schema = self._definitions[schema.pop("$ref").removeprefix("#/$defs/")] | schema
        return Form(
            copied(schema | {"$defs": self._definitions} if self._definitions else schema), root.parse
        )

    def of(self, hint: Any) -> Form:
        """The form of a hint whose strings are resolved."""
        origin, arguments = get_origin(hint) or hint, get_args(hint)
        if origin is Annotated:
            return self._annotated(hint)
        if origin in (Required, NotRequired, ReadOnly, Final):
            return self.of(arguments[0])
        if origin is Literal:
            return choice(arguments)
        if origin in (Union, types.UnionType):
            form = union([self.of(member) for member in arguments if member is not type(None)])
            return nullable(form) if type(None) in arguments else form
        if isinstance(hint, TypeVar):
            return self._variables.get(hint) or self.of(hint.__bound__ or Any)
        if hasattr(hint, "__supertype__"):
            return self.of(hint.__supertype__)
        if type(origin).__name__ == "TypeAliasType":
            return self._once(hint, lambda: self.of(resolved(origin.__value__, origin, self._classes)))
        if not isinstance(origin, type):
            raise TypeError(f"{hint!r} has no JSON form")
        return SCALARS.get(origin) or self._collection(hint) or self._once(hint, lambda: self._class(hint))

    def fields(self, label: str, members: Iterable[Member], build: Callable[..., Any]) -> Form:
        """The form of an object with these members. `label` turns a member's name into its place."""
        forms, required, factories = {}, [], {}
        for given in members:
            place = label.replace("{}", given.name)
            try:
                member = self._resolved(given)
                # Only a function's parameters have aliases: an instance is shown by its fields' own names.
                key = (build is dict and member.alias) or member.name
                if key in forms:
                    raise TypeError(f"another has the name or alias {key!r}")
                forms[key] = self._member(member)
            except (TypeError, InvalidArguments, LimitExceeded) as error:
                raise TypeError(f"{place}: {error}") from None
            if key != member.name:
                self.aliases[member.name] = key
            if member.required:
                required.append(key)
            if member.factory is not None:
                factories[key] = member.factory
            if member.default is not ABSENT:
                self._defaults.append((place, forms[key]))
        return containers.fields(forms, required, build, factories)

    def _resolved(self, member: Member) -> Member:
        if member.hint is ABSENT:
            raise TypeError("it has no type hint")
        hint = resolved(member.hint, member.owner, self._classes)
        # A TypedDict cannot see these marks in a hint that is a string.
        mark = get_origin(get_args(hint)[0] if get_origin(hint) is Annotated else hint)
        required = mark is Required or (member.required and mark is not NotRequired)
        return with_field(attrs.evolve(member, hint=hint, required=required))

    def _member(self, member: Member) -> Form:
        form = self.of(member.hint)
        description = form.schema.get("description") if get_origin(member.hint) is Annotated else None
        if member.default is None:
            form = nullable(form)
        if description := description or member.description:
            form = form.noting(description=description)
        return form if member.default is ABSENT else form.noting(default=_default(member.default))

    def _annotated(self, hint: Any) -> Form:
        """A constraint that was written down is never dropped: what we cannot enforce, pydantic does."""
        base, *notes = get_args(hint)
        form = constrained(self.of(base), notes)
        return (form or pydantic_form(hint, "Value", self._definitions)).noting(**remarks(notes))

    def _collection(self, hint: Any) -> Form | None:
        origin, arguments = get_origin(hint) or hint, get_args(hint)
        if origin is tuple and (arguments[-1:] != (...,) and hasattr(hint, "__args__")):
            return containers.fixed_array([self.of(item) for item in arguments])
        first, second, *_ = *arguments, Any, Any
        if origin is tuple or origin in _SEQUENCES:
            return containers.array(self.of(first), tuple if origin is tuple else list)
        if origin in _SETS:
            if (get_origin(first) or first).__hash__ is None:
                raise TypeError(f"a set cannot hold {first!r}, which is not hashable")
            return containers.unique_array(self.of(first), frozenset if origin is frozenset else set)
        return containers.mapping(self.of(first), self.of(second)) if origin in _MAPPINGS else None

    def _class(self, hint: Any) -> Form:
        cls = get_origin(hint) or hint
        self._classes[cls.__name__] = cls
        if issubclass(cls, enum.Enum):
            return choice(cls)
        if is_pydantic_type(cls):
            return pydantic_form(hint, cls.__name__, self._definitions)
        members = class_members(cls)
        if members is None:
            raise TypeError(f"{cls.__name__} has no JSON form")
        form = self.fields(f"{cls.__name__}.{{}}", members, cls)
        description = read_docstring(own_docstring(cls))[0]
        return form.noting(description=description) if description else form

    def _once(self, hint: Any, make: Callable[[], Form]) -> Form:
        """The form of a class or alias: written in place, or under `$defs` if it holds itself."""
        origin = get_origin(hint) or hint
        variables = self._bindings(hint)
        free = getattr(hint, "__parameters__", ()) if get_args(hint) else ()
        key = origin, repr(get_args(hint)), tuple(self.of(variable).parse for variable in free)
        if key in self._open:
            return self._reference(key)
        if key not in self._named:
            if len(self._open) >= _MAX_NESTING:
                raise TypeError("its classes nest without end")
            outer, self._variables = self._variables, variables
            self._open.add(key)
            for base in get_original_bases(origin) if isinstance(origin, type) else ():
                self._variables = self._bindings(base) | self._variables
            self._named[key] = make()
            self._open.remove(key)
            self._variables = outer
            if key in self._references:
                self._definitions[self._references[key]] = self._named[key].schema
        return self._reference(key) if key in self._references else self._named[key]

    def _bindings(self, hint: Any) -> dict[Any, Form]:
        """The forms that a subscripted class gives to its type variables."""
        pairs = zip(getattr(get_origin(hint), "__parameters__", ()), get_args(hint), strict=False)
        return {variable: self.of(argument) for variable, argument in pairs}

    def _reference(self, key: Any) -> Form:
        if key not in self._references:
            name = key[0].__name__ if key[0].__name__.isascii() else "Class"
            self._references[key] = f"{name}{len(self._definitions)}" if name in self._definitions else name
            self._definitions[self._references[key]] = {}
        named = self._named
        return Form({"$ref": f"#/$defs/{self._references[key]}"}, lambda value: named[key].parse(value))


def _default(value: object) -> Json:
    try:
        return dump(value)
    except InvalidArguments as error:
        raise TypeError(f"the default cannot be stored: {error}") from None
