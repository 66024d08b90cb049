"""A page of `runs` and of `pending` under each filter, in a journal of many runs and in one of few.

An index can fail in two ways, so each filter is tried with two values. A common one invites sorting all that
matches, and a rare one reading all that does not. The rare runs stand together in the middle, far from either end.

The runs are copies of a real one's index entries, stored through the journal's own interface.
"""

import sys
import time

import actors
from actors._core.fold.run import fold
from actors._core.format.rows import index_run
from actors.abc import Append, Commit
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
    copy, small = await copier(contender), store.beside("few")
    await fill(store, runs, copy)
    await fill(small, few, copy)
    pages = [(name, method, where | {"limit": PAGE}, rows) for name, method, where, rows in PAGES]
    return await worst_growth(store, small, pages)


async def worst_growth(large, small, pages):
    async with (
        actors.open_runtime(large.address, claim="none") as large_runtime,
        actors.open_runtime(small.address, claim="none") as small_runtime,
    ):
        # Each page is timed all through the measurement, so that no busy spell of the machine has all of its turns.
        turns = [
            [(await time_page(large_runtime, *page), await time_page(small_runtime, *page)) for page in pages]
            for _ in range(TURNS)
        ]
    timings = [tuple(map(min, zip(*pairs, strict=True))) for pairs in zip(*turns, strict=True)]
    for (name, *_), (many_ms, few_ms) in zip(pages, timings, strict=True):
        print(f"  {name}: {many_ms:.2f} ms, against {few_ms:.2f} ms", file=sys.stderr)
    many_ms, few_ms = max(timings, key=lambda pair: pair[0] / pair[1])
    return {"page_ms": many_ms, "page_few_ms": few_ms}


def group_of(number, count):
    return "rare" if 0 <= number - count // 2 < RARE else "common"


async def copier(contender):
    """A function that gives the append which makes waiting run `number` of `count`."""
    journal, agent = actors.journals.MemoryJournal(), contender.make_agent(Work(gated=True))
    async with actors.open_runtime(journal, agents=[agent]) as runtime:
        run = await runtime.start(agent, PROMPT)
        await run.settle()
        events, real = await run.history(), Append(run.id, 0)
    index_run(real, None, events, fold(events), 0)

    def copy(number, count):
        group = group_of(number, count)
        run_id, metadata = f"{group}~{number}", {"region": "north", "tenant": group}
        run = real.run._replace(
            run_id=run_id, agent=group, session_id=group, parent_id=group, metadata=metadata
        )
        if group == "rare":
            run = run._replace(status="awaiting_input")
        wait = real.opened[0]._replace(id=f"{run_id}:1", run_id=run_id, seq=0)
        return Append(run_id, 0, [("run_started", b"{}")], run, [wait])

    return copy


async def fill(store, count, copy):
    if count < PAGE + RARE:
        raise ValueError(f"each journal needs {PAGE + RARE} runs or more, to fill a page")
    async with locate(store.address).connect(lease=30) as connection:
        for start in range(0, count, _BATCH):
            numbers = range(start, min(start + _BATCH, count))
            await connection.append([Commit(number, [copy(number, count)]) for number in numbers])


async def time_page(runtime, name, method, options, rows):
    """`rows` is the length that the page must have, or the count that the method must give, or None."""
    began = time.perf_counter()
    found = await getattr(runtime, method)(**options)
    seconds = time.perf_counter() - began
    if rows is not None:
        expect(f"the rows of the page of {name}", found if isinstance(found, int) else len(found), rows)
    return 1000 * seconds
