"""A run's children and its mailbox, as its actor keeps them."""

from __future__ import annotations

import math
from typing import TypeVar

import trio

from .._core.change import Command
from .._core.state import State
from .child import Child, Letter
from .gate import GateTask
from .model_call import ModelCall, TurnCloser
from .tool_actor import ToolActor

C = TypeVar("C", bound=Child)


class Crew:
    """Letters are read into `commands` and `receipts`, which stay there until the actor has committed them."""

    nursery: trio.Nursery

    def __init__(self, size: int) -> None:
        self.address, self._mailbox = _open_mailbox(size)
        self.tools: dict[str, ToolActor] = {}
        self.gate: GateTask | None = None
        self.model: ModelCall | TurnCloser | None = None
        self.commands: list[Command[object]] = []
        self.receipts: list[trio.Event] = []
        #: The gate task that has just finished.
        self.ruled: GateTask | None = None
        self._listening = False

    @property
    def busy(self) -> bool:
        return bool(self.tools) or self.gate is not None or self.model is not None

    def children(self) -> list[Child]:
        return [child for child in (*self.tools.values(), self.gate, self.model) if child is not None]

    def answers(self, state: State) -> list[trio.Event]:
        return [
            answered for tool in self.tools.values() if tool.is_asking for answered in tool.answers(state)
        ]

    def spawn(self, child: C) -> C:
        self.nursery.start_soon(child.run, name=type(child).__name__)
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
        self._listening = True
        try:
            if deadline == math.inf:
                self._read(await self._mailbox.receive())
            else:
                with trio.CancelScope(deadline=deadline) as scope:
                    self._read(await self._mailbox.receive())
                if scope.cancelled_caught:
                    return self.collect()
        finally:
            self._listening = False
        if self.tools:
            # Results that came together are committed together.
            self.collect()
        return True

    def collect(self) -> bool:
        found = False
        try:
            while True:
                self._read(self._mailbox.receive_nowait())
                found = True
        except trio.WouldBlock:
            return found

    def _read(self, letter: Letter | None) -> None:
        if letter is None:
            return
        command, child, receipt = letter
        if child is not None and not self._forget(child):
            return
        if command is not None:
            self.commands.append(command)
        if receipt is not None:
            self.receipts.append(receipt)

    def _forget(self, child: Child) -> bool:
        """False for a child that was given up: its work has been dealt with."""
        if child.fault is not None:
            raise child.fault
        if child is self.model:
            self.model = None
        elif child is self.gate:
            self.ruled, self.gate = self.gate, None
        elif isinstance(child, ToolActor) and self.tools.get(child.call.call_id) is child:
            del self.tools[child.call.call_id]
        else:
            return False
        return True

    def give_up(self) -> None:
        """Wait for no child any longer. What one still reports is dropped."""
        if self.busy:
            for child in self.children():
                child.abandon()
            self.tools, self.gate, self.model = {}, None, None
        self.receipts.clear()

    def close(self) -> None:
        self.give_up()
        self._mailbox.close()


_open_mailbox = trio.open_memory_channel[Letter | None]
