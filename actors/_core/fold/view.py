"""`RunState`: a run as its user sees it."""

from __future__ import annotations

import datetime
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Generic, Literal, TypeVar

from ..data import events as ev
from ..data.append_only import Copies
from ..data.frozen import changed
from ..data.lifecycle import Status
from ..data.messages import Message, ToolCall, ToolResult, Usage, detached
from ..data.records import Record, TraceContext
from ..data.values import JsonObject, copied
from . import state_map
from .call import Call
from .record_views import moment, record_of
from .run import fold
from .stages import DONE, WAITING
from .state import State

Output_co = TypeVar("Output_co", covariant=True)


class RunState(Generic[Output_co]):
    """A run at one point of its history: the fold of its events so far. It never changes."""

    __slots__ = ("_offered", "_state", "_typed")

    def __init__(
        self, state: State, typed: Output_co | None = None, offered: frozenset[str] = frozenset()
    ) -> None:
        assert not state.is_brief
        self._state = state
        self._typed = typed
        #: At the gate, the names of the tools on offer. A `Policy` holds its own names against them.
        self._offered = offered

    @staticmethod
    def from_events(events: Iterable[ev.Event]) -> RunState[Any] | None:
        """Fold a history or any prefix of one. No events give None; one out of order is a `JournalError`."""
        state = fold(events)
        return None if state is None else RunState(state)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RunState) and self._state == other._state

    def __repr__(self) -> str:
        detail = f" error={self.error!r}" if self.error else f" output={self.output!r}" if self.output else ""
        return f"<RunState {self.run_id} of {self.agent}: {self.status}{detail}>"

    @property
    def run_id(self) -> str:
        """The run's id."""
        return self._state.run_id

    @property
    def identity(self) -> int:
        """A number that tells the run from any other that has had, or will have, its id."""
        return self._state.identity

    @property
    def owner(self) -> str | None:
        """What was passed as `owner=`. A sub-agent's run has its parent's."""
        return self._state.owner

    @property
    def agent(self) -> str:
        """The name of its agent."""
        return self._state.agent

    @property
    def session_id(self) -> str:
        """Its session. A run that named none is its own."""
        return self._state.session_id

    @property
    def parent_id(self) -> str | None:
        """For a sub-agent or a background call, the run that called it."""
        return None if self._state.parent is None else self._state.parent.run_id

    @property
    def in_background(self) -> bool:
        """Whether it is the run of a background call."""
        return self._state.parent is not None and self._state.parent.in_background

    @property
    def is_guarded(self) -> bool:
        """Whether it is the run of a call of `runtime.guard`."""
        return self._state.is_guarded

    @property
    def metadata(self) -> JsonObject:
        """What was passed as `metadata=`. A sub-agent's run has its parent's."""
        return dict(copied(self._state.metadata))

    @property
    def trace_context(self) -> TraceContext:
        """The trace that the run belongs to. It is empty unless an observer gave one."""
        return TraceContext(**copied(self._state.trace or {}))

    @property
    def created_at(self) -> datetime.datetime:
        """The time of the first event."""
        return moment(self._state.created_at)

    @property
    def updated_at(self) -> datetime.datetime:
        """The time of the latest event."""
        return moment(self._state.updated_at)

    @property
    def status(self) -> Status:
        """Where the run stands."""
        return self._state.status

    @property
    def output(self) -> str | None:
        """The text of the final answer, once the run has completed."""
        end = self._state.end
        return end.output if isinstance(end, ev.RunCompleted) else None

    @property
    def structured_output(self) -> Output_co | None:
        """The final answer as the agent's `output=` type; as JSON where the agent is not at hand."""
        end = self._state.end
        if self._typed is None and isinstance(end, ev.RunCompleted):
            structured: Output_co | None = copied(end.structured)
            return structured
        return self._typed

    @property
    def error(self) -> str | None:
        """Why the run failed or exceeded its budget, or the reason given for its cancel."""
        return self._ending("reason")

    @property
    def error_code(self) -> str | None:
        """A stable code for `error`. A `Halt` gives its own."""
        return self._ending("code")

    def _ending(self, field: Literal["reason", "code"]) -> str | None:
        stop = self._state.stop
        if stop is None or self._state.end is None or stop.status is Status.COMPLETED:
            return None
        return stop.reason if field == "reason" else stop.code

    @property
    def messages(self) -> Sequence[Message]:
        """This run's messages. `runtime.session_messages` has the whole conversation."""
        return Copies(self._state.messages, detached)

    @property
    def steps(self) -> int:
        """How often the model has replied."""
        return self._state.steps

    @property
    def calls_made(self) -> int:
        """How many tool calls the model has made, those that a provider ran itself included."""
        return self._state.calls_made + self._state.hosted_calls

    @property
    def usage(self) -> Usage:
        """Tokens spent, by failed calls and finished sub-agents too."""
        return self._state.usage

    @property
    def cost_usd(self) -> float | None:
        """US dollars spent, or None once the price of any call is unknown."""
        return self._state.cost_usd

    @property
    def pending(self) -> list[Record]:
        """This run's waiting records. `runtime.pending(run_id=)` adds those of its sub-agents."""
        return [record_of(wait) for wait in self._state.open_waits()]

    def record(self, id: str) -> Record | None:
        """One of this run's records, waiting or decided."""
        wait = self._state.records.get(id)
        return None if wait is None else record_of(wait)

    @property
    def open_calls(self) -> list[ToolCall]:
        """The calls that have no result yet, each under the runtime's id."""
        calls = self._state.calls.values()
        return [ToolCall(one.name, copied(one.arguments), one.call_id) for one in calls if one.result is None]

    @property
    def results(self) -> list[ToolResult]:
        """The results that the latest step has so far, in call order. For a batch, these are its outcome."""
        results = (call.result for call in self._state.calls.values() if call.result is not None)
        return [changed(result, content=copied(result.content)) for result in results]

    @property
    def approvals(self) -> Mapping[str, bool]:
        """For each call whose approval was decided, whether it was given."""
        return self._state.approvals

    @property
    def tool_calls(self) -> JsonObject:
        """The lifecycle of the latest step's calls, as `{"calls": {id: entry}}`."""
        return {"calls": {call_id: _entry(call) for call_id, call in self._state.calls.items()}}

    @property
    def map(self) -> JsonObject:
        """The state map: what tools keep, and `tool_calls` under `__runtime.tool_call_states`."""
        entries = {key: state_map.readable(value) for key, value in self._state.map.items()}
        return {state_map.CALL_STATES: self.tool_calls, **entries}

    @property
    def outbox(self) -> dict[str, Literal["executing", "parked", "ready", "submitted"]]:
        """For a loop that a provider runs, where each call of the latest step stands."""
        if self._state.turn is None:
            return {}
        return {call_id: _outbox_entry(call) for call_id, call in self._state.calls.items()}

    @property
    def finish_rejections(self) -> int:
        """How many final answers did not fit the agent's `output=`."""
        return self._state.finish_rejections

    @property
    def next_seq(self) -> int:
        """The number of events so far."""
        return self._state.next_seq


def _outbox_entry(call: Call) -> Literal["executing", "parked", "ready", "submitted"]:
    if call.stage is DONE:
        return "submitted" if call.submitted else "ready"
    return "parked" if call.stage is WAITING else "executing"


def _entry(call: Call) -> JsonObject:
    resume = call.resume and {key: value for key, value in vars(call.resume).items() if key != "images"}
    optional = {
        "suspension_id": call.suspension_id,
        "suspension_reason": call.suspension_reason,
        "resume_input": copied(resume),
    }
    return {
        "call_id": call.call_id,
        "tool_name": call.name,
        "arguments": copied(call.arguments),
        "status": call.status,
        "updated_at": call.updated_at,
        "resume_mode": call.mode,
        **{key: value for key, value in optional.items() if value is not None},
    }
