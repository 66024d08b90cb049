"""The approval actor and the input actor: each carries decisions into the journal, by id.

They are two of one kind. The commit itself wakes the run, and the host's cursors read requests from the
journal, so nothing here ever waits for a run or for a host.
"""

from __future__ import annotations

import attrs
import trio

from .._core.errors import AlreadyDecided, JournalError
from .._core.record_ids import run_of
from .._core.record_views import record_of
from .._core.records import Record
from .._core.state import Wait
from .._core.waits import Amend, Decide
from .ledger import Ledger
from .slots import Slots
from .writer import CLOSED


@attrs.define(eq=False)
class _Errand:
    run_id: str
    identity: int | None
    command: Decide | Amend
    done: trio.Event = attrs.field(factory=trio.Event)
    outcome: Wait | Exception | None = None


class Desk:
    def __init__(self, ledger: Ledger, size: int) -> None:
        self._ledger = ledger
        self._send, self._receive = trio.open_memory_channel[_Errand](size)
        self._slots = Slots(size)

    async def submit(self, command: Decide | Amend, identity: int | None) -> Record:
        """The record once the decision is committed. If cancelled, it is committed whole or not at all."""
        errand = _Errand(run_of(command.record_id), identity, command)
        await trio.lowlevel.checkpoint_if_cancelled()
        try:
            try:
                self._send.send_nowait(errand)
            except trio.WouldBlock:
                await self._send.send(errand)
        except trio.BrokenResourceError:
            raise JournalError(CLOSED) from None
        await errand.done.wait()
        if not isinstance(errand.outcome, Wait):
            raise errand.outcome or JournalError(CLOSED)
        return record_of(errand.outcome)

    @trio.lowlevel.enable_ki_protection
    async def run(self) -> None:
        errand = None
        try:
            async with trio.open_nursery() as nursery:
                while True:
                    errand = self._next() or await self._receive.receive()
                    if not self._slots.take():
                        await self._slots.wait()
                    if self._ledger.writer.immediate is None:
                        # Each in a task of its own, so that their commits group.
                        nursery.start_soon(self._carry, errand)
                    else:
                        await self._carry(errand)
                    errand = None
        finally:
            while (errand := errand or self._next()) is not None:
                errand.done.set()
                errand = None
            self._receive.close()

    def _next(self) -> _Errand | None:
        try:
            return self._receive.receive_nowait()
        except trio.WouldBlock:
            return None

    @trio.lowlevel.enable_ki_protection
    async def _carry(self, errand: _Errand) -> None:
        try:
            outcome: Wait | AlreadyDecided = await self._ledger.decide(
                errand.run_id, errand.command, errand.identity
            )
            errand.outcome = outcome
        except Exception as error:
            errand.outcome = error
        finally:
            self._slots.give()
            errand.done.set()
