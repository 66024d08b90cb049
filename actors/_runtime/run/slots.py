"""The slots that a run's actor holds: its own while the run works, and those of the tools that it is about to start.

The plan cannot take a slot, so the actor takes what is free before it plans, and gives back what is left over
after it has committed. Where the plan lacks one, a child queues for it, so that the actor stays free to hear a cancel.
"""

from __future__ import annotations

from collections.abc import Callable

import trio

from ..channels import tell
from ..effects.slot import Slot
from .environment import Environment
from .messages import Message, SlotTaken


class HeldSlots:
    def __init__(self, env: Environment, own: Slot | None, on_release: Callable[[], None]) -> None:
        self._env = env
        self._on_release = on_release
        self.own = own
        self.for_tools: list[Slot] = []
        #: For each child that queues, whether it does so for a tool's slot.
        self._queueing: set[bool] = set()

    def take_free(self, tools: int) -> None:
        self.own = self.own or Slot.if_free(self._env.run_slots)
        while len(self.for_tools) < tools and (slot := Slot.if_free(self._env.services.tool_slots)):
            self.for_tools.append(slot)

    def keep(self, *, own: bool, tools: int) -> None:
        while len(self.for_tools) > tools:
            self.for_tools.pop().release()
        if self.own is not None and not own:
            self.own.release()
            self.own = None
            self._on_release()

    def queue(self, nursery: trio.Nursery, mailbox: trio.MemorySendChannel[Message]) -> None:
        """Have a child queue for the run's own slot or, if that is held, for a tool's."""
        if (is_for_tool := self.own is not None) not in self._queueing:
            self._queueing.add(is_for_tool)
            nursery.start_soon(self._queue, mailbox, is_for_tool, name="queue for a slot")

    @trio.lowlevel.enable_ki_protection
    async def _queue(self, mailbox: trio.MemorySendChannel[Message], is_for_tool: bool) -> None:
        slot = await Slot.once_free(self._env.services.tool_slots if is_for_tool else self._env.run_slots)
        if not tell(mailbox, SlotTaken(slot, is_for_tool)):
            slot.release()
            self._on_release()

    def add(self, taken: SlotTaken) -> None:
        self._queueing.remove(taken.is_for_tool)
        if taken.is_for_tool:
            self.for_tools.append(taken.slot)
        else:
            self.keep(own=False, tools=len(self.for_tools))
            self.own = taken.slot
