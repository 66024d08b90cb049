"""Starting, answering and stopping the turns of the OpenAI Agents API. It imports the SDK.

A turn is journalled as `{"session", "turn", "key"}`. The API neither returns the id of the turn that an
input starts, nor takes a key for a new session. So a session's metadata names the key of its latest turn
and the turn before it, and is written no later than the input.
"""

from __future__ import annotations

import hashlib
import logging
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from typing import Any, TypeVar, cast
from urllib.parse import quote

import anyio
import attrs
import openai
from openai.resources.beta.agents.sessions import AsyncSessions
from openai.types.beta import AgentSession
from openai.types.beta.agents.sessions import Turn

from .._core.data.messages import Message, ToolResult, Usage
from .._core.data.values import Json, JsonObject, canonical
from .._define.model import Emit, ModelError
from .._define.remote import RemoteAction, RemoteStep
from ..models._adjustments import with_images_left_out, without_earlier_images
from ..models._encoding import Items, body_argument
from ..models._failures import refusal
from ..models._refusals import ABOUT_IMAGES
from ._openai_follow import PAGE, Follower, is_gone, pauses, unless_expired
from ._openai_input import result_event, turn_input
from ._openai_output import ENDED, usage_of

T = TypeVar("T")

logger = logging.getLogger("actors.remote")

_KEY, _AFTER, _SETUP = "actors_key", "actors_after", "actors_setup"
_CANCEL_SECONDS = 10.0


@attrs.frozen
class Sessions:
    """`RemoteLoop`'s methods on one client, raising the SDK's errors. `progressed` puts off the stall."""

    client: openai.AsyncOpenAI
    progressed: Callable[[], None]

    @property
    def api(self) -> AsyncSessions:
        return self.client.beta.agents.sessions

    async def start(
        self, setup: JsonObject, messages: Sequence[Message], key: str, previous: JsonObject | None, new: int
    ) -> JsonObject:
        key = _digest(key)
        session = await self._session_of(previous)
        sent: Iterable[Message] = messages
        if previous is not None and session is not None:
            news = messages[-new:] if new else ()
            if _can_continue(session, previous, key, setup, news) and await self._completed(previous):
                return await self._continue(session, previous, key, news)
            await self._abandon(previous)
            if await self._failed_on_an_image(previous):
                sent = without_earlier_images(messages)
        session = await self._created_with(key) or await self._create(setup, sent, key)
        return await self._await_turn(session, key)

    async def find(self, key: str, previous: JsonObject | None) -> JsonObject | None:
        key = _digest(key)
        session = await self._session_of(previous)
        if session is not None and _label(session, _KEY) == key:
            return await self._latest_turn(session, key)
        session = await self._created_with(key)
        return None if session is None else await self._await_turn(session, key)

    async def follow(
        self, turn: JsonObject, seen: Collection[str], emit: Emit, patience: float
    ) -> RemoteStep:
        with unless_expired():
            return await Follower(self.api, turn, seen, emit, self.progressed, patience).next_step()

    async def submit(self, turn: JsonObject, action: RemoteAction, result: ToolResult, key: str) -> None:
        with unless_expired():
            try:
                await self._send_result(turn, action, result, key)
            except openai.ConflictError:
                logger.info("turn %s takes no more results for call %s", turn["turn"], action.call.id)
            except (openai.BadRequestError, openai.NotFoundError) as error:
                # The API also says "unknown" of a call that has its result, or is not registered yet.
                if not _awaits(await self.api.retrieve(turn["session"]), turn, action):
                    return
                raise _refusal_of_result(error) from None

    async def _send_result(
        self, turn: JsonObject, action: RemoteAction, result: ToolResult, key: str
    ) -> None:
        try:
            await self._send(turn["session"], result_event(turn["turn"], action, result), [turn["turn"], key])
        except openai.APIStatusError as error:
            if not (result.images and ABOUT_IMAGES.search(refusal(error))):
                raise
            logger.warning(
                "turn %s is sent the result of %s without its images", turn["turn"], action.call.id
            )
            await self._send_result(turn, action, with_images_left_out(result, ()), f"{key}:text")

    async def cancel(self, turn: JsonObject) -> None:
        # The API cancels whichever turn is active, so make sure that it is this one.
        if (found := await self._turn(turn)) is None or found.status in ENDED:
            return
        try:
            await self._send(turn["session"], {"type": "agent.session.input.cancel"}, [turn["turn"]])
        except openai.APIStatusError as error:
            if not (is_gone(error) or isinstance(error, openai.ConflictError)):
                raise

    async def usage(self, turn: JsonObject) -> Usage | None:
        found = await self._turn(turn)
        return None if found is None else usage_of(found)

    async def _create(self, setup: JsonObject, messages: Iterable[Message], key: str) -> AgentSession:
        metadata = {**setup.get("metadata", {}), _KEY: key, _SETUP: _digest(setup)}
        said = await turn_input(messages)
        body = await said.inside({**setup, "metadata": metadata}, "input")
        return await self._post("/agents/sessions", body, key, AgentSession)

    async def _continue(
        self, session: AgentSession, previous: JsonObject, key: str, messages: Sequence[Message]
    ) -> JsonObject:
        if _label(session, _KEY) != key:
            metadata = {**session.metadata, _KEY: key, _AFTER: previous["turn"]}
            session = await self.api.update(session.id, metadata=metadata)
        elif turn := await self._latest_turn(session, key):
            return turn
        said = await turn_input(messages)
        event = await said.inside({"type": "agent.session.input.message"}, "input")
        await self._send(session.id, event, key)
        return await self._await_turn(session, key)

    async def _abandon(self, previous: JsonObject) -> None:
        cause = "it took too long"
        with anyio.move_on_after(_CANCEL_SECONDS):
            try:
                return await self.cancel(previous)
            except openai.APIError as error:
                cause = type(error).__name__
        logger.warning("could not cancel the unfinished turn %s: %s", previous["turn"], cause)
        return None

    async def _created_with(self, key: str) -> AgentSession | None:
        # The search by metadata may lag behind a new session.
        for search in ({_KEY: key}, openai.omit):
            page = await self.api.list(metadata=search, limit=PAGE, order="desc")
            for session in page.data:
                if _label(session, _KEY) == key and not _label(session, _AFTER):
                    return session
        return None

    async def _await_turn(self, session: AgentSession, key: str) -> JsonObject:
        """An input is accepted before its turn exists."""
        waits = pauses()
        while (turn := await self._latest_turn(session, key)) is None:
            if session.status in ("failed", "budget_reached"):
                cause = session.error or session.status
                raise ModelError(
                    f"the provider's session could not start a turn: {cause}", code="session_failed"
                )
            await anyio.sleep(next(waits))
            session = await self.api.retrieve(session.id)
        return turn

    async def _latest_turn(self, session: AgentSession, key: str) -> JsonObject | None:
        after = _label(session, _AFTER) or openai.omit
        page = await self.api.turns.list(session.id, after=after, limit=PAGE, order="asc")
        while True:
            for turn in page.data:
                if turn.subagent_id is None:
                    return {"session": session.id, "turn": turn.id, "key": key}
            if not page.has_next_page():
                return None
            page = await page.get_next_page()

    async def _completed(self, turn: JsonObject) -> bool:
        found = await self._turn(turn)
        return found is not None and found.status == "completed"

    async def _failed_on_an_image(self, turn: JsonObject) -> bool:
        error = getattr(await self._turn(turn), "error", None)
        return error is not None and ABOUT_IMAGES.search(error.message) is not None

    async def _turn(self, turn: JsonObject) -> Turn | None:
        return await _if_there(self.api.turns.retrieve(turn["turn"], session_id=turn["session"]))

    async def _session_of(self, turn: JsonObject | None) -> AgentSession | None:
        # An agent's last turn may have been another kind of provider's.
        if turn is None or not {"session", "turn", "key"} <= turn.keys():
            return None
        return await _if_there(self.api.retrieve(turn["session"]))

    async def _send(self, session_id: str, event: JsonObject | bytes, key: Json) -> None:
        body = await Items([event]).inside({}, "events")
        path = f"/agents/sessions/{quote(session_id, safe='')}/events"
        await self._post(path, body, _digest(key), type(None))

    async def _post(self, path: str, body: bytes, key: str, reply: type[T]) -> T:
        """The SDK's typed methods would walk and encode a whole transcript in one go."""
        headers = {"OpenAI-Beta": "agents=v1", "Idempotency-Key": key}
        answer = await self.client.post(
            path, cast_to=cast("Any", reply), options={"headers": headers}, **body_argument(body, self.client)
        )
        return cast("T", answer)


