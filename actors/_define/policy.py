"""A policy by the names of tools."""

from __future__ import annotations

import fnmatch
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, Literal, TypeAlias

import attrs

from .._core.messages import ToolCall
from .._core.view import RunState
from .verdicts import Allow, Deny, NeedsApproval, Verdict

PolicyFunction: TypeAlias = Callable[[ToolCall, RunState[Any]], Verdict | bool | Awaitable[Verdict | bool]]


def _patterns(value: Iterable[str]) -> tuple[str, ...]:
    patterns = (value,) if isinstance(value, str) else tuple(value)
    for pattern in patterns:
        if not isinstance(pattern, str):
            raise TypeError(f"a Policy takes names and patterns as text, not {pattern!r:.80}")
    return patterns


@attrs.frozen(kw_only=True)
class Policy:
    """Verdicts by tool name, with `*`, `?` and `[...]` as wildcards. `deny` beats `ask`, which beats `allow`.

    `default` is for a name that nothing matches. A name with no wildcard must be a tool's.
    """

    allow: tuple[str, ...] = attrs.field(default=(), converter=_patterns)
    ask: tuple[str, ...] = attrs.field(default=(), converter=_patterns)
    deny: tuple[str, ...] = attrs.field(default=(), converter=_patterns)
    default: Literal["allow", "ask", "deny"] = "allow"

    def __attrs_post_init__(self) -> None:
        if self.default not in ("allow", "ask", "deny"):
            raise ValueError(f"Policy(default=) is 'allow', 'ask' or 'deny', not {self.default!r}")

    def __call__(self, call: ToolCall, state: RunState[Any] | None = None) -> Verdict:
        """The verdict, so that a policy function can defer to this one."""
        rules = (("deny", self.deny), ("ask", self.ask), ("allow", self.allow))
        matching = (
            rule for rule, patterns in rules if any(fnmatch.fnmatchcase(call.name, one) for one in patterns)
        )
        match next(matching, self.default):
            case "deny":
                return Deny(f"the policy does not allow {call.name}")
            case "ask":
                return NeedsApproval()
            case _:
                return Allow()


def check_names(policy: object, agent: str, names: set[str]) -> None:
    """Raise `ValueError` for an exact name that is no tool's: a misspelt `deny` would protect nothing."""
    if isinstance(policy, Policy):
        for pattern in (*policy.allow, *policy.ask, *policy.deny):
            # A name with a dot is a tool that a provider runs, which cannot be listed here.
            if pattern not in names and not any(mark in pattern for mark in "*?[."):
                known = ", ".join(sorted(names)) or "none"
                raise ValueError(
                    f"the policy of {agent} names {pattern!r}, which is not one of its tools: {known}"
                )
