"""From what a person typed to the value that it means."""

from __future__ import annotations

import contextlib
import datetime
import getpass
import json
import math
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from typing import Any

import actors
from actors.records import InputRecord

from .._durations import UNITS, parse_duration
from .._unique_keys import unique_keys
from ._exits import UsageError

_BOOLEANS = {"y": True, "yes": True, "true": True, "n": False, "no": False, "false": False}


def person_options(parser: ArgumentParser, *, roles: bool = True) -> None:
    """Whoever can write the journal is trusted, so a name and its roles are taken at the person's word."""
    parser.add_argument("--by", metavar="NAME", help="who you are (default: your user name)")
    parser.set_defaults(role=[])
    if roles:
        parser.add_argument("--role", action="append", help="a role that you have; may be repeated")


def person_of(args: Namespace) -> actors.Approver | None:
    if (name := _user_name() if args.by is None else args.by) is None:
        return None
    if not name.strip():
        raise UsageError("--by takes a name")
    return actors.Approver(name, roles=args.role)


def _user_name() -> str | None:
    with contextlib.suppress(OSError, KeyError):
        return getpass.getuser()
    return None


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a JSON number")
    return number


def as_json(text: str, what: str, cure: str = "") -> Any:
    try:
        return json.loads(text, parse_float=_finite, parse_constant=_finite, object_pairs_hook=unique_keys)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{what} is not valid JSON ({error}){cure}") from None


def as_arguments(text: str) -> dict[str, Any]:
    example = ': write one object that names every parameter, as in {"cents": 50}'
    if not isinstance(arguments := as_json(text, "the edit", example), dict):
        raise UsageError(f"the edit is not a JSON object{example}")
    return arguments


def json_or_text(text: str) -> Any:
    """JSON if it is that, or else text. What only starts like an object or a list is taken for a slip."""
    try:
        return as_json(text, "the value", ": correct it, or put it in double quotes if it is text")
    except UsageError:
        if text.lstrip().startswith(("{", "[")):
            raise
        return text


def choices_of(question: InputRecord) -> list[Any]:
    """A question that takes text may offer some as its `examples`."""
    schema = question.schema or {}
    return list(
        schema.get("examples" if schema.get("type") == "string" and "enum" not in schema else "enum") or ()
    )


def is_numbered(choices: list[Any]) -> bool:
    """Whether a choice may be picked by its number, which must not be taken for a choice itself."""
    return not any(str(choice).strip().isdecimal() for choice in choices)


def answer_of(question: InputRecord, text: str) -> Any:
    """The question's schema says how the text is read. With none, it is text."""
    choices, kind = choices_of(question), (question.schema or {}).get("type")
    if text in choices:
        return text
    numbers = {str(number): choice for number, choice in enumerate(choices, 1)}
    if text in numbers and is_numbered(choices):
        return numbers[text]
    if kind == "boolean":
        return _BOOLEANS.get(text.strip().lower(), text)
    return text if not question.schema or kind == "string" else json_or_text(text)


def duration(text: str) -> float:
    """Seconds, from a number and a unit."""
    try:
        return parse_duration(text)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None


def seconds(text: str) -> float:
    return duration(text if text[-1:] in UNITS else f"{text}s")


def moment(text: str) -> datetime.datetime:
    """So long ago, or a date or time in ISO 8601, which is local unless it has a zone."""
    with contextlib.suppress(ValueError, OverflowError):
        return datetime.datetime.now(datetime.UTC) - datetime.timedelta(seconds=parse_duration(text))
    with contextlib.suppress(ValueError, OverflowError):
        return datetime.datetime.fromisoformat(text.strip()).astimezone()
    raise ArgumentTypeError(f"{text!r} is not a time, as in 7d (ago), 2026-03-01 or 2026-03-01T09:30")


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"{text!r} is not a whole number of at least 1")
    return int(text)


def metadata_option(parser: ArgumentParser, *, help: str) -> None:
    """Add `--metadata KEY=VALUE`, which may be repeated and gives a list of pairs."""
    parser.add_argument("--metadata", metavar="KEY=VALUE", type=_pair, action="append", default=[], help=help)


def _pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not key or not equals:
        raise ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    return key, value
