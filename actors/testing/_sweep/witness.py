"""What a trial really did, seen from outside the runtime, to be held against what the journal says."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import trio

from ..._core.data import events as ev
from ..._core.data.promises import APPROVAL, CANCEL, ONCE, ONE_RESULT, SLEEP, broken_promises
from ..._core.data.values import Json, same
from ..._define.context import ToolContext
from ..._define.tool import AnyTool


class Witness:
    def __init__(self) -> None:
        #: How often each tool's body was entered, and the bodies that have not been left.
        self.entered = Counter[str]()
        self.running: list[str] = []
        #: What bodies raised, each with the name of its tool and call.
        self.raised: list[tuple[str, BaseException]] = []
        self.tasks: set[trio.lowlevel.Task] = set()
        self._stored: list[ev.Event] = []
        self._entries: defaultdict[tuple[str, str], int] = defaultdict(int)
        self._broken: list[str] = []

    def stored(self, events: Sequence[ev.Event]) -> None:
        self._stored += events

    def enter(self, tool: AnyTool, context: ToolContext[Any], arguments: Json) -> None:
        """A body is entered. All that allows this must be in the journal by now."""
        call = (context.run_id, context.call_id)
        self.entered[tool.name] += 1
        self._entries[call] += 1
        own = [one for one in self._stored if (one.run_id, getattr(one, "call_id", None)) == call]
        starts = [one for one in own if isinstance(one, ev.ToolStarted)]
        name = f"the body of {tool.name} ({context.call_id})"
        if self._entries[call] > len(starts):
            self._broken.append(
                f"{ONCE}: {name} was entered {self._entries[call]} times, with {len(starts)} starts stored"
            )
        elif not same(arguments, starts[-1].arguments):
            self._broken.append(f"{APPROVAL}: {name} got {arguments!r:.200}, which is not what was stored")
        if tool.approval is True and not any(
            isinstance(one, ev.ApprovalDecided) and one.approved for one in own
        ):
            self._broken.append(f"{APPROVAL}: {name} was entered with no approval stored")

    def broken(self, histories: Mapping[str, Sequence[ev.Event]]) -> Iterator[str]:
        """What is amiss once the trial is over."""
        yield from self._broken
        for run_id, history in histories.items():
            yield from (f"{said} (run {run_id})" for said in broken_promises(history))
            if not isinstance(history[-1], ev.RunEnded):
                yield f"{CANCEL if _was_stopped(history) else ONE_RESULT}: the run {run_id} has not ended"
        for event in self._stored:
            if list(histories.get(event.run_id, ())[event.seq : event.seq + 1]) != [event]:
                yield f"{SLEEP}: event {event.seq} of {event.run_id} was stored, and is now lost or changed"


def _was_stopped(history: Sequence[ev.Event]) -> bool:
    return any(isinstance(event, ev.StopRequested) for event in history)
