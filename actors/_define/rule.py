"""One rule of a policy: which calls it is for, and what it says of them."""

from __future__ import annotations

import fnmatch
from collections.abc import Iterable, Mapping
from typing import Literal, TypeAlias

import attrs

from .._core.data.values import Json
from .expressions import EvaluationFailed, Expression
from .verdicts import Allow, Deny, NeedsApproval

Action: TypeAlias = Literal["allow", "ask", "deny"]


@attrs.frozen(kw_only=True)
class Rule:
    """`tools` and `agents` hold names and patterns. None matches all."""

    action: Action
    #: What errors call it, as in `rule 2 (large refunds)`. The rules that `Policy`'s lists make have none.
    label: str | None = None
    tools: tuple[str, ...] | None = None
    agents: tuple[str, ...] | None = None
    when: Expression | None = None
    reason: str | None = None
    expires_in: float | None = None

    def is_for_agent(self, agent: str) -> bool:
        return self.agents is None or matches(agent, self.agents)

    def holds(self, variables: Mapping[str, Json]) -> bool:
        """Whether the condition is true of a call. Raises `EvaluationFailed`."""
        answer = self.when is None or self.when.evaluate(variables)
        if not isinstance(answer, bool):
            raise EvaluationFailed("its condition is neither true nor false")
        return answer

    def verdict(self, variables: Mapping[str, Json]) -> Allow | Deny | NeedsApproval:
        """Raises `EvaluationFailed`."""
        match self.action:
            case "deny":
                return Deny(self.reason or f"the policy does not allow {variables['tool']}")
            case "ask":
                return NeedsApproval(self.reason, expires_in=self.expires_in)
            case "allow":
                return Allow()


def matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)


def is_pattern(name: str) -> bool:
    return any(mark in name for mark in "*?[")
