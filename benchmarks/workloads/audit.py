"""A page of the audit under each filter that has an index, and the counts, with many decisions and with few.

As for the other lists, each filter is tried with a common value and with a rare one. Each decision is that of a run
which has ended. They are copies of a real one's index entries, stored through the journal's own interface.
"""

import datetime

import attrs

import actors
from actors._core.format.audit_rows import audit_row
from actors._core.format.codec import decode_facts
from actors.abc import Append, AuditFilter, Filter

from ..work import PROMPT, Work
from .pages import PAGE, RARE, fill, group_of, worst_growth

_START = datetime.datetime(2026, 1, 1, tzinfo=datetime.UTC)
_COMMON = {"by": "common", "tool": "common", "agent": "common", "session": "common", "outcome": "approved"}
_RARE = {"by": "rare", "tool": "rare", "agent": "rare", "session": "rare", "outcome": "denied"}
_FILTERS = {
    "no filter": ({}, PAGE),
    **{f"common {field}": ({field: value}, PAGE) for field, value in _COMMON.items()},
    **{f"rare {field}": ({field: value}, RARE) for field, value in _RARE.items()},
    "common metadata": ({"metadata": {"tenant": "common"}}, PAGE),
    "rare metadata": ({"metadata": {"tenant": "rare"}}, RARE),
    "unknown name": ({"by": "unknown"}, 0),
    "all common": (_COMMON, PAGE),
    "common and rare": ({"metadata": {"region": "north"}, "by": "rare"}, RARE),
    "the first seconds": ({"until": _START + datetime.timedelta(seconds=RARE)}, RARE),
    "a tool's first seconds": ({"tool": "common", "until": _START + datetime.timedelta(seconds=RARE)}, RARE),
    "next year": ({"since": _START.replace(year=2027)}, 0),
}
PAGES = [
    *(
        (f"{order}, {name}", "audit", where | {"newest_first": order == "newest", "limit": PAGE}, rows)
        for order in ("oldest", "newest")
        for name, (where, rows) in _FILTERS.items()
    ),
    ("counts", "counts", {}, None),
]


async def measure(contender, store, *, runs, few):
    """The figures are the least times of the page that grows most. Every page's are printed."""
    entry, facts = await _entries_of_an_approved_run(contender)

    def copy(number, count):
        group = group_of(number, count)
        run_id, names = f"{group}~{number}", {"agent": group, "session_id": group}
        names["metadata"] = {"region": "north", "tenant": group}
        at, outcome = (
            round(1000 * (_START.timestamp() + number)),
            (_RARE if group == "rare" else _COMMON)["outcome"],
        )
        own = attrs.evolve(facts, at=at, run_id=run_id, by=(group,), tool=group, outcome=outcome, **names)
        run, decided = entry._replace(run_id=run_id, **names), [audit_row(run_id, 0, own, "succeeded")]
        return Append(run_id, 0, [("run_started", b"{}")], run, decided=decided)

    small = store.beside("few")
    await fill(store, runs, copy)
    await fill(small, few, copy)
    return await worst_growth(store, small, PAGES)


async def _entries_of_an_approved_run(contender):
    journal, agent = actors.journals.MemoryJournal(), contender.make_agent(Work(gated=True))
    async with actors.open_runtime(journal, agents=[agent]) as runtime:
        run = await runtime.start(agent, PROMPT)
        await runtime.approve(*(await run.settle()).pending, by="common")
        await run.wait()
    async with journal.connect(lease=30) as connection:
        [(_, entry)] = await connection.runs(Filter(), 0, 1)
        [(_, row)] = await connection.audit(AuditFilter(), None, 1)
    return entry, decode_facts(row.log, row.data)
