"""Following a turn of the OpenAI Agents API to its next step. It imports the SDK.

The stream has no replay. So each connection subscribes first and then reads the turn's saved state:
whatever happens is in one or the other. A step is always built from saved items, never from deltas.
"""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Callable, Collection, Iterator

import anyio
import openai
from openai.resources.beta.agents.sessions import AsyncSessions
from openai.types.beta import AgentSession, AgentSessionEvent, AgentSessionItem
from openai.types.beta.agents.sessions import Turn

from .._core.data.values import JsonObject
from .._define.model import Emit, ModelError
from .._define.remote import RemoteAction, RemoteStep, ResultsMissing
from ._openai_output import ENDED, LiveText, awaited, bare_step, is_read, with_items

PAGE = 100
ITEMS_PER_STEP = 100_000
_CLOSE_SECONDS = 5.0
_TURN_ENDS = frozenset(f"agent.session.turn.{status}" for status in ENDED)
_SESSION_STOPS = frozenset(
    f"agent.session.{status}" for status in ("requires_action", "failed", "budget_reached")
)


def pauses() -> Iterator[float]:
    """Seconds to wait between one try and the next."""
    return itertools.chain((0.0, 0.05, 0.2, 1.0), itertools.repeat(3.0))


def is_gone(error: openai.APIStatusError) -> bool:
    """Whether the provider no longer has the session."""
    return error.status_code in (404, 410)


@contextlib.contextmanager
def unless_expired() -> Iterator[None]:
    """Name the cause if the session is gone."""
    try:
        yield
    except openai.APIStatusError as error:
        if is_gone(error):
            raise _expired() from None
        raise


def _expired() -> ModelError:
    return ModelError("the provider's session has expired, or was deleted", code="session_expired")


class Follower:
    """One call of `follow`. Only its caller's stall timeout bounds it.

    The API accepts a result before it has stored it. One that it asks for after `patience` seconds counts as lost.
    """

    def __init__(
        self,
        api: AsyncSessions,
        turn: JsonObject,
        seen: Collection[str],
        emit: Emit,
        progressed: Callable[[], None],
        patience: float,
    ) -> None:
        self._api = api
        self._session_id: str = turn["session"]
        self._turn_id: str = turn["turn"]
        self._names: dict[str, str] = turn.get("names", {})
        self._seen = seen
        self._progressed = progressed
        self._text = LiveText(self._turn_id, seen, emit)
        self._pauses = pauses()
        self._patience = patience
        #: The actions that have had their results and are still asked for, and the time that they have to go away.
        self._missing: list[RemoteAction] = []
        self._grace = anyio.CancelScope()

    async def next_step(self) -> RemoteStep:
        """Connect as often as the stream drops."""
        while True:
            with anyio.CancelScope() as self._grace:
                while (step := await self._connect()) is None:
                    await anyio.sleep(next(self._pauses))
                return step
            self._grace = anyio.CancelScope()
            if (step := await self._look()) is not None:
                return step
            if self._missing:
                raise ResultsMissing(self._missing)

    async def _connect(self) -> RemoteStep | None:
        stream = await self._api.events.stream(self._session_id)
        try:
            self._text.reconnect()
            step = await self._look(catch_up=True)
            while step is None and (event := await _receive(stream)) is not None:
                step = await self._take(event)
            return step
        finally:
            with anyio.move_on_after(_CLOSE_SECONDS, shield=True):
                await stream.close()

    async def _take(self, event: AgentSessionEvent) -> RemoteStep | None:
        if event.type == "agent.session.expired":
            raise _expired()
        if not self._text.hear(event):
            return None
        # A subagent's events have its own turn's id, and are signs of life too.
        if turn_id := getattr(event, "turn_id", None):
            self._progressed()
            self._pauses = pauses()
        if turn_id == self._turn_id and event.type.endswith((".delta", ".in_progress")):
            self._grace.deadline = math.inf  # The turn has moved on, so it has its results.
        # What an event says is used as it is, in case a read lags behind the stream.
        if event.type in _TURN_ENDS and turn_id == self._turn_id:
            return await self._look(turn=getattr(event, "turn", None))
        if event.type in _SESSION_STOPS:
            return await self._look(session=getattr(event, "session", None))
        return await self._look() if event.type in ("agent.session.idle", "error") else None

    async def _look(
        self, *, turn: Turn | None = None, session: AgentSession | None = None, catch_up: bool = False
    ) -> RemoteStep | None:
        """Items are read last, so that they hold all that came before the step."""
        session = session or await self._api.retrieve(self._session_id)
        turn = turn or await self._api.turns.retrieve(self._turn_id, session_id=self._session_id)
        step = bare_step(turn, session, self._seen, self._names)
        self._missing = [] if step else awaited(turn, session, self._names)
        if not self._missing:
            self._grace.deadline = math.inf
        elif self._grace.deadline == math.inf:
            self._grace.deadline = anyio.current_time() + self._patience
        if step is None and not catch_up:
            return None
        items = await self._unread_items()
        self._text.catch_up(items, ended=step is not None and step.status != "waiting")
        return None if step is None else with_items(step, items, self._seen)

    async def _unread_items(self) -> list[AgentSessionItem]:
        """Oldest first. They are read from the newest back to where the last step stopped."""
        items: dict[str | None, AgentSessionItem] = {}
        page = await self._api.turns.items.list(
            self._turn_id, session_id=self._session_id, limit=PAGE, order="desc"
        )
        while True:
            unread = list(itertools.takewhile(lambda item: not is_read(item, self._seen), page.data))
            items.update((item.id, item) for item in unread)
            if len(unread) < len(page.data) or not page.has_next_page():
                return list(items.values())[::-1]
            if len(items) > ITEMS_PER_STEP:
                raise ModelError(f"one step of the turn has over {ITEMS_PER_STEP:,} items")
            page = await page.get_next_page()


async def _receive(stream: openai.AsyncStream[AgentSessionEvent]) -> AgentSessionEvent | None:
    """The next event, or None if the stream dropped, which may cut an event short."""
    try:
        return await anext(stream)
    except (StopAsyncIteration, openai.APIConnectionError, ValueError):
        return None
