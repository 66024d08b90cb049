"""A task that does one piece of a run's work, and the mailbox through which it reports."""

from __future__ import annotations

import contextlib
import logging
import threading
from typing import Any

import attrs
import trio

from .._core.change import Command
from .._core.ending import failure
from .._core.errors import JournalError
from .._core.messages import Progress, ReasoningDelta, TextDelta
from .._core.state import State
from .._define.agent import Agent
from .environment import Environment
from .host_calls import contain
from .ledger import Head
from .live import Live, Said

logger = logging.getLogger("actors")


@attrs.define(eq=False)
class Letter:
    """From a child to its run's actor. `receipt` is set once a commit has covered it."""

    command: Command[object] | None
    exited: Child | None = None
    receipt: trio.Event | None = None


class Post:
    """What a run's children have of its actor: its mailbox, and the state that was last committed."""

    __slots__ = ("_live", "_send", "agent", "env", "head", "history")

    def __init__(self, env: Environment, head: Head, send: trio.MemorySendChannel[Letter | None]) -> None:
        self.env = env
        self.head = head
        self.agent: Agent[Any] | None = None
        #: The session's earlier messages, read once for each waking.
        self.history: Any = None
        self._send = send
        self._live: Live | None = None

    async def send(self, letter: Letter) -> bool:
        """False if the actor is gone."""
        try:
            try:
                self._send.send_nowait(letter)
            except trio.WouldBlock:
                # The actor reads its mailbox or closes it, so this needs no deadline.
                with trio.CancelScope(shield=True):
                    await self._send.send(letter)
        except trio.BrokenResourceError:
            return False
        return True

    async def commit(self, command: Command[object] | None) -> State:
        """Have the command committed, and learn that the run still goes on here. If not, wait to be cancelled."""
        receipt = trio.Event()
        await self.send(Letter(command, receipt=receipt))
        await receipt.wait()
        state: State = self.head.state
        return state

    def report(self, progress: Progress) -> None:
        """`say`, from any thread."""
        if threading.get_ident() == self.env.thread:
            self.say(0, progress)
        else:
            with contextlib.suppress(trio.RunFinishedError):
                self.env.token.run_sync_soon(self.say, 0, progress)

    def say(self, offset: int, item: TextDelta | ReasoningDelta | Progress) -> None:
        if self.head.state is not None:
            if self._live is None:
                self._live = self.env.live(self.head.log, self.head.state.identity)
            self._live.add(Said(self.head.state.next_seq, offset, item))


class Child:
    def __init__(self, post: Post, state: State) -> None:
        self.post = post
        self.state = state
        self.scope = trio.CancelScope()
        self.cancelled = False
        #: Set if it could not read the journal. The run is then left for another try.
        self.fault: JournalError | None = None

    async def work(self) -> Command[object] | None:
        """Do the work inside `scope`, and give what came of it."""
        raise NotImplementedError

    def cancel(self) -> None:
        self.cancelled = True
        self.scope.cancel()

    def abandon(self) -> None:
        """Its actor will wait no longer."""
        self.cancel()

    @trio.lowlevel.enable_ki_protection
    async def run(self) -> None:
        try:
            command = await self.work()
        except BaseException as error:
            contain(error)
            logger.exception("run %s failed", self.state.run_id)
            command = failure(f"the run's own code raised {type(error).__name__}", "internal_error")
        await self.post.send(Letter(command, self))
