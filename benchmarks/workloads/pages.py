"""A page of `runs` and of `pending` under each filter, in a journal of many runs and in one of few.

An index can fail in two ways, so each filter is tried with two values. A common one invites sorting all that
matches, and a rare one reading all that does not. The rare runs stand together in the middle, far from either end.

The runs are copies of a real one's index entries, stored through the journal's own interface.
"""

import sys
import time

import actors
from actors.abc import Append, Commit, Filter
from actors.journals import locate

from ..work import PROMPT, Work, expect

RARE = 20
PAGE = 100
TURNS = 40
_BATCH = 1000
_OF_BOTH = {
    "no filter": ({}, PAGE),
    "common metadata": ({"metadata": {"tenant": "common"}}, PAGE),
    "rare metadata": ({"metadata": {"tenant": "rare"}}, RARE),
    "unknown metadata": ({"metadata": {"tenant": "unknown"}}, 0),
    "common and rare metadata": ({"metadata": {"region": "north", "tenant": "rare"}}, RARE),
    "common session": ({"session": "common"}, PAGE),
    "rare session": ({"session": "rare"}, RARE),
}
_OF_RUNS = {
    "common agent": ({"agent": "common"}, PAGE),
    "rare agent": ({"agent": "rare"}, RARE),
    "common status": ({"status": "awaiting_approval"}, PAGE),
    "rare status": ({"status": "awaiting_input"}, RARE),
    "two statuses": ({"status": ["awaiting_approval", "awaiting_input"]}, PAGE),
    "unknown status": ({"status": "failed"}, 0),
    **_OF_BOTH,
}
_OF_PENDING = {
    "wide tree": ({"run_id": "common"}, PAGE),
    "narrow tree": ({"run_id": "rare"}, RARE),
    "one run": ({"run_id": "common~0"}, 1),
    **_OF_BOTH,
}
#: Each page's name, its method and arguments, and how many rows it must have.
PAGES = [
    *((f"runs, {name}", "runs", where, rows) for name, (where, rows) in _OF_RUNS.items()),
    *(
        (f"newest runs, {name}", "runs", where | {"newest_first": True}, rows)
        for name, (where, rows) in _OF_RUNS.items()
    ),
    *((f"pending, {name}", "pending", where, rows) for name, (where, rows) in _OF_PENDING.items()),
]


async def measure(contender, store, *, runs, few):
    """The figures are the least times of the page that grows most. Every page's are printed."""
    if min(runs, few) < PAGE + RARE:
        raise ValueError(f"runs and few must be {PAGE + RARE} or more, to fill a page")
    entry, record = await _entries_of_a_waiting_run(contender)
    small = store.beside("few")
    for each, count in (store, runs), (small, few):
        await _fill(each, count, entry, record)
    async with (
        actors.open_runtime(store.address, claim="none") as large_runtime,
        actors.open_runtime(small.address, claim="none") as small_runtime,
    ):
        # Each page is timed all through the measurement, so that no busy spell of the machine has all of its turns.
        turns = [
            [(await _time(large_runtime, *page), await _time(small_runtime, *page)) for page in PAGES]
            for _ in range(TURNS)
        ]
    timings = [tuple(map(min, zip(*pairs, strict=True))) for pairs in zip(*turns, strict=True)]
    for (name, *_), (many_ms, few_ms) in zip(PAGES, timings, strict=True):
        print(f"  {name}: {many_ms:.2f} ms, against {few_ms:.2f} ms", file=sys.stderr)
    many_ms, few_ms = max(timings, key=lambda pair: pair[0] / pair[1])
    return {"page_ms": many_ms, "page_few_ms": few_ms}


async def _entries_of_a_waiting_run(contender):
    journal, agent = actors.journals.MemoryJournal(), contender.make_agent(Work(gated=True))
    async with actors.open_runtime(journal, agents=[agent]) as runtime:
        await (await runtime.start(agent, PROMPT)).settle()
    async with journal.connect(lease=30) as connection:
        [(_, entry)] = await connection.runs(Filter(), 0, 1)
        [(_, record)] = await connection.waiting(Filter(), None, 0, 1)
    return entry, record


async def _fill(store, count, entry, record):
    def copy(number):
        group = "rare" if 0 <= number - count // 2 < RARE else "common"
        run_id, metadata = f"{group}~{number}", {"region": "north", "tenant": group}
        run = entry._replace(run_id=run_id, agent=group, session_id=group, parent_id=group, metadata=metadata)
        if group == "rare":
            run = run._replace(status="awaiting_input")
        wait = record._replace(id=f"{run_id}:1", run_id=run_id, seq=0)
        return Commit(number, [Append(run_id, 0, [("run_started", b"{}")], run, [wait])])

    async with locate(store.address).connect(lease=30) as connection:
        for start in range(0, count, _BATCH):
            await connection.append([copy(number) for number in range(start, min(start + _BATCH, count))])


async def _time(runtime, name, method, where, rows):
    began = time.perf_counter()
    page = await getattr(runtime, method)(limit=PAGE, **where)
    seconds = time.perf_counter() - began
    expect(f"the rows of the page of {name}", len(page), rows)
    return 1000 * seconds
