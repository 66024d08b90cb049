"""The routes that list and count what waits.

The journal applies the filters, and `authorize` then judges each record's run. Where its answer is the same for
every run that they keep, the journal can do it all, and a count is one query.
"""

from __future__ import annotations

import functools
from typing import Any, Literal

import pydantic

import actors
from actors.records import Record

from .._views import JsonObject
from ._access import Caller
from ._operations import operation
from ._paging import Continuing, Filters, Paging, visible_count, visible_page
from ._records import DECIDING, record_view, standing


class QueueFilters(Filters):
    run_id: str | None = None
    """Takes in the run's sub-agents and background calls."""
    tool: str | None = None
    kind: list[Literal["approval", "input", "deferred", "in_doubt", "timer"]] = pydantic.Field(
        default_factory=list
    )
    """May be repeated."""
    decidable: bool = False
    """Keeps those that the caller may decide, and has not voted on."""


class QueueListing(QueueFilters, Paging):
    pass


class QueueCounting(QueueFilters, Continuing):
    pass


@operation("GET /pending", "read", "RecordPage")
async def list_pending(caller: Caller, query: QueueListing) -> JsonObject:
    """List waiting records, in the order in which they began to wait."""

    async def show(record: Record) -> JsonObject | None:
        return await record_view(caller, record) if await _belongs(caller, query, record) else None

    options, _ = await _for_the_journal(caller, query)
    return await visible_page(functools.partial(caller.runtime.pending, **options), show, query)


@operation("GET /pending/count", "read", "Count")
async def count_pending(caller: Caller, query: QueueCounting) -> JsonObject:
    """Count the waiting records that the same filters would list."""
    options, says_it_all = await _for_the_journal(caller, query)
    reads_them_all = await caller.ask_of_any_run("read", having=options["metadata"])
    if says_it_all and reads_them_all and query.after is None:
        return {"count": await caller.runtime.count_pending(**options), "cursor": None}
    fetch = functools.partial(caller.runtime.pending, **options)
    return await visible_count(fetch, functools.partial(_belongs, caller, query), query)


async def _belongs(caller: Caller, query: QueueFilters, record: Record) -> bool:
    if await caller.run_of(record) is None:
        return False
    return not query.decidable or (await standing(caller, record)).is_wanted


async def _for_the_journal(caller: Caller, query: QueueFilters) -> tuple[dict[str, Any], bool]:
    """The options of `runtime.pending`, and whether they keep exactly what the query asks for."""
    options = await caller.narrowed(query.options())
    if not options.pop("decidable"):
        return options, True
    kinds = [kind for kind in query.kind or DECIDING if kind in DECIDING and await caller.may(DECIDING[kind])]
    options["kind"] = kinds
    for kind in kinds:
        anywhere = await caller.ask_of_any_run(DECIDING[kind], having=options["metadata"])
        if not isinstance(anywhere, actors.Approver | str) or anywhere != caller.by:
            return options, False
    return options | {"decidable_by": caller.by}, True


OPERATIONS = (list_pending, count_pending)
