"""One rule of a policy: which calls it is for, and what it says of them."""

from __future__ import annotations

import fnmatch
from collections.abc import Iterable, Mapping
from typing import Literal, TypeAlias

import attrs

from .._core.data.approvers import Approvers
from .._core.data.errors import InvalidArguments
from .._core.data.values import Json
from .expressions import EvaluationFailed, Expression
from .verdicts import Allow, Deny, NeedsApproval

Action: TypeAlias = Literal["allow", "ask", "deny"]


@attrs.frozen
class ApproversTemplate:
    """`approvers`, less the people whom `exclude_from` names for each call."""

    approvers: Approvers
    exclude_from: Expression | None = None

    def filled(self, variables: Mapping[str, Json]) -> Approvers:
        """Raises `EvaluationFailed`."""
        if self.exclude_from is None:
            return self.approvers
        found = self.exclude_from.evaluate(variables)
        names = found if isinstance(found, list) else [found]
        try:
            return attrs.evolve(self.approvers, exclude=(*self.approvers.exclude, *names))
        except InvalidArguments:
            raise EvaluationFailed("its exclude_from gives neither a name nor a list of names") from None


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
    approvers: tuple[ApproversTemplate, ...] = ()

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
                approvers = [one.filled(variables) for one in self.approvers]
                return NeedsApproval(self.reason, approvers, expires_in=self.expires_in)
            case "allow":
                return Allow()


def matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)


def is_pattern(name: str) -> bool:
    return any(mark in name for mark in "*?[")
