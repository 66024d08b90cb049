"""Who is asking, and what they may see and do.

The host's `authorize` is the only judge. It is asked first with no run, which says who the caller is, and then about
each run that the request would show or touch. Routes reach runs and records only through a `Caller`, so that none can
forget to ask. A run that the caller may not read gives a 404, as one that does not exist does, so ids tell nothing.
"""

from __future__ import annotations

import datetime
import inspect
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Literal, TypeAlias

from starlette.requests import Request

import actors
from actors.events import Event
from actors.records import Record

from .._pacing import Pace
from .._pages import every
from .._views import JsonObject
from ._any_run import AnyRun
from ._problems import Problem

#: What a request asks to do, as `authorize` is told it.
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
_Answer: TypeAlias = actors.Approver | str | bool | None
#: Gives the caller's name, or an `Approver` with their roles, to allow the action. None refuses it. It may be async.
Authorize: TypeAlias = Callable[[Request, Action, actors.RunSummary | None], _Answer | Awaitable[_Answer]]
#: Gives metadata that every run of the caller's has, such as their tenant. It may be async.
ScopeOf: TypeAlias = Callable[[Request], JsonObject | Awaitable[JsonObject | None] | None]

_REMEMBERED_RUNS = 256


class Caller:
    """One request, and the runtime as that request may use it. A run that it may not read does not exist."""

    def __init__(
        self,
        runtime: actors.Runtime,
        authorize: Authorize,
        request: Request,
        *,
        scope: ScopeOf | None,
        takes_tokens: bool,
    ) -> None:
        self.runtime = runtime
        self.request = request
        #: Who it is. Decisions are recorded under this name, and judged by these roles.
        self.by: actors.Approver | str | None = None
        #: Whether a person signs in by giving the inbox a token, or on the host's own pages.
        self.sign_in = "token" if takes_tokens else "host"
        self._authorize = authorize
        self._scope = scope
        self._readable: dict[tuple[str, int], actors.RunSummary | None] = {}
        self._pace = Pace()

    @property
    def name(self) -> str | None:
        return self.by.name if isinstance(self.by, actors.Approver) else self.by

    async def _ask(self, action: Action, run: actors.RunSummary | None) -> _Answer:
        await self._pace.step()
        answer = self._authorize(self.request, action, run)
        if inspect.isawaitable(answer):
            answer = await answer
        if not isinstance(answer, _Answer):
            raise TypeError(f"authorize must return a name, an Approver or None, not {type(answer).__name__}")
        return answer

    async def identify(self, action: Action) -> None:
        """Refuse a caller who may do this to no run at all. Earlier verdicts on runs are forgotten."""
        self._readable.clear()
        if answer := await self._ask(action, None):
            self.by = None if answer is True else answer
        elif action != "read" and await self._ask("read", None):
            raise _forbidden(action)
        else:
            raise self._unauthorized()

    async def check_sign_in(self) -> None:
        if not await self._ask("read", None):
            raise self._unauthorized()

    def _unauthorized(self) -> Problem:
        detail = "this needs a token or a sign-in that the server accepts"
        return Problem(401, "unauthorized", detail, sign_in=self.sign_in)

    async def may(self, action: Action) -> bool:
        """Whether there is any run to which the caller may do this."""
        return bool(await self._ask(action, None))

    async def acting_as(self, action: Action, run: actors.RunSummary) -> actors.Approver | str | None:
        """Who the caller is when they do this to a run. Their roles may depend on both. Raises a 403 if refused."""
        if not (anywhere := await self._ask(action, None)) or not (here := await self._ask(action, run)):
            raise _forbidden(action)
        return here if isinstance(here, actors.Approver) else None if anywhere is True else anywhere

    async def ask_of_any_run(self, action: Action, **known: Any) -> _Answer:
        """The answer for every run that has the `known` fields, which is False if it refuses them all.

        It is None if `authorize` goes by some other field.
        """
        run = AnyRun(**known)
        try:
            answer = await self._ask(action, run)
        except Exception:
            if not run.missed:
                raise
        return None if run.missed else answer or False

    async def narrowed(self, filters: dict[str, Any]) -> dict[str, Any]:
        """A list's filters with the caller's scope, which spares `authorize` the runs that it would hide."""
        scope = None if self._scope is None else self._scope(self.request)
        if inspect.isawaitable(scope):
            scope = await scope
        if not scope:
            return filters
        asked = filters["metadata"] or {}
        if any(asked.get(key, value) != value for key, value in scope.items()):
            raise Problem(403, "forbidden", "that metadata is outside the runs that you may see")
        return {**filters, "metadata": {**asked, **scope}}

    async def reads(self, run: actors.RunSummary) -> bool:
        return bool(await self._ask("read", run))

    async def run_of(self, item: Event | Record) -> actors.RunSummary | None:
        """The item's run, if the caller may read it. It is remembered, for the many events and records of one run."""
        key = item.run_id, _identity(item)
        if key not in self._readable:
            if len(self._readable) >= _REMEMBERED_RUNS:
                self._readable.clear()
            summary = await self.find(*key)
            self._readable[key] = found = summary if summary and await self.reads(summary) else None
            return found
        return self._readable[key]

    async def find(self, run_id: str, identity: int | None = None) -> actors.RunSummary | None:
        """A run's summary, whoever it belongs to. Given an identity, another run with that id does not count."""
        try:
            summary = await (await self.runtime.get(run_id)).summary()
        except actors.NotFound:
            return None
        return summary if identity in (None, summary.identity) else None

    async def require(self, run: actors.RunSummary | None, what: str, *actions: Action) -> None:
        if run is None or not await self.reads(run):
            raise actors.NotFound(f"there is no {what}")
        # The first is the one that the caller goes on to do, so it is asked last.
        for action in reversed(actions):
            self.by = await self.acting_as(action, run)

    async def run(self, run_id: str, *actions: Action) -> actors.Run[Any]:
        run = await self.runtime.get(run_id)
        await self.require(await run.summary(), f"run {run_id!r}", *actions)
        return run

    async def record(self, record_id: str, *actions: Action) -> Record:
        record = await self.runtime.record(record_id)
        await self.require(
            await self.find(record.run_id, _identity(record)), f"record {record_id!r}", *actions
        )
        return record

    async def session(self, session: str, *actions: Action) -> list[actors.RunSummary]:
        """A session's runs. They share history and grants, so the caller must be allowed on every one."""
        runs = await every(self.runtime.runs, session=session)
        for run in runs:
            await self.require(run, f"session {session!r}", *actions)
        return runs

    async def known_session(self, session: str, *actions: Action) -> list[actors.RunSummary]:
        """As `session`, but it must exist. One that has only grants is for those who are allowed on any run of it."""
        if runs := await self.session(session, *actions):
            return runs
        if not await self.ask_of_any_run("read", session_id=session) or not await self.runtime.grants(
            session
        ):
            raise actors.NotFound(f"there is no session {session!r}")
        for action in actions:
            if not await self.may(action) or not await self.ask_of_any_run(action, session_id=session):
                raise _forbidden(action)
        return []

    async def require_named(self, names: Mapping[str, str], action: Action) -> None:
        """Refuse a caller who may not do this to the run, record or session that a route's path names."""
        if "run_id" in names:
            await self.run(names["run_id"], action)
        elif "record_id" in names:
            await self.record(names["record_id"], action)
        elif "session" in names:
            await self.known_session(names["session"], action)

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
        name = self.name
        metadata = {**metadata, "started_by": name}
        if not await self._ask("start", _proposed(agent, run_id, session, metadata)):
            raise _forbidden("start")
        seen = await self._joinable(run_id, session, if_busy)
        while True:
            owner = name if any(run.owner is not None for run in seen) else None
            options: dict[str, Any] = {"metadata": metadata, "if_busy": if_busy, "owner": owner, "seen": seen}
            try:
                return await self.runtime.start(
                    agent, prompt, run_id=run_id, session=session, by=self.by, **options
                )
            except actors.SessionBusy as busy:
                # A free name is anybody's. If another start has taken it since the check, check again.
                checked, seen = seen, await self._joinable(run_id, session, if_busy)
                if _identities(seen) == _identities(checked):
                    if any(run.run_id == busy.run_id for run in seen):
                        raise
                    raise actors.NotFound(f"there is no session {session or run_id!r}") from None

    async def _joinable(
        self, run_id: str | None, session: str | None, if_busy: str
    ) -> list[actors.RunSummary]:
        """The runs that a start would join, if the caller may write to them all."""
        runs = []
        if run_id is not None and (same := await self.find(run_id)) is not None:
            await self.require(same, f"run {run_id!r}", "send")
            runs.append(same)
        if session is not None:
            actions: list[Action] = ["send", "cancel"] if if_busy == "replace" else ["send"]
            runs += await self.session(session, *actions)
        return runs


def _identities(runs: list[actors.RunSummary]) -> set[tuple[str, int]]:
    return {(run.run_id, run.identity) for run in runs}


def _identity(item: Event | Record) -> int:
    return item.identity if isinstance(item, Event) else int(item.metadata.get("identity", 0))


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
