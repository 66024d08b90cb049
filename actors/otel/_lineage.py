"""Where a run stands in its trace. It follows from the run's stored state alone, so every process agrees."""

from __future__ import annotations

import copy
import hashlib
from typing import Any

import attrs
from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import Tracer, sampling
from opentelemetry.sdk.trace.id_generator import IdGenerator

from .. import RunState
from ..messages import BackgroundResult
from ..records import TraceContext


def _digest(size: int, *parts: object) -> str:
    return hashlib.blake2b(repr(parts).encode(), digest_size=size).hexdigest()


def _span_id(trace_id: str, run_id: str) -> str:
    return _digest(8, trace_id, run_id)


def begin(tracer: Tracer, run_id: str) -> TraceContext:
    """Place a new run under the current span, or at the root of a new trace."""
    parent = trace.get_current_span().get_span_context()
    trace_id = parent.trace_id if parent.is_valid else tracer.id_generator.generate_trace_id()
    parent_id = trace.format_span_id(parent.span_id) if parent.is_valid else None
    return _sampled(tracer, None, trace.format_trace_id(trace_id), run_id, parent_id)


def _sampled(
    tracer: Tracer, context: Context | None, trace_id: str, run_id: str, parent_id: str | None
) -> TraceContext:
    verdict = tracer.sampler.should_sample(
        context, int(trace_id, 16), "invoke_agent", trace.SpanKind.INTERNAL
    )
    return TraceContext(
        trace_id=trace_id,
        span_id=_span_id(trace_id, run_id),
        parent_span_id=parent_id,
        trace_state=verdict.trace_state.to_header() if verdict.trace_state else None,
        metadata={"sampled": verdict.decision is sampling.Decision.RECORD_AND_SAMPLE},
    )


def _was_started_by_outcome(state: RunState[Any]) -> bool:
    return bool(state.messages) and any(
        isinstance(one, BackgroundResult) for one in state.messages[0].content
    )


@attrs.frozen
class SpanPlace(IdGenerator):
    """The place of one run's span. As a generator of ids, it gives that span's."""

    _trace: TraceContext
    _trace_id: str
    _span_id: str
    _parent_id: str | None

    @classmethod
    def of(cls, tracer: Tracer, state: RunState[Any]) -> SpanPlace:
        stored, run_id = state.trace_context, state.run_id
        if stored.trace_id is None:  # whoever started the run did not trace
            stored = _sampled(
                tracer, Context(), _digest(16, run_id, state.created_at.timestamp()), run_id, None
            )
            above = None
        elif state.parent_id is None:
            # A run that an outcome started has the trace of the run that began it all, and goes under that.
            above = stored.span_id if _was_started_by_outcome(state) else stored.parent_span_id
        else:
            above = _span_id(stored.trace_id, state.parent_id)
        assert stored.trace_id is not None
        return cls(stored, stored.trace_id, _span_id(stored.trace_id, run_id), above)

    @property
    def sampled(self) -> bool:
        return bool(self._trace.metadata.get("sampled", True))

    def generate_trace_id(self) -> int:
        return int(self._trace_id, 16)

    def generate_span_id(self) -> int:
        return int(self._span_id, 16)

    def inside(self) -> Context:
        """The context for a child of the run's span."""
        return self._under(self._span_id)

    def _under(self, span_id: str) -> Context:
        header = self._trace.trace_state
        parent = trace.SpanContext(
            self.generate_trace_id(),
            int(span_id, 16),
            is_remote=False,
            trace_flags=trace.TraceFlags(trace.TraceFlags.SAMPLED if self.sampled else 0),
            trace_state=trace.TraceState.from_header([header] if header else []),
        )
        return trace.set_span_in_context(trace.NonRecordingSpan(parent), Context())

    def start_span(self, tracer: Tracer, name: str, start_time: int) -> trace.Span:
        """The run's span, with the id that its children have long been given as their parent's."""
        tracer = copy.copy(tracer)
        tracer.id_generator = self
        tracer.sampler = sampling.ALWAYS_ON if self.sampled else sampling.ALWAYS_OFF
        above = Context() if self._parent_id is None else self._under(self._parent_id)
        return tracer.start_span(name, above, start_time=start_time)
