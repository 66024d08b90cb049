"""What an inbox asks of a long queue: a page and a true count under the filters that have no index, and the figures.

These read every waiting record at worst, so the figure is a time and not a ratio.
"""

import sys

import actors
from actors.abc import Voter

from .pages import PAGE, RARE, copier, fill, time_page

TURNS = 5
_CLERK, _CHIEF = actors.Approver("lead", roles=["common"]), actors.Approver("chief", roles=["rare"])


def _pages(runs):
    filters = {
        "no filter": ({}, runs),
        "kinds": ({"kind": ["approval", "input", "deferred", "in_doubt"]}, runs),
        "common metadata": ({"metadata": {"tenant": "common"}}, runs - RARE),
        "common text": ({"text": "common"}, runs - RARE),
        "rare text": ({"text": "order rare"}, RARE),
        "rare text of a tenant": ({"text": "rare", "metadata": {"region": "north"}}, RARE),
        "rare tool": ({"tool": "rare"}, RARE),
        "rare agent": ({"agent": "rare"}, RARE),
        "common role": ({"decidable_by": _CLERK}, runs - RARE),
        "rare role": ({"decidable_by": _CHIEF}, RARE),
    }
    for name, (where, count) in filters.items():
        yield f"pending, {name}", "pending", where | {"limit": PAGE}, min(count, PAGE)
        yield f"count, {name}", "count_pending", where, count
    yield "runs, rare text", "runs", {"text": "rare", "limit": PAGE}, RARE
    yield "counts", "counts", {}, None


async def measure(contender, store, *, runs):
    """The figure is the least time of the slowest. Each one's is printed."""
    plain = await copier(contender)

    def copy(number, count):
        append = plain(number, count)
        [wait], group = append.opened, append.run.agent
        text = f"{wait.text} order {group}-{number}"
        append.opened = [wait._replace(tool=group, text=text, roles=Voter.of("anyone", [group]).roles)]
        return append

    await fill(store, runs, copy)
    async with actors.open_runtime(store.address, claim="none") as runtime:
        turns = [{page[0]: await time_page(runtime, *page) for page in _pages(runs)} for _ in range(TURNS)]
    timings = {name: min(turn[name] for turn in turns) for name in turns[0]}
    for name, ms in timings.items():
        print(f"  {name}: {ms:.2f} ms", file=sys.stderr)
    return {"page_ms": max(timings.values())}
