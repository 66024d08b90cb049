"""A request at work on a server, which may outlast the client's wait for it.

A client's timeout looks like a cancel, and cutting a write off would leave it in doubt. So the work has a task of
its own, and a client's request only *attends* it: it gets the progress, the questions and the outcome for as long as
it lasts. A request that is sent again attends the same exchange.

That also carries questions between protocols. From 2026-07-28 a client cannot be asked in the middle of a request.
Its request ends with the questions, and the next one brings the answers and attends in turn.
"""

from __future__ import annotations

import collections
import contextlib
import itertools
import math
import secrets
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

import attrs
import mcp_types as types
import trio
from mcp.shared.exceptions import MCPError

from ._request import JsonObject, RawResult, Request

#: Seconds for which a server's question waits for an answer.
ANSWER_WITHIN = 600.0
#: Messages of progress and of the log that wait for a slow client. Past it the oldest are dropped.
_BACKLOG = 256

_News = collections.deque[Callable[[Request], Awaitable[None]]]


class Unanswered(Exception):
    """A server's question will get no answer. The text says why."""


class _Abandoned(Unanswered):
    def __str__(self) -> str:
        return "the client gave no answer"


@attrs.frozen
class Asking:
    """The outcome for a request that must end in order to ask. `result` is the protocol's form of that."""

    result: JsonObject


@attrs.define(eq=False)
class _Question:
    request: JsonObject
    closed: trio.Event = attrs.field(factory=trio.Event)
    answer: JsonObject | Unanswered | None = None

    def close(self, answer: JsonObject | Unanswered) -> None:
        if not self.closed.is_set():
            self.answer = answer
            self.closed.set()


class Exchange:
    """`key` stands for the caller and what was asked. `request` is the one that began it."""

    def __init__(self, key: str, request: Request) -> None:
        self.key = key
        self.request = request
        self.token = secrets.token_urlsafe(24)
        self._round = 0
        #: Cancels the work.
        self.scope = trio.CancelScope()
        self._attending: dict[object, _News] = {}
        self._questions: dict[str, _Question] = {}
        self._numbers = itertools.count(1)
        self._changed = trio.Event()
        self._outcome: list[Any] = []
        self._timer, self._timeout = trio.CancelScope(), math.inf
        self._takes_questions = True

    @property
    def name(self) -> str:
        return self.request.caller

    @property
    def _request_state(self) -> str:
        """What a client must bring with its answers. A server's own never reaches a client, nor comes from one."""
        return f"{self.token}.{self._round}"

    @property
    def is_attended(self) -> bool:
        return bool(self._attending)

    def _change(self) -> None:
        self._changed.set()
        self._changed = trio.Event()

    # The server's side.

    def end(self, outcome: object) -> None:
        """An exception is raised in those who attend."""
        self._outcome.append(outcome)
        self._change()

    @contextlib.contextmanager
    def timed(self, timeout: float | None) -> Iterator[None]:
        """Raises `trio.TooSlowError`. The time stands still during a question, and starts anew after it."""
        self._timeout = math.inf if timeout is None else timeout
        with trio.fail_after(self._timeout) as self._timer:
            yield

    def progress(self, message: str, done: float, total: float | None) -> None:
        self._tell(lambda request: request.progress(message, done, total))

    def log(self, entry: types.LoggingMessageNotificationParams) -> None:
        self._tell(lambda request: request.log(entry))

    def _tell(self, item: Callable[[Request], Awaitable[None]]) -> None:
        for news in self._attending.values():
            news.append(item)
        self._change()

    async def answer(self, params: JsonObject) -> Any:
        """Answer a question that came as a request of the server's."""
        key = f"question-{next(self._numbers)}"
        try:
            return RawResult((await self.ask({key: params}))[key])
        except Unanswered as why:
            if isinstance(why, _Abandoned) and params["method"] == "elicitation/create":
                return RawResult({"action": "cancel"})
            return types.ErrorData(code=types.INVALID_REQUEST, message=str(why))

    async def ask(self, requests: JsonObject) -> JsonObject:
        """The answers, under the keys of the questions. Raises `Unanswered`."""
        questions = {key: _Question(request) for key, request in requests.items()}
        self._round += not self._questions
        self._questions |= questions
        self._timer.deadline = math.inf
        self._change()
        try:
            with trio.move_on_after(ANSWER_WITHIN if self._takes_questions else 0):
                for question in questions.values():
                    await question.closed.wait()
                    if isinstance(question.answer, Unanswered):
                        raise question.answer
                return {key: question.answer for key, question in questions.items()}
            raise _Abandoned
        finally:
            for key, question in questions.items():
                question.close(_Abandoned())
                del self._questions[key]
            if not self._questions:
                self._timer.deadline = trio.current_time() + self._timeout

    def stop_asking(self) -> None:
        """No client will come again."""
        self._takes_questions = False
        for question in self._questions.values():
            question.close(_Abandoned())

    # The client's side.

    async def attend(self, request: Request) -> Any:
        """The outcome, or `Asking`. Cancelling this leaves the work going."""
        # A server may use a key again, so the answers of an earlier round must not be taken for this one's.
        is_current = request.params.get("requestState") in (None, self._request_state)
        for key, answer in (request.params.get("inputResponses") or {}).items():
            if is_current and key in self._questions:
                self._questions[key].close(answer)
        seat = object()
        self._attending[seat] = news = _News(maxlen=_BACKLOG)
        try:
            async with trio.open_nursery() as nursery:
                outcome = await self._follow(request, news, nursery)
                nursery.cancel_scope.cancel()
        finally:
            del self._attending[seat]
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    async def _follow(self, request: Request, news: _News, nursery: trio.Nursery) -> object:
        put: set[_Question] = set()
        while True:
            while news:
                await news.popleft()(request)
            if self._outcome:
                return self._outcome[0]
            questions = self._open_to(request)
            if questions and not request.legacy:
                asked = {key: question.request for key, question in questions.items()}
                return Asking(
                    {
                        "resultType": "input_required",
                        "inputRequests": asked,
                        "requestState": self._request_state,
                    }
                )
            for question in set(questions.values()) - put:
                put.add(question)
                nursery.start_soon(_put, question, request)
            await self._changed.wait()

    def _open_to(self, request: Request) -> dict[str, _Question]:
        """The open questions. If the client cannot answer one of them, they are all refused."""
        questions = {key: each for key, each in self._questions.items() if not each.closed.is_set()}
        if refused := [
            each.request["method"] for each in questions.values() if not request.can_answer(each.request)
        ]:
            for question in questions.values():
                question.close(Unanswered(f"{refused[0]} cannot be put to this client"))
            return {}
        return questions


