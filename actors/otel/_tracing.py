"""The observer that makes the spans.

A run may sleep for days and go on in another process, so its span cannot be kept open. The spans of runs and waits are
written whole when their end is committed, with times from the journal and ids that `_lineage` derives. Only a model
or tool call has a live span. That is kept a moment past its end, until the event with its usage or result is stored.
"""

from __future__ import annotations

import contextlib
import datetime
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import trio
from opentelemetry import trace
from opentelemetry.sdk.trace import Tracer
from opentelemetry.trace import Span

from .. import RunState, Status
from .. import events as ev
from ..abc import Model, Observer, RemoteLoop
from ..messages import ToolCall
from ..records import TraceContext
from . import _attributes as attributes
from ._lineage import SpanPlace, begin

_NS_PER_MS = 1_000_000
# Runs whose finished work awaits its commit. One stays only if that commit was lost with a lease or a journal.
_MAX_UNRECORDED = 10_000


class _Finished(NamedTuple):
    span: Span
    at: int

    def end(self) -> None:
        self.span.end(self.at)


class Tracing(Observer):
    """Pass it as `open_runtime(observer=)`. A run's span is a child of the span that was current at its start.

    The spans of a run and of a wait are written when they end, by the runtime that records that end, so a
    sleeping run holds nothing here and a restart does not split its trace.

    Args:
        tracer_provider: An SDK provider; by default the global one. Until that is set, nothing is traced.
        content: Record messages, arguments, results, the text of errors and who decided.
    """

    def __init__(self, tracer_provider: trace.TracerProvider | None = None, *, content: bool = False) -> None:
        self._provider = tracer_provider
        self._content = content
        self._found: Tracer | None = None
        #: By run, then by call or None for the model: spans that wait for the usage or result in their event.
        self._unrecorded: dict[str, dict[str | None, _Finished]] = {}

    def _tracer(self) -> Tracer | None:
        if self._found is None:
            tracer = (self._provider or trace.get_tracer_provider()).get_tracer("actors")
            self._found = tracer if isinstance(tracer, Tracer) else None
        return self._found

    def trace(self, run_id: str) -> TraceContext | None:
        """Place the run in the current trace, and ask the sampler once for all of its life."""
        tracer = self._tracer()
        return None if tracer is None else begin(tracer, run_id)

    @contextlib.contextmanager
    def working(self, state: RunState[Any], work: ToolCall | Model | RemoteLoop) -> Iterator[None]:
        """Make the span of a tool call or a model call the current one."""
        span, key = self._start_work(state, work), work.id if isinstance(work, ToolCall) else None
        try:
            # An exception's text may hold secrets or withheld text, so only its type is recorded.
            with trace.use_span(span, record_exception=False, set_status_on_exception=False):
                yield
        except Exception as error:
            _fail(span, type(error).__name__)
            self._keep(state.run_id, key, span)
            raise
        except BaseException as error:
            _fail(span, "cancelled" if isinstance(error, trio.Cancelled) else type(error).__name__)
            span.end()
            raise
        self._keep(state.run_id, key, span)

    def _start_work(self, state: RunState[Any], work: ToolCall | Model | RemoteLoop) -> Span:
        if (tracer := self._tracer()) is None:
            return trace.INVALID_SPAN
        said = attributes.of_run(state) | attributes.of_work(work)
        kind = trace.SpanKind.INTERNAL if isinstance(work, ToolCall) else trace.SpanKind.CLIENT
        name = f"{said['gen_ai.operation.name']} {work.name}"
        span = tracer.start_span(name, SpanPlace.of(tracer, state).inside(), kind, said)
        if self._content and span.is_recording():
            span.set_attributes(attributes.content_of_work(state, work))
        return span

    def _keep(self, run_id: str, key: str | None, span: Span) -> None:
        if not span.is_recording():
            return
        kept = self._unrecorded.setdefault(run_id, {})
        if key in kept:
            kept[key].end()
        kept[key] = _Finished(span, time.time_ns())
        if len(self._unrecorded) > _MAX_UNRECORDED:
            self._end_unrecorded(next(iter(self._unrecorded)))

    def _end_unrecorded(self, run_id: str) -> None:
        for finished in self._unrecorded.pop(run_id, {}).values():
            finished.end()

    def committed(self, state: RunState[Any], events: Sequence[ev.Event]) -> None:
        """End the spans whose outcome is among `events`."""
        if (tracer := self._tracer()) is None or not events:
            return
        copied = isinstance(events[0], ev.RunStarted)  # only a fork is born with waits behind it
        for event in events:
            match event:
                case ev.ToolCompleted() | ev.ToolInterrupted() | ev.WaitOpened(position=None):
                    self._end_work(state.run_id, event.call_id, event)
                case ev.ToolPaused() | ev.ApprovalUpheld():
                    self._end_work(state.run_id, event.call_id, event)
                case ev.ModelCalled() | ev.ModelFailed() | ev.TurnStarted() | ev.ResultSubmitted():
                    self._end_work(state.run_id, None, event)
                case ev.HistoryCompacted() if event.model:  # a cut, or a summary by `write=`, calls no model
                    self._end_work(state.run_id, None, event)
                case ev.WaitClosed() if not copied:
                    self._write_wait(tracer, state, event)
                case ev.RunEnded():
                    self._end_unrecorded(state.run_id)
                    self._write_run(tracer, state, event)

    def _end_work(self, run_id: str, key: str | None, event: ev.Event) -> None:
        if (finished := self._unrecorded.get(run_id, {}).pop(key, None)) is None:
            return
        span = finished.span
        if isinstance(event, ev.ModelCalled | ev.ModelFailed | ev.HistoryCompacted):
            span.set_attributes(attributes.of_spending(event.usage, event.cost_usd))
        if isinstance(event, ev.HistoryCompacted):
            span.set_attribute("actors.summary", True)
        if self._content:
            span.set_attributes(attributes.content_of_outcome(event))
        if isinstance(event, ev.ModelFailed):
            _fail(span, "model_error", event.error if self._content else None)
        elif isinstance(event, ev.ToolCompleted) and event.is_error:
            _fail(span, "tool_error", attributes.error_of(event) if self._content else None)
        finished.end()
        if not self._unrecorded[run_id]:
            del self._unrecorded[run_id]

    def _write_wait(self, tracer: Tracer, state: RunState[Any], event: ev.WaitClosed) -> None:
        record = state.record(event.record_id)
        assert record is not None
        said = attributes.of_run(state) | {
            "gen_ai.tool.name": record.tool_name,
            "gen_ai.tool.call.id": record.call_id,
            "actors.wait.id": record.id,
            "actors.wait.kind": record.kind,
            "actors.wait.outcome": event.outcome,
        }
        if self._content and event.by is not None:
            said["actors.wait.decided_by"] = event.by
        inside, began = SpanPlace.of(tracer, state).inside(), _start_of(record.created_at)
        span = tracer.start_span(
            f"wait {record.kind} {record.tool_name}", inside, attributes=said, start_time=began
        )
        span.end(_end_of(event))

    def _write_run(self, tracer: Tracer, state: RunState[Any], event: ev.RunEnded) -> None:
        name = f"invoke_agent {state.agent}"
        span = SpanPlace.of(tracer, state).start_span(tracer, name, _start_of(state.created_at))
        span.set_attributes(attributes.of_run(state))
        span.set_attributes(attributes.of_spending(state.usage, state.cost_usd))
        span.set_attributes(
            {"gen_ai.operation.name": "invoke_agent", "actors.run.status": state.status.value}
        )
        if self._content and span.is_recording():
            span.set_attributes(attributes.content_of_run(state))
        if state.status in (Status.FAILED, Status.BUDGET_EXCEEDED):
            _fail(span, state.error_code or state.status.value, state.error if self._content else None)
        span.end(_end_of(event))


def _fail(span: Span, kind: str, text: str | None = None) -> None:
    """The first kind stays: an exception's type says more than the event that follows from it."""
    if "error.type" not in (getattr(span, "attributes", None) or {}):
        span.set_attribute("error.type", kind)
    span.set_status(trace.StatusCode.ERROR, text)


def _start_of(moment: datetime.datetime) -> int:
    return round(moment.timestamp() * 1000) * _NS_PER_MS


def _end_of(event: ev.Event) -> int:
    """The journal cuts times to the millisecond, and a span must not end before its children."""
    return (event.at + 1) * _NS_PER_MS
