"""`runtime.counts()` in the formats that Prometheus reads."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeVar

import attrs
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.exposition import choose_encoder
from prometheus_client.utils import floatToGoString
from starlette.responses import Response

import actors

Family = TypeVar("Family", GaugeMetricFamily, CounterMetricFamily)


def response(counts: actors.Counts, accept: str) -> Response:
    encode, media_type = choose_encoder(accept)
    return Response(encode(_Collector(counts)), media_type=media_type)


@attrs.frozen
class _Collector:
    counts: actors.Counts

    def collect(self) -> Iterator[Metric]:
        counts, gauge, counter = self.counts, GaugeMetricFamily, CounterMetricFamily
        yield _labelled(gauge, "actors_runs", "Runs in the journal.", ["status"], counts.runs)
        yield _labelled(gauge, "actors_waiting_records", "Records that wait.", ["kind"], counts.waiting)
        yield _labelled(
            gauge, "actors_oldest_waiting_seconds", "The oldest one's age.", ["kind"], counts.oldest_waiting
        )
        yield gauge("actors_unattended_runs", "Runs that could go on, and have no worker.", counts.unattended)
        yield gauge(
            "actors_oldest_unattended_seconds",
            "The longest that one of those has gone without an event.",
            counts.oldest_unattended,
        )
        yield _labelled(
            counter,
            "actors_decisions",
            "Records that were settled.",
            ["kind", "outcome", "via"],
            counts.decisions,
        )
        yield counter("actors_takeovers", "Runs taken over from a dead or silent worker.", counts.takeovers)
        yield _histogram(
            "actors_time_to_decide_seconds", "From a request to a person's decision.", counts.time_to_decide
        )
        yield _histogram("actors_commit_latency_seconds", "This process's commits.", counts.commit_latency)


def _labelled(
    kind: type[Family], name: str, about: str, labels: Sequence[str], values: Mapping[Any, float]
) -> Family:
    family = kind(name, about, labels=labels)
    for key, value in values.items():
        family.add_metric(key if isinstance(key, tuple) else [str(key)], value)
    return family


def _histogram(name: str, about: str, found: actors.Histogram) -> Metric:
    buckets = [(floatToGoString(bound), count) for bound, count in found.buckets]  # type: ignore[no-untyped-call]
    return HistogramMetricFamily(name, about, buckets, found.sum)
