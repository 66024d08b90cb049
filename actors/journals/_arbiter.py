"""The rule by which every journal accepts or refuses a commit."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Protocol

from .._core.format.rows import (
    ANY_LENGTH,
    COMMITTED,
    CONFLICT,
    FENCED,
    HOLD,
    RELEASE,
    TAKE,
    VACANT,
    Append,
    Commit,
    Fence,
    Outcome,
)


class Head(Protocol):
    """What the rule needs to know of a log."""

    identity: int
    next_seq: int
    owner: str | None
    token: int


def judge(
    commit: Commit, heads: Mapping[str, Head], reuses: Counter[str], me: str, alive: Callable[[str], bool]
) -> Outcome:
    """`alive` tells whether a connection still counts as the holder of its leases."""
    outcome = COMMITTED
    for append in commit.appends:
        head = heads.get(append.log)
        if head is None:
            if append.expected != 0:
                return CONFLICT
        elif append.identity != head.identity or append.expected not in (head.next_seq, ANY_LENGTH):
            return CONFLICT
        if append.reuses is not None and append.reuses < reuses[append.log]:
            return CONFLICT
        fence = append.fence
        if fence is HOLD or fence is RELEASE:
            if head is None or head.owner != me or head.token != append.token:
                outcome = FENCED
        elif head is None or head.owner is None:
            continue
        elif fence is Fence.FREE or (
            (fence is VACANT or (fence is TAKE and head.owner != me)) and alive(head.owner)
        ):
            outcome = FENCED
    return outcome


def is_amendment(append: Append) -> bool:
    """Whether an append changes a log in a way that no event tells of, as when a damaged run is written off."""
    if append.delete:
        return append.expected == ANY_LENGTH
    return not append.events and bool(append.run or append.closed or append.ended)


def advance(head: Head, append: Append, me: str) -> None:
    """Move a log's head past an accepted append."""
    head.next_seq += len(append.events)
    if append.ended or append.fence is RELEASE or append.fence is VACANT:
        head.owner = None
    elif append.fence is TAKE:
        head.owner, head.token = me, 1
