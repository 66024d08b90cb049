"""Who is asking, and what they may see and do. Routes reach runs and records only through a `Caller`."""

from __future__ import annotations

import datetime
import hashlib
import hmac
import inspect
from collections.abc import Awaitable, Callable
from typing import Any, Literal, TypeAlias

import attrs
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

import actors
from actors.records import Record

from ._paging import every
from ._problems import Problem
from ._views import JsonObject

Action: TypeAlias = Literal[
    "read",
    "start",
    "send",
    "cancel",
    "approve",
    "deny",
    "amend",
    "remember",
    "revoke",
    "answer",
    "dismiss",
    "resolve",
    "retry",
]
#: Gives the caller's name to allow the action, or None to refuse it. It may be async.
Authorize: TypeAlias = Callable[
    [Request, Action, actors.RunSummary | None], str | bool | Awaitable[str | bool | None] | None
]

_REMEMBERED_RUNS = 256


def _check_secret(_: object, __: object, secret: str) -> None:
    if not isinstance(secret, str) or not secret or not all("!" <= letter <= "~" for letter in secret):
        raise ValueError("a token is one or more printable ASCII characters, with no space")


@attrs.frozen
class Token:
    """An `authorize` that lets whoever has `secret` do everything, as `name`.

    Programs send it as `Authorization: Bearer SECRET`. A browser opens the inbox with `?token=SECRET`
    once, and gets a cookie for it.
    """

    secret: str = attrs.field(repr=False, validator=_check_secret)
    name: str = attrs.field(default="operator", kw_only=True)

    def __call__(self, request: Request, action: Action, run: actors.RunSummary | None) -> str | None:
        scheme, _, offered = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return self.name if _same(offered.strip(), self.secret) else None
        return self.name if _same(request.cookies.get(_cookie_name(request), ""), _seal(self)) else None


def sign_in(token: Token, request: Request) -> Response:
    """Trade the token in a link for a cookie, and take it out of the address bar."""
    if not _same(request.query_params["token"], token.secret):
        raise Problem(
            401, "unauthorized", "this link's token is not the server's: use the link that it printed"
        )
    response = RedirectResponse("./", 303)
    path, secure = request.scope.get("root_path") or "/", request.scope["scheme"] == "https"
    response.set_cookie(_cookie_name(request), _seal(token), path=path, secure=secure, httponly=True)
    return response


def _cookie_name(request: Request) -> str:
    # Browsers share cookies among a host's ports, so two servers would otherwise sign each other out.
    return "actors-" + hashlib.sha256(request.headers.get("host", "").encode()).hexdigest()[:8]


def _seal(token: Token) -> str:
    return hmac.new(token.secret.encode(), b"actors inbox", "sha256").hexdigest()


def _same(offered: str, expected: str) -> bool:
    return hmac.compare_digest(offered.encode(errors="replace"), expected.encode())


class Caller:
    """One request, and the runtime as that request may use it. A run that it may not read does not exist."""

    def __init__(self, runtime: actors.Runtime, authorize: Authorize, request: Request) -> None:
        self.runtime = runtime
        self.request = request
        #: Who it is. Decisions are recorded under this name.
        self.name: str | None = None
        self._authorize = authorize
        self._readable: dict[str, bool] = {}

    async def _ask(self, action: Action, run: actors.RunSummary | None) -> str | bool | None:
        answer = self._authorize(self.request, action, run)
        if inspect.isawaitable(answer):
            answer = await answer
        if not isinstance(answer, str | bool | None):
            raise TypeError(f"authorize must return a name or None, not {type(answer).__name__}")
        return answer

    async def identify(self, action: Action) -> None:
        """Refuse a caller who may do this to no run at all. Earlier verdicts on runs are forgotten."""
        self._readable.clear()
        if answer := await self._ask(action, None):
            self.name = answer if isinstance(answer, str) else None
        elif action != "read" and await self._ask("read", None):
            raise _forbidden(action)
        else:
            raise Problem(401, "unauthorized", "this needs a token or a sign-in that the server accepts")

    async def reads(self, run: actors.RunSummary) -> bool:
        return bool(await self._ask("read", run))

    async def reads_id(self, run_id: str, *, afresh: bool = False) -> bool:
        """`reads`, remembered, for the many events and records of one run."""
        if afresh or run_id not in self._readable:
            if len(self._readable) >= _REMEMBERED_RUNS:
                self._readable.clear()
            summary = await self.find(run_id)
            self._readable[run_id] = verdict = summary is not None and await self.reads(summary)
            return verdict
        return self._readable[run_id]

    async def find(self, run_id: str) -> actors.RunSummary | None:
        """A run's summary, whoever it belongs to."""
        try:
            return await (await self.runtime.get(run_id)).summary()
        except actors.NotFound:
            return None

    async def require(self, run: actors.RunSummary | None, what: str, *actions: Action) -> None:
        if run is None or not await self.reads(run):
            raise actors.NotFound(f"there is no {what}")
        for action in actions:
            if not await self._ask(action, None) or not await self._ask(action, run):
                raise _forbidden(action)

    async def run(self, run_id: str, *actions: Action) -> actors.Run[Any]:
        await self.require(await self.find(run_id), f"run {run_id!r}", *actions)
        return await self.runtime.get(run_id)

    async def record(self, record_id: str, *actions: Action) -> Record:
        record = await self.runtime.record(record_id)
        await self.require(await self.find(record.run_id), f"record {record_id!r}", *actions)
        return record

    async def session(self, session: str, *actions: Action) -> list[actors.RunSummary]:
        """A session's runs. They share history and grants, so the caller must be allowed on every one."""
        runs = await every(self.runtime.runs, session)
        for run in runs:
            await self.require(run, f"session {session!r}", *actions)
        return runs

    async def start(
        self,
        agent: str,
        prompt: Any,
        *,
        run_id: str | None,
        session: str | None,
        metadata: JsonObject,
        if_busy: Literal["reject", "queue", "replace"],
    ) -> actors.Run[Any]:
        """Start a run, unless its id or session would reach into runs that are not the caller's."""
        metadata = {**metadata, "started_by": self.name}
        if not await self._ask("start", _proposed(agent, run_id, session, metadata)):
            raise _forbidden("start")
        if run_id is not None and await self.find(run_id) is not None:
            await self.run(run_id, "send")
        if session is not None:
            actions: list[Action] = ["send", "cancel"] if if_busy == "replace" else ["send"]
            await self.session(session, *actions)
        return await self.runtime.start(
            agent, prompt, run_id=run_id, session=session, metadata=metadata, if_busy=if_busy
        )


def _proposed(agent: str, run_id: str | None, session: str | None, metadata: JsonObject) -> actors.RunSummary:
    now = datetime.datetime.now(datetime.UTC)
    return actors.RunSummary(
        run_id=run_id or "",
        agent=agent,
        session_id=session or run_id or "",
        parent_id=None,
        status=actors.Status.RUNNING,
        metadata=metadata,
        created_at=now,
        updated_at=now,
    )


def _forbidden(action: Action) -> Problem:
    return Problem(403, "forbidden", f"you are not allowed to {action} here")