async def _if_there(reply: Awaitable[T]) -> T | None:
    try:
        return await reply
    except openai.APIStatusError as error:
        if is_gone(error):
            return None
        raise


def _can_continue(
    session: AgentSession, previous: JsonObject, key: str, setup: JsonObject, news: Sequence[Message]
) -> bool:
    if _label(session, _KEY) == key:
        return True
    untouched = _label(session, _KEY) == previous["key"] and session.status == "idle"
    only_prompts = all(message.role == "user" and not message.tool_results for message in news)
    return untouched and bool(news) and only_prompts and _label(session, _SETUP) == _digest(setup)


def _awaits(session: AgentSession, turn: JsonObject, action: RemoteAction) -> bool:
    name = "call_id" if action.approval is None else "request_id"
    return any(
        (getattr(wanted, "turn_id", None), getattr(wanted, name, None)) == (turn["turn"], action.call.id)
        for wanted in session.required_actions or ()
    )


def _refusal_of_result(error: openai.APIStatusError) -> ModelError:
    reason = str(error.body.get("message")) if isinstance(error.body, dict) else f"HTTP {error.status_code}"
    return ModelError(
        f"a result was refused: {reason}", retryable=reason.startswith("Unknown pending tool call")
    )


def _label(session: AgentSession, name: str) -> str | None:
    return (session.metadata or {}).get(name)


def _digest(value: Json) -> str:
    """A key may hold any character and be of any length. A header, and a session's metadata, may not."""
    return hashlib.sha256(canonical(value).encode()).hexdigest()[:32]
