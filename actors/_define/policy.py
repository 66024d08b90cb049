"""A policy by the names of tools."""

from __future__ import annotations

import fnmatch
from collections.abc import Awaitable, Callable, Collection, Iterable
from typing import Any, Literal, TypeAlias

import attrs

from .._core.data.messages import ToolCall
from .._core.fold.view import RunState
from .near_miss import is_near_miss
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
        if state is not None and call.name in state._offered:
            check_spelling(self, [call.name], state._offered)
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


class Misspelt(ValueError):
    """A policy's `deny` or `ask` protects nothing, and was likely meant for a tool that is on offer."""


def check_spelling(policy: Policy, names: Collection[str], offered: Collection[str]) -> None:
    """Raise `Misspelt` if a rule matches none of the tools that are `offered`, and nearly one of `names`.

    The tools may differ from run to run, so a rule that merely matches nothing is no mistake.
    """
    named = (*policy.allow, *policy.ask, *policy.deny)
    for pattern in (*policy.deny, *policy.ask):
        for name in () if pattern in offered else names:
            if name not in named and is_near_miss(pattern, name) and not fnmatch.filter(offered, pattern):
                raise Misspelt(
                    f"the policy names {pattern!r}, which matches no tool, and there is one named {name!r}: "
                    f"correct the name or, if they are different tools, name {name!r} in the policy too"
                )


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
