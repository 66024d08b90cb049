"""What this process holds and spends. Load tests and the project's own benchmarks both read these."""

from __future__ import annotations

import math
from collections.abc import Iterable

import attrs


def resident_mb() -> float:
    """Resident memory now, in units of 1,000,000 bytes."""
    try:
        import psutil
    except ImportError:
        raise ImportError("measuring memory needs its extra: pip install 'trio-actors[testing]'") from None
    return float(psutil.Process().memory_info().rss) / 1e6


@attrs.frozen
class Latency:
    """The median, the 99th percentile and the longest of some durations, in seconds."""

    p50: float
    p99: float
    max: float


def latency(seconds: Iterable[float]) -> Latency | None:
    """Each percentile is one of the durations, the one at its nearest rank. None if there are none."""
    if not (ordered := sorted(seconds)):
        return None
    return Latency(*(ordered[math.ceil(rank * len(ordered) / 100) - 1] for rank in (50, 99, 100)))
