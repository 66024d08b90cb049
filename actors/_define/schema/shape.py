"""What a model must send, for a tool's arguments or a typed answer, and what we make of it."""

from __future__ import annotations

import inspect
import re
import types
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin

import attrs

from ..._core.data.coercion import coerced
from ..._core.data.errors import InvalidArguments, LimitExceeded
from ..._core.data.validation import check_schema, validation_error
from ..._core.data.values import Json, JsonObject, plain
from ..signatures import signature_of
from .form import MAX_DEPTH, Form, Mismatch, Parser, dump
from .hints import Hints
from .members import ABSENT, Member, innermost, read_docstring, resolved


@attrs.frozen(eq=False)
class Shape:
    """A JSON Schema, and the way between the values that fit it and Python's."""

    schema: JsonObject
    _parse: Parser = attrs.field(repr=False)
    _dump: Callable[[Any], Json] = attrs.field(default=dump, repr=False)

    @classmethod
    def of_type(cls, hint: Any) -> Shape:
        """The shape of a type. Raises `TypeError` if JSON cannot express it."""
        hints = Hints()
        form = hints.finish(hints.of(resolved(hint, None, {})))
        return cls(form.schema, form.parse)

    @classmethod
    def of_schema(cls, schema: JsonObject) -> Shape:
        """The shape of whatever fits `schema`. Raises `InvalidArguments` for a bad schema."""
        check_schema(schema)
        own = plain(schema, MAX_DEPTH)

        def parse(value: Json) -> Json:
            if problem := validation_error(own, value):
                raise Mismatch(problem)
            return value

        return cls(own, parse)

    def parse(self, value: Json) -> Any:
        """`value` as Python objects that share nothing with it. What can be read without loss is read.

        Raises `InvalidArguments`, with a short message that tells a model what to correct.
        """
        try:
            return self._parse(plain(coerced(self.schema, value), MAX_DEPTH))
        except Mismatch as error:
            raise InvalidArguments(str(error)) from None
        except (LimitExceeded, RecursionError):
            raise InvalidArguments("the value is nested too deeply") from None

    def dump(self, parsed: Any) -> Json:
        """The JSON of what `parse` returned, as people and the journal see it."""
        return self._dump(parsed)


class Described(NamedTuple):
    """A function as a model sees it. `shape.parse` gives its keyword arguments, defaults included."""

    shape: Shape
    description: str
    takes_context: bool


def describe(fn: Callable[..., Any], *, context_type: type) -> Described:
    """Read a function's hints and docstring. A first parameter of `context_type` is left to the caller.

    So are the keywords that a `functools.partial` has bound: a model can neither see nor replace them.
    Raises `TypeError`, naming the parameter, for one that a model could not supply.
    """
    owner, bound = innermost(fn)
    label = f"parameter '{{}}' of {getattr(owner, '__name__', 'the function')}()"
    description, notes = read_docstring(_docstring(fn, owner))
    parameters = [each for each in signature_of(fn).parameters.values() if each.name not in bound]
    contexts = [each for each in parameters if _is_context(each.annotation, owner, context_type)]
    for each in parameters:
        if problem := _unusable(each, each in contexts, each is parameters[0]):
            raise TypeError(f"{label.replace('{}', each.name)}: {problem}")
    members = [
        Member(each.name, each.annotation, owner, each.default is ABSENT, each.default, notes.get(each.name))
        for each in parameters[len(contexts) :]
    ]
    hints = Hints()
    form = hints.finish(hints.fields(label, members, dict))
    shape = _with_aliases(form, hints.aliases) if hints.aliases else Shape(form.schema, form.parse)
    return Described(shape, description, bool(contexts))


def _with_aliases(form: Form, aliases: dict[str, str]) -> Shape:
    names = {alias: name for name, alias in aliases.items()}
    return Shape(
        form.schema,
        lambda value: {names.get(key, key): item for key, item in form.parse(value).items()},
        lambda parsed: {aliases.get(name, name): dump(item) for name, item in parsed.items()},
    )


def _docstring(fn: object, owner: object) -> str:
    """A wrapper's own docstring if it has one, then the wrapped function's, then a callable object's."""
    is_function = inspect.isfunction(fn) or inspect.ismethod(fn)
    own = fn.__doc__ if is_function else getattr(fn, "__dict__", {}).get("__doc__")
    if not own and getattr(owner, "__name__", "") == "__call__":
        own = owner.__doc__ or fn.__doc__ or ""
        return inspect.cleandoc(own)
    return inspect.cleandoc(own) if own else inspect.getdoc(owner) or ""


def _unusable(parameter: inspect.Parameter, is_context: bool, is_first: bool) -> str | None:
    if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
        return "*args and **kwargs have no schema; name each parameter"
    if is_context and (not is_first or parameter.kind is parameter.KEYWORD_ONLY):
        return "the context must be the first parameter, and not keyword-only"
    if not is_context and parameter.kind is parameter.POSITIONAL_ONLY:
        return "a model passes arguments by name, so it cannot be positional-only"
    return None


def _is_context(hint: Any, owner: object, context_type: type) -> bool:
    try:
        hint = resolved(hint, owner, {})
    except TypeError:  # the context, or its type argument, may be imported only for type checkers
        if isinstance(text := getattr(hint, "__forward_arg__", hint), str):
            return bool(re.match(rf"['\"]?(\w+\.)*{context_type.__name__}\b", text))
    if get_origin(hint) in (Annotated, Union, types.UnionType):
        return any((get_origin(member) or member) is context_type for member in get_args(hint))
    return (get_origin(hint) or hint) is context_type
