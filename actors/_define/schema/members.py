"""Reading the parameters of a function and the fields of a class, with their hints and docs."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import sys
import types
import typing
from collections.abc import Callable, Iterator
from typing import Any

import attrs
from typing_extensions import Format, get_annotations, is_typeddict

from ..signatures import signature_of
from .form import Factory

#: In place of a hint or a default that a member does not have.
ABSENT: Any = inspect.Parameter.empty


@attrs.frozen
class Member:
    """A parameter or a field. `owner` is the function or class in whose scope `hint` was written."""

    name: str
    hint: Any
    owner: Any
    required: bool
    default: Any = ABSENT
    description: str | None = None
    factory: Factory | None = None
    #: Its key in JSON, if that is not its name.
    alias: str | None = None


def class_members(cls: type) -> list[Member] | None:
    """What the constructor of an attrs class, a dataclass or a TypedDict takes; None for other classes."""
    if attrs.has(cls):
        members = [_attrs_member(cls, field) for field in attrs.fields(cls) if field.init]
    elif dataclasses.is_dataclass(cls):
        members = list(_dataclass_members(cls))
    elif is_typeddict(cls):
        required = vars(cls)["__required_keys__"]
        members = [Member(name, hint, cls, name in required) for name, hint in _own_hints(cls).items()]
    else:
        return None
    notes = read_docstring(own_docstring(cls))[1]
    return [
        attrs.evolve(member, description=member.description or notes.get(member.name)) for member in members
    ]


def _attrs_member(cls: type, field: Any) -> Member:
    required = field.default is attrs.NOTHING
    computed = field.converter or hasattr(field.default, "factory")
    return Member(
        field.alias,
        ABSENT if field.type is None else field.type,
        _declarer(cls, field.name),
        required,
        ABSENT if required or computed else field.default,
        field.metadata.get("description"),
    )


def _dataclass_members(cls: type) -> Iterator[Member]:
    fields = [field for field in dataclasses.fields(cls) if field.init]
    for name in vars(cls).get("__dataclass_fields__", {}).keys() & signature_of(cls).parameters.keys():
        if all(field.name != name for field in fields):
            raise TypeError(f"{cls.__name__}.{name} is an InitVar, which an instance does not keep")
    for field in fields:
        default = ABSENT if field.default is dataclasses.MISSING else field.default
        required = default is ABSENT and field.default_factory is dataclasses.MISSING
        owner = _declarer(cls, field.name)
        yield Member(field.name, field.type, owner, required, default, field.metadata.get("description"))


def _declarer(cls: type, name: str) -> type:
    return next((base for base in cls.__mro__ if name in _own_hints(base)), cls)


def _own_hints(cls: type) -> dict[str, Any]:
    return get_annotations(cls, format=Format.FORWARDREF)


def own_docstring(cls: type) -> str:
    """The docstring that somebody wrote for this very class. A dataclass makes one up if it has none."""
    text = vars(cls).get("__doc__") or ""
    return "" if text.startswith(f"{cls.__name__}(") else inspect.cleandoc(text)


def read_docstring(text: str) -> tuple[str, dict[str, str]]:
    """A docstring without its parameter sections, and what those say of each name."""
    if "\n" not in text and not text.startswith(":"):
        return text, {}
    import docstring_parser

    try:
        parsed = docstring_parser.parse(text)
    except (docstring_parser.ParseError, IndexError):  # prose that only looks like a section
        return text, {}
    notes = {
        name.strip(): param.description.strip()
        for param in parsed.params
        if param.description
        for name in param.arg_name.split(",")
    }
    return (
        _without_parameters(text, [param.arg_name for param in parsed.params]) if parsed.params else text
    ), notes


_HEADINGS = frozenset({"args", "arguments", "parameters", "params", "attributes", "other parameters"})
_FIELDS = tuple(
    f":{word} " for word in ("param", "parameter", "arg", "argument", "key", "keyword", "type", "attribute")
)


def _without_parameters(text: str, names: list[str]) -> str:
    """Cut by lines: putting the parser's pieces together again would drop what it does not know."""
    lines = text.splitlines()
    kept, section = [], ""
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        underlined = set(following.strip()) == {"-"}
        if line[:1].strip() and (section != "numpy" or underlined):
            heading = line.strip().removesuffix(":").lower() in _HEADINGS
            if heading or line.startswith(_FIELDS):
                section = "numpy" if underlined else "indented"
            elif line.partition(":")[0].partition(" (")[0] not in names:
                section = ""
        if not section:
            kept.append(line)
    return "\n".join(kept).strip()


def innermost(fn: Callable[..., Any]) -> tuple[Any, set[str]]:
    """The function whose hints and docstring describe `fn`, and the keywords that partials have bound."""
    target: Any = inspect.unwrap(fn, stop=lambda inner: isinstance(inner, functools.partial))
    if isinstance(target, functools.partial):
        inner, bound = innermost(target.func)
        return inner, bound | target.keywords.keys()
    return (target if inspect.isroutine(target) or inspect.isclass(target) else type(target).__call__), set()


def resolved(hint: Any, owner: Any, known: dict[str, Any]) -> Any:
    """`hint` with its strings evaluated where `owner` was defined. `known` has the classes met so far."""
    module = getattr(sys.modules.get(getattr(owner, "__module__", "")), "__dict__", {})
    module = getattr(owner, "__globals__", module)
    names = {name: value for name, value in known.items() if name not in module} | _local_names(owner)
    holder = types.SimpleNamespace(__annotations__={"hint": hint})
    try:
        return typing.get_type_hints(holder, module, names, include_extras=True)["hint"]
    except Exception as error:
        raise TypeError(f"cannot resolve the hint {hint!r}: {error}") from None


def _local_names(owner: Any) -> dict[str, Any]:
    """The variables of the functions and classes that `owner` is defined in, while those still run."""
    names: dict[str, Any] = {}
    path = getattr(owner, "__qualname__", "")
    frame = inspect.currentframe()
    while frame and "." in path:
        if (
            path.startswith(f"{frame.f_code.co_qualname}.")
            and frame.f_globals.get("__name__") == owner.__module__
        ):
            names = dict(frame.f_locals) | names
        frame = frame.f_back
    if inspect.isclass(owner):
        names |= {name: value for name, value in vars(owner).items() if inspect.isclass(value)}
        names[owner.__name__] = owner
    return names | {parameter.__name__: parameter for parameter in getattr(owner, "__type_params__", ())}
