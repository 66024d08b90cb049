"""The part of `Runtime` that is answered from the journal's indexes alone, with no run folded."""

from __future__ import annotations

import datetime
import re
from collections.abc import Collection, Iterable
from typing import Any, cast, get_args

import attrs
import trio

from ..._core.data import events as ev
from ..._core.data.approvers import Approver
from ..._core.data.audit import AuditEntry, CallResult
from ..._core.data.counts import Counts
from ..._core.data.errors import InvalidArguments, LimitExceeded
from ..._core.data.excerpts import quoted
from ..._core.data.lifecycle import Status
from ..._core.data.limits import MAX_FILTER_KEYS
from ..._core.data.log_names import is_kept_log
from ..._core.data.records import Kind, Record
from ..._core.data.values import JsonObject
from ..._core.fold.record_views import moment, unix_ms
from ..._core.format import totals
from ..._core.format.audit_rows import END_OF_TIME, AuditFilter, AuditPlace, AuditRow, audit_tags
from ..._core.format.codec import decode_facts
from ..._core.format.rows import Filter, Voter
from ..._core.format.search import words_of
from ..._define.agent import Agent
from ..._define.tool import AnyTool
from .cursors import Page, position_of, waiting_record
from .sessions import Sessions
from .summary import RunSummary, summary_of

_KINDS: tuple[Kind, ...] = get_args(Kind)
_AUDIT_CURSOR = re.compile(r"(-?[0-9]{1,18})-([0-9]{1,18})")


class Lists(Sessions):
    async def runs(
        self,
        *,
        agent: Agent[Any] | str | None = None,
        status: str | Collection[str] | None = None,
        session: str | None = None,
        metadata: JsonObject | None = None,
        text: str | None = None,
        limit: int = 100,
        after: str | None = None,
        newest_first: bool = False,
    ) -> Page[RunSummary]:
        """Runs, in the order they were made. `metadata` matches those that have each of its keys with that value.

        Each word of `text` must occur, in any case, in the run's `RunSummary.prompt`, names or metadata.
        """
        await self._before_listing(limit)
        statuses = [status] if isinstance(status, str) else status
        for one in statuses or ():
            if one not in list(Status):
                raise InvalidArguments(f"status= is one of {', '.join(Status)}, not {one!r:.80}")
        where = Filter(
            agents=_only(agent, "agent="),
            statuses=statuses,
            session_id=session,
            metadata=await self._metadata(metadata, MAX_FILTER_KEYS),
            words=words_of(text),
            newest_first=newest_first,
        )
        rows = await self._env.store.connection.runs(where, position_of(after), limit + 1)
        summaries = await self._env.store.pace.map(lambda entry: summary_of(entry[1]), rows[:limit])
        return Page(summaries, str(rows[limit - 1][0]) if len(rows) > limit else None)

    async def pending(
        self,
        *,
        run_id: str | None = None,
        session: str | None = None,
        metadata: JsonObject | None = None,
        kind: Kind | Iterable[Kind] | None = None,
        agent: Agent[Any] | str | None = None,
        tool: AnyTool | str | None = None,
        text: str | None = None,
        decidable_by: Approver | str | None = None,
        limit: int = 100,
        after: str | None = None,
    ) -> Page[Record]:
        """Waiting records, in the order in which they began to wait. No amendment or vote moves one.

        Args:
            run_id: It takes in the run's sub-agents.
            text: Each of its words must occur, in any case, in the record's arguments, request, preview or
                names, or in its run's prompt or metadata.
            decidable_by: Only those that this person may decide, and has not voted on yet.
        """
        await self._before_listing(limit)
        store = self._env.store
        where = await self._of_records(run_id, session, metadata, agent, tool, text, decidable_by)
        rows = await store.connection.waiting(where, _kinds(kind, where), position_of(after), limit + 1)
        records = await store.pace.map(
            lambda row: waiting_record(row, store.now()),
            [row for _, row in rows[:limit]],
            lambda row: len(row.data),
        )
        return Page(filter(None, records), str(rows[limit - 1][0]) if len(rows) > limit else None)

    async def count_pending(
        self,
        *,
        run_id: str | None = None,
        session: str | None = None,
        metadata: JsonObject | None = None,
        kind: Kind | Iterable[Kind] | None = None,
        agent: Agent[Any] | str | None = None,
        tool: AnyTool | str | None = None,
        text: str | None = None,
        decidable_by: Approver | str | None = None,
    ) -> int:
        """How many records `pending` has on all its pages."""
        await self._before_listing(1)
        where = await self._of_records(run_id, session, metadata, agent, tool, text, decidable_by)
        return await self._env.store.connection.count_waiting(where, _kinds(kind, where))

    async def _of_records(
        self,
        run_id: str | None,
        session: str | None,
        metadata: object,
        agent: object,
        tool: object,
        text: object,
        decidable_by: Approver | str | None,
    ) -> Filter:
        person = decidable_by if isinstance(decidable_by, Approver | None) else Approver(decidable_by)
        return Filter(
            tree=run_id,
            session_id=session,
            metadata=await self._metadata(metadata, MAX_FILTER_KEYS),
            agents=_only(agent, "agent="),
            tools=_only(tool, "tool="),
            words=words_of(text),
            voter=None if person is None else Voter.of(person.name, person.roles),
            unexpired_at=self._env.store.now(),
        )

    async def audit(
        self,
        *,
        since: datetime.datetime | None = None,
        until: datetime.datetime | None = None,
        by: Approver | str | None = None,
        tool: AnyTool | str | None = None,
        agent: Agent[Any] | str | None = None,
        session: str | None = None,
        metadata: JsonObject | None = None,
        outcome: ev.Outcome | None = None,
        text: str | None = None,
        limit: int = 100,
        after: str | None = None,
        newest_first: bool = False,
    ) -> Page[AuditEntry]:
        """Who decided what, when and on which arguments, and what the call then did, in the order of time.

        Args:
            since: The earliest time to list, with a time zone. `until` is the first that is left out.
            by: One of the names in an entry's `by`, in any case.
            text: Each of its words must occur, in any case, in the entry's arguments, request, reason, answer,
                names or metadata. Unlike the other filters it has no index.
        """
        await self._before_listing(limit)
        if outcome is not None and outcome not in get_args(ev.Outcome):
            raise InvalidArguments(
                f"outcome= is one of {', '.join(get_args(ev.Outcome))}, not {quoted(outcome)}"
            )
        named = {"tool": tool, "agent": agent, "session": session, "outcome": outcome}
        where = AuditFilter(
            tags=audit_tags(
                _only(by, "by=") or (),
                await self._metadata(metadata, MAX_FILTER_KEYS),
                **{field: _name(value, f"{field}=") for field, value in named.items() if value is not None},
            ),
            words=words_of(text),
            newest_first=newest_first,
            since=-END_OF_TIME if since is None else _ms(since, "since="),
            until=END_OF_TIME if until is None else _ms(until, "until="),
        )
        store = self._env.store
        rows = await store.connection.audit(where, _place(after), limit + 1)
        entries = await store.pace.map(_entry, [row for _, row in rows[:limit]], lambda row: len(row.data))
        return Page(entries, f"{rows[limit - 1][1].at}-{rows[limit - 1][0]}" if len(rows) > limit else None)

    async def counts(self) -> Counts:
        """Figures for monitoring. What they cost does not grow with the runs that have ended."""
        await self._before_listing(1)
        store = self._env.store
        figures = await store.connection.figures()

        def age(since: int | None) -> float:
            return 0.0 if since is None else max(store.now() - since, 0) / 1000

        waiting = {str(kind): figures.waiting.get(kind, (0, None)) for kind in _KINDS}
        return Counts(
            runs={str(status): figures.runs.get(status, 0) for status in Status},
            waiting={kind: count for kind, (count, _) in waiting.items()},
            oldest_waiting={kind: age(since) for kind, (_, since) in waiting.items()},
            unattended=figures.unattended[0],
            oldest_unattended=age(figures.unattended[1]),
            decisions=totals.decisions(figures.totals),
            time_to_decide=totals.time_to_decide(figures.totals),
            takeovers=figures.totals.get(totals.TAKEOVERS, 0),
            commit_latency=store.writer.latency(),
        )

    async def _before_listing(self, limit: int) -> None:
        await trio.lowlevel.checkpoint()
        self._env.store.check_open()
        if isinstance(limit, bool) or not isinstance(limit, int) or limit < 1:
            raise InvalidArguments(f"limit= must be a whole number of at least 1, not {limit!r:.80}")
        if limit > self._env.limits.page:
            raise LimitExceeded(f"limit= may be {self._env.limits.page} at most (Limits.page)")


