"""Letting a new grant pass the calls that wait in a session's other runs, such as its sub-agents'."""

from __future__ import annotations

import contextlib

from ..._core.data.errors import DamagedLog, NotFound
from ..._core.decide.grants import may_cover
from ..._core.decide.waits import PassGranted
from ..._core.fold.session import Granted
from ..._core.format.codec import decode_wait
from ..._core.format.rows import Filter
from .pace import PAGE_BYTES, PAGE_ROWS
from .store import Store


async def pass_granted(store: Store, session_id: str, grant: Granted) -> None:
    """Each run takes a commit of its own. If this is cut off, the calls that it did not reach go on waiting."""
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