async def _put(question: _Question, request: Request) -> None:
    """Ask a client that has a session, unless the question is closed first."""

    async def ask() -> None:
        try:
            question.close(await request.ask(question.request))
        except MCPError as error:
            question.close(Unanswered(error.message))
        except ValueError:
            question.close(Unanswered("the client's answer is malformed"))

    async with trio.open_nursery() as nursery:
        nursery.start_soon(ask)
        await question.closed.wait()
        nursery.cancel_scope.cancel()


class Exchanges:
    """The exchanges at work, whose tasks are in `nursery`."""

    def __init__(self, nursery: trio.Nursery) -> None:
        self._nursery = nursery
        self._by_key: dict[str, Exchange] = {}
        self._by_token: dict[str, Exchange] = {}

    def join(self, key: str, request: Request, work: Callable[[Exchange], Awaitable[object]]) -> Exchange:
        """The exchange that is at work under `key`, or else a new one that does `work`."""
        if key not in self._by_key:
            exchange = Exchange(key, request)
            self._by_key[key] = self._by_token[exchange.token] = exchange
            self._nursery.start_soon(self._work, exchange, work)
        return self._by_key[key]

    def resumed(self, request: Request, prefix: str) -> Exchange | None:
        """The exchange whose questions `request` answers, if it says so. Its key must begin with `prefix`."""
        if request.legacy or (state := request.params.get("requestState")) is None:
            return None
        token, _, number = state.partition(".")
        exchange = self._by_token.get(token) if number.isdecimal() else None
        if exchange is None or not exchange.key.startswith(prefix):
            raise MCPError(
                types.INVALID_PARAMS,
                "The requestState is not this request's, or has expired. Send the request again without it.",
            )
        return exchange

    def stop_asking(self) -> None:
        for exchange in self._by_key.values():
            exchange.stop_asking()

    async def _work(self, exchange: Exchange, work: Callable[[Exchange], Awaitable[object]]) -> None:
        outcome: object = MCPError(types.INTERNAL_ERROR, "The request was stopped.")
        try:
            with exchange.scope:
                outcome = await work(exchange)
        except Exception as error:
            outcome = error
        finally:
            del self._by_key[exchange.key], self._by_token[exchange.token]
            exchange.end(outcome)