def _name(value: object, what: str) -> str:
    """The name of an agent, a tool or a person, which may be given in its place."""
    name = getattr(value, "name", value)
    if not isinstance(name, str):
        raise InvalidArguments(f"{what} takes one name, not {quoted(value)}")
    return name


def _only(value: object, what: str) -> list[str] | None:
    return None if value is None else [_name(value, what)]


def _kinds(kind: Kind | Iterable[Kind] | None, where: Filter) -> list[Kind] | None:
    if kind is None and where.voter is None:
        return None
    given = _KINDS if kind is None else kind
    kinds: list[Any] = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if unknown := [one for one in kinds if one not in _KINDS]:
        raise InvalidArguments(f"kind= takes {', '.join(_KINDS)}, not {quoted(unknown[0])}")
    # Nobody decides a timer.
    return [one for one in kinds if one != "timer" or where.voter is None]


def _ms(at: object, what: str) -> int:
    if not isinstance(at, datetime.datetime) or at.utcoffset() is None:
        raise InvalidArguments(
            f"{what} takes a datetime with a time zone, such as datetime.now(UTC), not {at!r:.80}"
        )
    return unix_ms(at)


def _place(after: object) -> AuditPlace | None:
    if after is None:
        return None
    if (match := _AUDIT_CURSOR.fullmatch(str(after))) is None:
        raise InvalidArguments(
            f"after= takes the .cursor of an earlier page of the audit, not {quoted(after)}"
        )
    return int(match[1]), int(match[2])


def _entry(row: AuditRow) -> AuditEntry:
    """Raises `JournalError` for one that is damaged, since an audit with a silent gap would mislead."""
    facts = decode_facts(row.log, row.data)
    fields = attrs.asdict(facts, recurse=False)
    fields |= {
        "at": moment(facts.at),
        "requested_at": moment(facts.requested_at),
        "metadata": facts.metadata or {},
    }
    return AuditEntry(**fields, result=cast(CallResult, row.result), erased=is_kept_log(row.log))
