"""Deciding one command on many runs. They may be busy, so no commit names more than a few."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections import deque

from ..._core.data.errors import DamagedLog, NotFound
from ..._core.decide.change import Command, RunDraft
from ..._core.decide.ending import RUNS_AT_ONCE, heeded
from ..._core.decide.grants import may_cover
from ..._core.decide.trees import visit_some
from ..._core.decide.waits import PassGranted
from ..._core.fold.session import Granted
from ..._core.format.codec import decode_wait
from ..._core.format.rows import Filter
from .pace import PAGE_BYTES, PAGE_ROWS
from .store import Store


async def decide_down(
    store: Store, run_id: str, command: Command[object], identity: int | None = None
) -> None:
    """Decide it on a run and then on each readable one below, so that no child which starts meanwhile is missed."""

    def visit(run: RunDraft) -> list[str]:
        command.decide(run)
        return run.state.live_children() + run.state.background_runs()

    runs = deque(await store.transact(lambda change: visit(heeded(change, run_id, identity))))
    while runs:
        group = list(itertools.islice(runs, RUNS_AT_ONCE))
        progress = await store.transact(functools.partial(visit_some, run_ids=group, visit=visit))
        for _ in range(progress.done):
            runs.popleft()
        runs += progress.children
        await store.pace.pause()


async def pass_granted(store: Store, session_id: str, grant: Granted) -> None:
    """Let a new grant pass the calls that wait in a session. Those that this does not reach go on waiting."""
    where, after = Filter(session_id=session_id), 0
    while page := await store.connection.waiting(where, ["approval"], after, PAGE_ROWS, PAGE_BYTES):
        after, passed = page[-1][0], set[str]()
        for _, row in page:
            if store.pace.is_due(len(row.data)):
                await store.pace.pause()
            with contextlib.suppress(DamagedLog, NotFound):
                if row.run_id not in passed and may_cover(grant, decode_wait(row.id, row.data).wait()):
                    passed.add(row.run_id)
                    await store.decide(row.run_id, PassGranted(grant))
