"""The figures by which a journal and its workers are watched."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import attrs

#: The upper bounds of the buckets, in seconds. A journal stores its counts under those of the first.
DECISION_BOUNDS = (1, 10, 60, 300, 900, 3600, 4 * 3600, 86400, 7 * 86400, math.inf)
COMMIT_BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, math.inf)


@attrs.frozen
class Histogram:
    """Durations, in seconds. Each bucket is an upper bound and how many took no longer. The last is infinite."""

    buckets: tuple[tuple[float, int], ...]
    sum: float

    @property
    def count(self) -> int:
        """How many there were."""
        return self.buckets[-1][1]


def histogram(bounds: Sequence[float], counts: Sequence[int], seconds: float) -> Histogram:
    """`counts` has each duration once, at the first bound that it does not pass."""
    return Histogram(tuple(zip(map(float, bounds), itertools.accumulate(counts), strict=True)), seconds)


@attrs.frozen(kw_only=True)
class Counts:
    """What `runtime.counts` gives. Ages are seconds, and 0 where there is nothing to have one.

    Attributes:
        runs: By status, the runs that the journal holds.
        waiting: By kind, the records that wait.
        oldest_waiting: By kind, the age of the oldest.
        unattended: Runs that have work to do, and no live worker.
        oldest_unattended: The longest that one of those has gone without an event.
        decisions: By the `kind`, `outcome` and `via` of their entries in the audit. Deleting sessions lowers
            neither this nor the next two.
        time_to_decide: From a request until a person settled it.
        takeovers: How often a worker took a run over from one that died or went silent.
        commit_latency: How long the journal took over each commit of this runtime alone.
    """

    runs: dict[str, int]
    waiting: dict[str, int]
    oldest_waiting: dict[str, float]
    unattended: int
    oldest_unattended: float
    decisions: dict[tuple[str, str, str], int]
    time_to_decide: Histogram
    takeovers: int
    commit_latency: Histogram
