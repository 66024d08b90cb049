"""The OpenAI Agents API as a `RemoteLoop`."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Awaitable, Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from .._core.data.errors import InvalidArguments
from .._core.data.frozen import changed
from .._core.data.messages import ToolResult, Usage
from .._core.data.values import JsonObject, plain
from .._define.model import Emit, Request
from .._define.remote import RemoteAction, RemoteLoop, RemoteStep, ResultsMissing
from ..models._endpoint import Endpoint
from ..models._failures import refusal
from ..models._loading import once
from ..models._prices import Price, cost
from ..models._refusals import RemedySearch, log_retry
from ..models._sdk import OPENAI
from ..models._served import STALL_TIMEOUT, Served
from ._openai_input import renamed_tools, session_setup

if TYPE_CHECKING:
    import openai

    from ._openai_sessions import Sessions

T = TypeVar("T")

_OURS = ("input", "events", "stream", "stream_options")
#: How long the API has to store a result that it accepted.
_RESULT_SECONDS = 2.0


class OpenAIAgents(Served, RemoteLoop):
    """A model whose loop runs at OpenAI, in a session of its Agents API, which is a beta.

    The options are those of `actors.models.OpenAI`, but that `settings` go into the creation of a session.
    Those under `"agent"` join ours, so hosted tools and MCP servers go in `{"agent": {"tools": [...]}}`.
    A session has no sandbox unless `"environment"` asks for one. A computer-use approval fails the run.
    A function call by one of the provider's subagents is not answered, and stalls it.

    Runs in one of our sessions share one of the provider's. If that has expired, or the agent has changed,
    a new one is given the history as a transcript.

    The API takes no idempotency key for creating a session. A start whose reply was lost is found again by
    the session's metadata, or among the project's 100 newest sessions while the search lags. If it is in
    neither, the turn is started, and billed, a second time; the first gets no results.
    """

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        client: openai.AsyncOpenAI | None = None,
        settings: Mapping[str, Any] | None = None,
        price: Price | None = None,
        rate_limit: float | None = None,
        stall_timeout: float | None = STALL_TIMEOUT,
    ) -> None:
        endpoint = Endpoint(sdk=OPENAI, base_url=base_url, api_key=api_key, client=client)
        super().__init__(
            name, endpoint, settings=settings, price=price, rate_limit=rate_limit, stall_timeout=stall_timeout
        )
        self._settings = _checked(plain(settings or {}))

    def price(self, usage: Usage) -> float | None:
        """A turn's usage adds up many requests, so it has a listed price only if their sizes cannot matter."""
        return cost(usage, self.name, self._endpoint.url, self._price, summed=True)

    async def preload(self) -> None:
        await super().preload()
        with contextlib.suppress(ImportError):  # `check` reports a missing SDK.
            await once(_import_sessions)

    async def start(
        self, request: Request, *, key: str, previous: JsonObject | None = None, new_messages: int = 0
    ) -> JsonObject:
        search = await RemedySearch.begin(request, self.name)

        async def attempt(api: Sessions) -> JsonObject:
            while True:
                setup = await session_setup(
                    self.name, request, self._settings, search.current.tools_sent_as_text
                )
                try:
                    return await api.start(setup, await search.messages(), key, previous, new_messages)
                except Exception as error:
                    if not await search.advance(refusal(error)):
                        raise
                    log_retry(request, self._failure(error))

        turn = await self._attempt(attempt)
        return {**turn, "names": names} if (names := renamed_tools(request)) else turn

    async def find(self, key: str, *, previous: JsonObject | None = None) -> JsonObject | None:
        return await self._attempt(lambda api: api.find(key, previous))

    async def follow(self, turn: JsonObject, seen: Collection[str], emit: Emit) -> RemoteStep:
        patience = min(_RESULT_SECONDS, self._stall_timeout / 2)
        step = await self._attempt(lambda api: api.follow(turn, seen, emit, patience))
        return changed(step, error=self._secrets().out_of_error(step.error)) if step.error else step

    async def submit(self, turn: JsonObject, action: RemoteAction, result: ToolResult, *, key: str) -> None:
        await self._attempt(lambda api: api.submit(turn, action, result, key))

    async def cancel(self, turn: JsonObject) -> None:
        await self._attempt(lambda api: api.cancel(turn))

    async def usage(self, turn: JsonObject) -> Usage | None:
        return await self._attempt(lambda api: api.usage(turn))

    async def _attempt(self, work: Callable[[Sessions], Awaitable[T]]) -> T:
        """Do `work` within the stall timeout, turning whatever goes wrong into a `ModelError`."""
        self.check()
        await self.preload()
        import anyio

        from ._openai_sessions import Sessions

        def progressed() -> None:
            scope.deadline = anyio.current_time() + self._stall_timeout

        try:
            async with self._endpoint.connect() as client:
                with anyio.move_on_after(self._stall_timeout) as scope:
                    return await work(Sessions(client, progressed))
            raise self._stalled()
        except ResultsMissing:
            raise
        except Exception as error:
            failure = self._failure(error)
        raise failure


def _import_sessions() -> None:
    importlib.import_module("._openai_sessions", __package__)
    importlib.import_module("openai.resources.beta.beta")  # A client would import this as it is first used.


def _checked(settings: JsonObject) -> JsonObject:
    for name in _OURS:
        if name in settings:
            raise InvalidArguments(f"settings= cannot hold {name!r}: the run supplies it")
    for name in ("agent", "metadata"):
        if not isinstance(settings.get(name, {}), dict):
            raise InvalidArguments(f"settings[{name!r}] must be a mapping")
    if "model" in settings.get("agent", {}):
        raise InvalidArguments("settings['agent'] cannot hold 'model': the first argument names it")
    return settings
