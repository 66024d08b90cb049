"""A run actor's account of its children: which are at work, and what they have reported and wait to hear."""

from __future__ import annotations

from typing import assert_never

from ..._core.decide.change import Command
from ..._core.decide.plan import Ruling
from ..._core.decide.steps import CutOff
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
        self.cut_off: CutOff | None = None
        #: The children that wait for a commit, and the questions that wait for an answer.
        self.recording: list[ReplyChannel[State]] = []
        self._asks: list[Ask] = []
        self._is_cancelled = False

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
        for ask in self._asks[:]:
            request = ask.command.request
            call = state.calls.get(request.call_id)
            wait = None if call is None else state.wait(call.asks.get(str(request.position), ""))
            if wait is None or wait.closed is not None:
                if not has_slot:
                    return True
                self._asks.remove(ask)
                ask.reply.send(wait)
        return False

    def cancelled(self) -> None:
        """Their scope has been cancelled. A thread that asks is out of its reach, and is told by the reply."""
        self._is_cancelled, self.has_gate = True, False
        self.recording.clear()
        while self._asks:
            self._asks.pop().reply.send(None)
