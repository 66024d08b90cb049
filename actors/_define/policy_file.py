"""Reading a policy's rules from TOML.

A rule that is misread protects nothing, and says nothing about it. So whatever is not understood is an error,
which names the file, the rule and the key.
"""

from __future__ import annotations

import contextlib
import difflib
import math
import os
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias, get_args

from .._core.data.approvers import Approvers
from .._core.data.errors import InvalidArguments
from .._core.data.excerpts import quoted
from .._durations import parse_duration
from .expressions import Expression
from .rule import Action, ApproversTemplate, Rule

MAX_BYTES = 1 << 20

#: For each key of a table, the function that checks its value and gives what it means.
Readers: TypeAlias = dict[str, Callable[[Any], object]]


def read_rules(path: str | os.PathLike[str]) -> tuple[tuple[Rule, ...], Rule]:
    """A file's rules, and its default."""
    with open(path, "rb") as file:
        data = file.read(MAX_BYTES + 1)
    with _within(os.fspath(path)):
        document = _parse(data)
        _check_keys(document, ["default", "rule"])
        tables = document.get("rule", [])
        if not isinstance(tables, list):
            raise ValueError("each rule begins with [[rule]], in two pairs of brackets")
        rules = tuple(_rule(table, number, path) for number, table in enumerate(tables, 1))
        if "default" not in document and (not rules or any(rule.action == "allow" for rule in rules)):
            raise ValueError(
                f"it has {'a rule that allows' if rules else 'no rules'}, so it must say what holds for other "
                'calls: begin it with default = "deny", "ask" or "allow"'
            )
        with _within("default"):
            return rules, _default(document.get("default", "allow"), path)


@contextlib.contextmanager
def _within(place: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, InvalidArguments) as error:
        raise ValueError(f"{place}: {error}") from None


def _parse(data: bytes) -> dict[str, Any]:
    if len(data) > MAX_BYTES:
        raise ValueError(f"a policy file may have {MAX_BYTES:,} bytes at most")
    try:
        return tomllib.loads(data.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8: save it in that encoding") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ValueError(f"it is not TOML: {error}") from None


def _check_keys(table: Mapping[str, object], known: list[str]) -> None:
    for key in table:
        if key not in known:
            meant = difflib.get_close_matches(key.lower(), known, n=1, cutoff=0.7)
            cure = f"did you mean {meant[0]}?" if meant else f"the keys are {', '.join(known)}"
            if key == "default":
                cure = "that goes at the top of the file, above the first [[rule]]"
            raise ValueError(f"unknown key {quoted(key)}: {cure}")


def _fields(table: object, readers: Readers) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise ValueError(f"it must be a table, not {quoted(table)}")
    _check_keys(table, list(readers))
    fields = {}
    for key, value in table.items():
        with _within(key):
            fields[key] = readers[key](value)
    return fields


def _rule(table: object, number: int, path: str | os.PathLike[str]) -> Rule:
    name = table.get("name") if isinstance(table, dict) else None
    label = f"rule {number} ({quoted(name)})" if isinstance(name, str) else f"rule {number}"
    with _within(label):
        return _checked(_fields(table, _SCOPE | _VERDICT), f"{label} of {os.path.basename(path)}")


def _default(value: object, path: str | os.PathLike[str]) -> Rule:
    fields = _fields(value, _VERDICT) if isinstance(value, dict) else {"action": _action(value)}
    return _checked(fields, f"the default of {os.path.basename(path)}")


def _checked(fields: dict[str, Any], label: str) -> Rule:
    if "action" not in fields:
        raise ValueError('it has no action: add action = "allow", "ask" or "deny"')
    for key in ("approvers", "expires_in"):
        if key in fields and fields["action"] != "ask":
            raise ValueError(f'{key} needs action = "ask", not "{fields["action"]}"')
    fields.pop("name", None)
    return Rule(label=label, **fields)


def _text(value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ValueError(f"it must be text in quotes, not {quoted(value)}")
    return value


def _action(value: object) -> str:
    if value not in get_args(Action):
        raise ValueError(f'it must be "allow", "ask" or "deny", not {quoted(value)}')
    return str(value)


def _names(value: object) -> tuple[str, ...]:
    names = tuple(map(_text, value if isinstance(value, list) else [value]))
    for name in names:
        if name != name.strip():
            raise ValueError(f"{quoted(name)} begins or ends with a space")
        if "," in name and not isinstance(value, list):
            raise ValueError(f'{quoted(name)} is not one name: write a list, as in ["one", "two"]')
    return names


def _patterns(value: object) -> tuple[str, ...]:
    if not (patterns := _names(value)):
        raise ValueError("an empty list matches nothing: name some, or leave the key out to match all")
    for pattern in patterns:
        if any(mark in pattern for mark in ",|^$") or pattern.startswith(".*"):
            raise ValueError(f'{quoted(pattern)} is not one name: write a list, as in ["pay", "delete_*"]')
    return patterns


def _expression(value: object) -> Expression:
    return Expression(_text(value))


def _seconds(value: object) -> float:
    seconds = parse_duration(value) if isinstance(value, str) else value
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not 0 < seconds < math.inf:
        raise ValueError(f'it must be seconds above 0, or text such as "90m", not {quoted(value)}')
    return seconds


def _excluded(value: object) -> tuple[str, ...]:
    names = _names(value)
    for name in names:
        if re.search(r"^(metadata|arguments)[.\[]|^(owner|requester)$|[${]", name):
            raise ValueError(
                f"{quoted(name)} would be taken for a person's name. To take one from the run, write "
                'exclude_from = "metadata.KEY"'
            )
    return names


def _roles(value: object) -> tuple[str, ...]:
    if not (roles := _names(value)):
        raise ValueError("the list is empty: name a role, or leave the key out")
    return roles


def _approvers(value: object) -> tuple[ApproversTemplate, ...]:
    templates = []
    for table in value if isinstance(value, list) and value else [value]:
        if not isinstance(table, dict):
            raise ValueError(
                f'it must be a table such as {{ count = 2, roles = ["finance"] }}, not {quoted(table)}'
            )
        fields = _fields(table, _APPROVERS)
        exclude_from = fields.pop("exclude_from", None)
        templates.append(ApproversTemplate(Approvers(**fields), exclude_from))
    return tuple(templates)


_SCOPE: Readers = {"name": _text, "tools": _patterns, "agents": _patterns, "when": _expression}
_VERDICT: Readers = {"action": _action, "reason": _text, "expires_in": _seconds, "approvers": _approvers}
_APPROVERS: Readers = {
    "count": lambda count: count,  # `Approvers` checks it.
    "roles": _roles,
    "exclude": _excluded,
    "exclude_from": _expression,
    "escalate_after": _seconds,
    "escalate_to": _roles,
}
