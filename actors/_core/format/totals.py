"""The running totals that a journal keeps by name, so that its figures can be read without going through its past."""

from __future__ import annotations

import bisect
from collections.abc import Mapping

from ..data.counts import DECISION_BOUNDS, Histogram, histogram
from ..fold.audit import KeptFacts

TAKEOVERS = "takeovers"
_DECIDED, _WAITED = "decided ", "waited ms"
_WITHIN = [f"within {bound} s" for bound in DECISION_BOUNDS]


def of_decision(facts: KeptFacts) -> list[tuple[str, int]]:
    """What a decision adds to the totals."""
    added = [(f"{_DECIDED}{facts.kind} {facts.outcome} {facts.via}", 1)]
    if facts.via == "person":
        ms = max(facts.at - facts.requested_at, 0)
        added += [(_WITHIN[bisect.bisect_left(DECISION_BOUNDS, ms / 1000)], 1), (_WAITED, ms)]
    return added


def decisions(totals: Mapping[str, int]) -> dict[tuple[str, str, str], int]:
    named = ((name.split(), count) for name, count in sorted(totals.items()) if name.startswith(_DECIDED))
    return {(kind, outcome, via): count for (_, kind, outcome, via), count in named}


def time_to_decide(totals: Mapping[str, int]) -> Histogram:
    return histogram(
        DECISION_BOUNDS, [totals.get(name, 0) for name in _WITHIN], totals.get(_WAITED, 0) / 1000
    )
