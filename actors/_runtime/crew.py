"""A run's children and its mailbox, as its actor keeps them."""

from __future__ import annotations

import math
from typing import TypeVar

import trio

from .._core.change import Command
from .._core.state import State
from .child import Child, Letter
from .environment import Environment
from .gate import GateTask
from .model_call import ModelCall, TurnCloser
from .tool_actor import ToolActor

C = TypeVar("C", bound=Child)


class Crew:
    """Letters are read into `commands` and `receipts`, which stay there until the actor has committed them.

    Each child has a cancel scope of its own, and `close` cancels those that are left. They are tasks of the
    runtime's nursery, so one that ignores its cancel does not hold up its run's actor.
    """

    address: trio.MemorySendChannel[Letter | None]

    def __init__(self, env: Environment) -> None:
        self.address, self._mailbox = trio.open_memory_channel(env.limits.mailbox)
        self._alarms = env.alarms
        self._nursery = env.nursery
        #: All that have yet to report, and the same by kind.
        self.children: list[Child] = []
        self.tools: dict[str, ToolActor] = {}
        self.gate: GateTask | None = None
        self.model: ModelCall | TurnCloser | None = None
        self.commands: list[Command[object]] = []
        self.receipts: list[trio.Event] = []
        #: The gate task that has just finished.
        self.ruled: GateTask | None = None
        self._listening = False

    def answers(self, state: State) -> list[trio.Event]:
        found = []
        for tool in self.tools.values():
            if tool.asks:
                found += tool.answers(state)
        return found

    def spawn(self, child: C) -> C:
        self._nursery.start_soon(child.run, name=type(child).__name__)
        self.children.append(child)
        return child

    def ring(self) -> None:
        """End `listen`. An actor that is not listening looks at everything before it listens again."""
        if self._listening:
            self._listening = False
            try:
                self.address.send_nowait(None)
            except trio.WouldBlock:
                return

    async def listen(self, deadline: float) -> bool:
        """Wait for a letter or a ring, and read the mailbox. False if the deadline came first."""
        alarm = None if deadline == math.inf else self._alarms.set(deadline, self.ring)
        self._listening = True
        try:
            letter = await self._mailbox.receive()
        finally:
            self._listening = False
            in_time = alarm is None or self._alarms.clear(alarm)
        if letter is not None:
            self._read(letter)
        if self.tools or not in_time:
            # Results that came together are committed together.
            in_time |= self.collect()
        return in_time or letter is not None

    def collect(self) -> bool:
        """Read the mailbox without waiting. False if it held no letter."""
        found = False
        try:
            while True:
                if (letter := self._mailbox.receive_nowait()) is not None:
                    self._read(letter)
                    found = True
        except trio.WouldBlock:
            return found

    def _read(self, letter: Letter) -> None:
        if (child := letter.exited) is not None:
            if child.fault is not None:
                raise child.fault
            if child not in self.children:
                return  # it was given up, and its work has been dealt with
            self._forget(child)
        if letter.command is not None:
            self.commands.append(letter.command)
        if letter.receipt is not None:
            self.receipts.append(letter.receipt)

    def _forget(self, child: Child) -> None:
        self.children.remove(child)
        if child is self.model:
            self.model = None
        elif isinstance(child, ToolActor):
            del self.tools[child.call.call_id]
        else:
            self.ruled, self.gate = self.gate, None

    def give_up(self) -> None:
        """Wait for no child any longer. What one still reports is dropped."""
        if self.children:
            for child in self.children:
                child.abandon()
            self.children, self.tools, self.gate, self.model = [], {}, None, None
        self.receipts.clear()

    def close(self) -> None:
        self.give_up()
        self._mailbox.close()
