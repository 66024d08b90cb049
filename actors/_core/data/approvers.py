"""Who may decide a record, and how many of them it takes.

A record holds its rules and the votes that it has had, so any process can tell whether a decision is allowed and
whether it is the last one needed. Several rules may apply to one call, as when its tool and a policy each give
one. All of them hold: each must find enough voters of its own, and a person whom one excludes cannot vote at all.
"""

from __future__ import annotations

import math
import unicodedata
from collections.abc import Iterable, Sequence, Set
from datetime import datetime

import attrs

from .errors import InvalidArguments
from .excerpts import quoted
from .limits import MAX_APPROVERS, MAX_NAMES, MAX_REMARK, check_number


def _names(value: Iterable[str]) -> tuple[str, ...]:
    if isinstance(value, str) or not isinstance(value, Iterable):
        return (value,)
    return tuple(sorted(value, key=str) if isinstance(value, Set) else value)


def _check_names(instance: object, field: attrs.Attribute[tuple[str, ...]], names: tuple[str, ...]) -> None:
    if len(names) > MAX_NAMES:
        raise InvalidArguments(f"{field.name}= has {len(names):,} entries, and the limit is {MAX_NAMES:,}")
    for name in names:
        _check_name(name, f"each of {field.name}=")


def _check_name(name: object, what: str) -> None:
    if not isinstance(name, str) or not name.strip() or len(name) > MAX_REMARK:
        raise InvalidArguments(f"{what} must be a name of 1 to {MAX_REMARK:,} characters, not {quoted(name)}")


def person_key(name: str) -> str:
    """Names that differ only in case, in Unicode form or in the space around them are one person's."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


@attrs.frozen
class Approver:
    """A person who decides, as the host vouches for them. It goes wherever `by=` goes."""

    name: str
    roles: tuple[str, ...] = attrs.field(default=(), kw_only=True, converter=_names, validator=_check_names)

    def __attrs_post_init__(self) -> None:
        _check_name(self.name, "an approver's name")


@attrs.frozen
class Approvers:
    """A rule for who must approve a call.

    Attributes:
        count: How many different people.
        roles: Each of them must have one of these. With none, anyone who gives a name will do.
        exclude: The names of those who may not decide, such as the requester's.
        escalate_after: Once the record has waited so many seconds, those in `escalate_to` may decide too.
        escalate_to: Further roles.
    """

    count: int = 1
    roles: tuple[str, ...] = attrs.field(default=(), kw_only=True, converter=_names, validator=_check_names)
    exclude: tuple[str, ...] = attrs.field(default=(), kw_only=True, converter=_names, validator=_check_names)
    escalate_after: float | None = attrs.field(default=None, kw_only=True)
    escalate_to: tuple[str, ...] = attrs.field(
        default=(), kw_only=True, converter=_names, validator=_check_names
    )

    def __attrs_post_init__(self) -> None:
        if type(self.count) is not int or not 1 <= self.count <= MAX_APPROVERS:
            raise InvalidArguments(
                f"count= must be a whole number from 1 to {MAX_APPROVERS}, not {quoted(self.count)}"
            )
        if (self.escalate_after is None) != (not self.escalate_to):
            raise InvalidArguments("escalate_after= and escalate_to= go together")
        if self.escalate_after is not None:
            check_number("escalate_after=", self.escalate_after)
            if self.escalate_after == math.inf:
                raise InvalidArguments("escalate_after= must be finite")


@attrs.frozen(kw_only=True)
class Vote:
    """One person's yes to a record as it now stands. `roles` are those that they had then."""

    by: str
    roles: tuple[str, ...] = ()
    at: datetime
    reason: str | None = None
    decision_id: str | None = None


def merged(*groups: Iterable[Approvers]) -> tuple[Approvers, ...]:
    """All of these rules, but for any that another implies by asking for more of the same people."""
    strictest: dict[Approvers, Approvers] = {}
    for rule in (rule for group in groups for rule in group):
        people = attrs.evolve(rule, count=1)
        if rule.count >= strictest.get(people, rule).count:
            strictest[people] = rule
    return tuple(strictest.values())


def with_vote(votes: Sequence[Vote], vote: Vote) -> tuple[Vote, ...]:
    """A person has one vote, which is their latest."""
    return (*(one for one in votes if person_key(one.by) != person_key(vote.by)), vote)


@attrs.frozen
class Quorum:
    """A record's rules as they apply now. Those with an `escalate_after` up to `escalated_after` have escalated."""

    rules: Sequence[Approvers]
    escalated_after: float | None = None

    def why_not(self, name: str | None, roles: Sequence[str]) -> str | None:
        """Why that person may not decide, or None if they may."""
        if not self.rules:
            return None
        if name is None or not name.strip():
            return "it takes a decision with a name"
        if self._is_excluded(name):
            return f"{quoted(name)} is excluded from deciding it"
        if any(self._has_role(rule, roles) for rule in self.rules):
            return None
        return (
            f"it takes the role {' or '.join(map(quoted, self.roles()))}, which {quoted(name)} does not have"
        )

    def roles(self) -> list[str]:
        """A voter needs one of these. If there are none, any will do."""
        if not all(rule.roles for rule in self.rules):
            return []
        return list(dict.fromkeys(role for rule in self.rules for role in self._roles(rule)))

    def missing(self, votes: Sequence[Vote]) -> int:
        """The fewest further votes that could satisfy every rule."""
        counted = [vote for vote in votes if not self._is_excluded(vote.by)]
        lacks = (
            rule.count - sum(self._has_role(rule, vote.roles) for vote in counted) for rule in self.rules
        )
        return max([0, *lacks])

    def next_escalation(self) -> float | None:
        """The `escalate_after` that comes next."""
        return min(
            (
                rule.escalate_after
                for rule in self.rules
                if rule.escalate_after is not None and not self._has_escalated(rule)
            ),
            default=None,
        )

    def _is_excluded(self, name: str) -> bool:
        key = person_key(name)
        return any(key == person_key(one) for rule in self.rules for one in rule.exclude)

    def _has_escalated(self, rule: Approvers) -> bool:
        after, reached = rule.escalate_after, self.escalated_after
        return after is not None and reached is not None and after <= reached

    def _roles(self, rule: Approvers) -> tuple[str, ...]:
        return rule.roles + rule.escalate_to if self._has_escalated(rule) else rule.roles

    def _has_role(self, rule: Approvers, roles: Sequence[str]) -> bool:
        return not rule.roles or not set(self._roles(rule)).isdisjoint(roles)
