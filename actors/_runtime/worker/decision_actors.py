"""The approval actor and the input actor, through which people's decisions reach a run.

A decision is committed before its run hears of it, and not by the run. So it never waits for user code, a slot
or a busy run, and it works the same when the run sleeps or is awake in another process. Requests travel the other
way through the journal alone: the host's cursors read them there, so no run ever waits for a slow host.
"""

from __future__ import annotations

from typing import NamedTuple

import trio

from ..._core.data.errors import JournalError
from ..._core.data.records import Record
from ..._core.decide.ending import heeded
from ..._core.decide.waits import Amend, Decide
from ..._core.fold.call import Wait
from ..._core.fold.record_ids import run_of
from ..._core.fold.record_views import record_of
from ..channels import ReplyChannel, send, waiting_in
from ..effects.slot import Slot
from ..run.messages import Decided
from ..store.store import Store
from ..store.writer import CLOSED
from .supervisor import Supervisor


class _Decision(NamedTuple):
    command: Decide | Amend
    run_id: str
    #: That of the run which the decision's maker was shown, if it is known.
    identity: int | None
    reply: ReplyChannel[Wait | Exception]


class DecisionActor:
    """A runtime has two: the approval actor, and the input actor for answers and outside results.

    It owns the decisions that are on their way. It receives each from the host, and commits it. Then it sends
    `Decided` to the run's actor, if the run is awake here, and the outcome to the host.
    """

    def __init__(self, store: Store, supervisor: Supervisor, size: int) -> None:
        self._store = store
        self._supervisor = supervisor
        self._address, self._mailbox = trio.open_memory_channel[_Decision](size)
        self._slots = trio.CapacityLimiter(size)

    async def submit(self, command: Decide | Amend, identity: int | None) -> Record:
        """The record once the decision is committed. If cancelled, it is committed whole or not at all."""
        reply: ReplyChannel[Wait | Exception] = ReplyChannel()
        await trio.lowlevel.checkpoint_if_cancelled()
        try:
            await send(self._address, _Decision(command, run_of(command.record_id), identity, reply))
        except trio.BrokenResourceError:
            raise JournalError(CLOSED) from None
        outcome = await reply.receive()
        if isinstance(outcome, Exception):
            raise outcome
        return record_of(outcome)

    @trio.lowlevel.enable_ki_protection
    async def run(self) -> None:
        try:
            async with trio.open_nursery() as nursery:
                while True:
                    slot = await Slot.once_free(self._slots)
                    [decision] = waiting_in(self._mailbox, most=1) or [await self._mailbox.receive()]
                    # Each has a task of its own, so that their commits are stored as a group.
                    nursery.start_soon(self._commit, decision, slot, name="decision")
        finally:
            for decision in waiting_in(self._mailbox):
                decision.reply.send(JournalError(CLOSED))
            self._mailbox.close()

    @trio.lowlevel.enable_ki_protection
    async def _commit(self, decision: _Decision, slot: Slot) -> None:
        command, run_id, identity, reply = decision
        outcome: Wait | Exception = JournalError(CLOSED)
        try:
            outcome = await self._store.transact(
                lambda change: command.decide(heeded(change, run_id, identity)), not_waking=run_id
            )
            self._supervisor.tell(run_id, Decided(command.record_id))
        except Exception as error:
            outcome = error
        finally:
            slot.release()
            reply.send(outcome)
