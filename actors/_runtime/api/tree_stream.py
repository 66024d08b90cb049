"""`run.stream(sub_agents=True)`: a run's stream, with the text of the sub-agents below it."""

from __future__ import annotations

import trio

from ..._core.data import events as ev
from ..._core.data.errors import ActorsError, DamagedLog, NotFound
from ..._core.data.messages import ReasoningDelta, SubAgentText, TextDelta, TextReset
from ..run.environment import Environment
from ..store.history import each_event
from .cursors import Cursor
from .stream import Stream, StreamItem
from .summary import find_summary


class TreeStream(Cursor[StreamItem | SubAgentText]):
    """It follows each sub-agent that is at work with a stream of the same kind, from that run's start."""

    def __init__(self, env: Environment, run_id: str, identity: int, after: str | int | None) -> None:
        self._own = Stream(env.store, run_id, identity, env.live(run_id, identity), after)
        super().__init__(env.store, self._own._position, self._own._suffix)
        self._env = env
        self._run_id = run_id
        self._identity = identity
        self._has_looked_back = self._position < 0
        #: By call: the sub-agents that have yet to be looked up, and the streams of the others.
        self._unopened: dict[str, str] = {}
        self._below: dict[str, TreeStream] = {}
        #: The run's next item, while it is a result that must follow the rest of its sub-agent's text.
        self._held: StreamItem | None = None

    def _next(self) -> StreamItem | SubAgentText | None:
        if not self._has_looked_back:
            return None
        for call_id, stream in list(self._below.items()):
            while (said := stream._next()) is not None:
                if isinstance(said, SubAgentText):
                    return said
                if isinstance(said, TextDelta | ReasoningDelta | TextReset):
                    return SubAgentText(stream._run_id, said)
            if stream._closed:
                del self._below[call_id]
        item, self._held = self._held or self._own._next(), None
        if isinstance(item, ev.ToolCompleted) and (
            item.call_id in self._below or item.call_id in self._unopened
        ):
            self._held = item
            return None
        if isinstance(item, ev.ToolStarted) and item.child_id is not None:
            self._unopened[item.call_id] = item.child_id
        if isinstance(item, ev.Event):
            self._position = item.seq
        self._closed = self._closed or (item is None and self._own._closed)
        return item

    def _look_back(self, event: ev.Event) -> bool:
        """Note the sub-agents that were at work at the cursor."""
        if isinstance(event, ev.ToolStarted) and event.child_id is not None:
            self._unopened[event.call_id] = event.child_id
        elif isinstance(event, ev.ToolCompleted):
            self._unopened.pop(event.call_id, None)
        return event.seq >= self._position

    async def _fetch(self) -> None:
        if not self._has_looked_back:
            await each_event(self._store, self._run_id, self._identity, self._look_back)
            self._has_looked_back = True
        elif self._unopened:
            call_id, child_id = next(iter(self._unopened.items()))
            try:
                child = await find_summary(self._store, child_id)
                # A fork's events name sub-agents that are its source's.
                if child.parent_id == self._run_id:
                    self._below[call_id] = TreeStream(self._env, child_id, child.identity, None)
            except NotFound:
                pass
            del self._unopened[call_id]
        elif not self._closed:
            await self._fetch_any()

    async def _fetch_any(self) -> None:
        errors: list[ActorsError] = []

        async def fetch(call_id: str | None, stream: Stream | TreeStream) -> None:
            try:
                await stream._fetch()
            except ActorsError as error:
                if call_id is not None and isinstance(error, NotFound | DamagedLog):
                    del self._below[call_id]
                else:
                    errors.append(error)
            nursery.cancel_scope.cancel()

        async with trio.open_nursery() as nursery:
            if isinstance(self._held, ev.ToolCompleted):
                nursery.start_soon(fetch, self._held.call_id, self._below[self._held.call_id])
            else:
                nursery.start_soon(fetch, None, self._own)
                for call_id, stream in self._below.items():
                    nursery.start_soon(fetch, call_id, stream)
        if errors:
            raise errors[0]

    def _wake(self) -> None:
        self._own._wake()
        for stream in self._below.values():
            stream._wake()
