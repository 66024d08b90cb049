"""A run actor's account of its children: which are at work, and what they have reported and wait to hear."""

from __future__ import annotations

from collections import deque
from typing import assert_never

from ..._core.data.append_only import EMPTY_MAP, AppendOnlyMap
from ..._core.decide.change import Command
from ..._core.decide.plan import HEAD_OF_LINE, NO_LINE, Ruling
from ..._core.decide.steps import CutOff
from ..._core.fold.call import Wait
from ..._core.fold.state import State
from ..channels import ReplyChannel
from ..effects.reports import (
    Ask,
    GateEnded,
    GiveUpAsking,
    Invocation,
    ModelEnded,
    Report,
    ToCommit,
    ToolEnded,
)


class Children:
    """Only the run's actor touches this. The children themselves have nothing of it but its mailbox."""

    def __init__(self) -> None:
        #: The calls that have a tool actor, and whether there is a model call or a gate.
        self.tools: set[str] = set()
        self.has_model = self.has_gate = False
        #: What they have reported and the actor has yet to commit.
        self.commands: list[Command[object]] = []
        self.rulings: dict[str, Ruling] = {}
        self.invocations: dict[str, Invocation] = {}
        self.line = NO_LINE
        self.cut_off: CutOff | None = None
        #: The children that wait for a commit.
        self.recording: list[ReplyChannel[State]] = []
        #: The questions to look at after the next commit, and by record those that are known to wait.
        self._asks: deque[Ask] = deque()
        self._unanswered: dict[str, Ask] = {}
        self._records_seen: AppendOnlyMap[Wait] = EMPTY_MAP
        self._is_cancelled = False

    @property
    def tool_slots_wanted(self) -> int:
        """The most that the next plan can use."""
        return 0 if self.has_gate else len(self.rulings) + min(self.line.calls.bit_count(), HEAD_OF_LINE)

    def hear(self, report: Report) -> None:
        match report:
            case ToolEnded(call_id=call_id) if call_id in self.tools:
                self.tools.remove(call_id)
            case ModelEnded() if self.has_model:
                self.has_model, self.cut_off = False, report.cut_off
            case GateEnded():
                self.has_gate = False
                self.rulings |= report.rulings
                self.invocations |= report.invocations
            case ToCommit(reply=reply):
                self.recording.append(reply)
            case Ask() if not self._is_cancelled:
                self._asks.append(report)
            case GiveUpAsking() if not self._is_cancelled:
                pass
            case Ask(reply=reply):
                reply.send(None)
                return
            case ToolEnded() | ModelEnded() | GiveUpAsking():
                # It was given up, or only stopped asking because it was cancelled.
                return
            case _:
                assert_never(report)
        if report.command is not None:
            self.commands.append(report.command)

    def reply(self, state: State, *, has_slot: bool) -> bool:
        """After a commit of a run that goes on here: let those that waited for it, or for an answer, go on.

        A tool that gets its answer is at work again. True if one is kept waiting because the run lacks its slot.
        """
        for reply in self.recording:
            reply.send(state)
        self.recording.clear()
        if self._unanswered:
            moved = state.records.put_since(self._records_seen)
            self._asks += [self._unanswered.pop(name) for name in moved if name in self._unanswered]
        self._records_seen = state.records
        while self._asks:
            ask = self._asks[0]
            request = ask.command.request
            call = state.calls.get(request.call_id)
            wait = None if call is None else state.records.get(call.asks.get(str(request.position), ""))
            if wait is not None and wait.closed is None:
                self._unanswered[wait.id] = ask
            elif has_slot:
                ask.reply.send(wait)
            else:
                return True
            self._asks.popleft()
        return False

    def cancelled(self) -> None:
        """Their scope has been cancelled. A thread that asks is out of its reach, and is told by the reply."""
        self._is_cancelled, self.has_gate = True, False
        self.recording.clear()
        for ask in (*self._asks, *self._unanswered.values()):
            ask.reply.send(None)
        self._asks.clear()
        self._unanswered.clear()
