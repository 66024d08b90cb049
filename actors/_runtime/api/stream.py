"""`run.stream()`: a run's events, with its live text and progress in their places among them."""

from __future__ import annotations

from collections import deque
from collections.abc import Awaitable, Callable
from typing import TypeAlias

import trio

from ..._core.data import events as ev
from ..._core.data.messages import Progress, Reasoning, ReasoningDelta, Text, TextDelta, TextReset
from ..effects.live import Live, Said
from ..store.store import Store
from .cursors import Cursor, RunEvents

StreamItem: TypeAlias = ev.Event | TextDelta | ReasoningDelta | TextReset | Progress

#: The most items that a reader is given before other tasks have had a turn.
_STEPS_IN_A_ROW = 32


class Stream(Cursor[StreamItem]):
    """Whatever of a reply's text was not seen live is made up from its event, just before that event.

    So the deltas always add up to the reply: for a late or slow reader, in another process, and when
    guardrails held the text back.
    """

    def __init__(self, store: Store, run_id: str, identity: int, live: Live, after: str | int | None) -> None:
        self._events = RunEvents(store, run_id, identity, after)
        super().__init__(store, self._events._position, self._events._suffix)
        self._live = live
        #: How many items have been yielded since the last event.
        self._since_event = 0
        self._heard = 0
        self._said: deque[Said] = deque()
        self._ready: deque[StreamItem] = deque()
        self._shown: dict[type, list[str]] = {TextDelta: [], ReasoningDelta: []}
        self._length: dict[type, int] = {TextDelta: 0, ReasoningDelta: 0}

    def _next(self) -> StreamItem | None:
        while not self._ready:
            if not self._said and self._heard != self._live.count:
                self._said, self._heard = deque(self._live.since(self._heard)), self._live.count
            if self._said and self._said[0].seq <= self._position + 1:
                self._hear(self._said.popleft())
            elif (event := self._events._next()) is not None:
                self._complete(event)
            else:
                self._closed = self._events._closed
                return None
        item = self._ready.popleft()
        if isinstance(item, ev.Event):
            self._position, self._since_event = item.seq, 0
        else:
            self._since_event += 1
        return item

    async def __anext__(self) -> StreamItem:
        """Every step can be cancelled. Within a reply not every step gives way, so a reader can catch up at once."""
        if self._since_event % _STEPS_IN_A_ROW:
            await trio.lowlevel.checkpoint_if_cancelled()
            woken = self._events.woken
            if (item := await self._next_in_memory(woken.fire, lambda: woken.next().wait())) is not None:
                return item
        return await super().__anext__()

    async def _next_in_memory(
        self, wake: Callable[[], None], woken: Callable[[], Awaitable[None]]
    ) -> StreamItem | None:
        """Live text goes from the model's task to the reader's directly. Only reading the log takes Trio."""
        store = self._store
        while not self._closed and not store.closed:
            if (item := self._next()) is not None:
                return item
            cached = store.pin(self._events._run_id)
            cached.watchers.append(wake)
            self._live.watchers.append(wake)
            try:
                if self._closed or cached.fault or self._events.must_read(cached):
                    break
                await woken()
            finally:
                self._live.watchers.remove(wake)
                cached.watchers.remove(wake)
                store.unpin(cached)
        return None

    def _hear(self, said: Said) -> None:
        item = said.item
        if said.seq <= self._position:
            return
        if isinstance(item, Progress):
            self._ready.append(item)
            return
        if said.offset == 0 and self._length[type(item)]:
            self._reset()
        if said.offset == self._length[type(item)]:
            self._show(item)

    def _show(self, delta: TextDelta | ReasoningDelta) -> None:
        self._shown[type(delta)].append(delta.text)
        self._length[type(delta)] += len(delta.text)
        self._ready.append(delta)

    def _forget(self) -> None:
        for kind in self._shown:
            self._shown[kind], self._length[kind] = [], 0

    def _reset(self) -> None:
        if any(self._length.values()):
            self._ready.append(TextReset())
        self._forget()

    def _complete(self, event: ev.Event) -> None:
        match event:
            case ev.ModelCalled(content=content):
                reasoning = "".join(part.text for part in content if isinstance(part, Reasoning))
                self._make_up("".join(part.text for part in content if isinstance(part, Text)), reasoning)
            case ev.RunCompleted(guardrail=str()):
                self._make_up(event.output)
            case ev.RunEnded(streamed=streamed) if streamed:
                self._make_up(streamed)
            case ev.ModelFailed():
                self._reset()
        self._ready.append(event)

    def _make_up(self, text: str, reasoning: str = "") -> None:
        if not text.startswith("".join(self._shown[TextDelta])):
            self._reset()
        thought = "".join(self._shown[ReasoningDelta])
        if reasoning != thought and reasoning.startswith(thought):
            self._show(ReasoningDelta(reasoning[len(thought) :]))
        if rest := text[self._length[TextDelta] :]:
            self._show(TextDelta(rest))
        self._forget()

    async def _fetch(self) -> None:
        # Something may have been said since `_next` looked, if the caller has given way to other tasks.
        if not self._closed and (self._said or self._heard == self._live.count):
            woken = self._events.woken
            self._live.watchers.append(woken.fire)
            try:
                await self._events._fetch()
            finally:
                self._live.watchers.remove(woken.fire)

    def _wake(self) -> None:
        self._live.notify()
