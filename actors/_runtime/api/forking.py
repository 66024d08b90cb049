"""Storing a fork: a new run, in a new session, that begins with another run's events.

The source may be long, so the fork is drafted a slice at a time, and not inside a transaction. That is safe because
it writes only to logs that must not exist yet.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

from ..._core.data.errors import InvalidArguments
from ..._core.data.events import Event
from ..._core.data.log_names import session_log
from ..._core.decide import grants
from ..._core.decide.forking import Fork, check_seq
from ..._core.decide.waits import CloseChannel
from ..._core.fold.history import extended, seeded, whole
from ..._core.format.rows import Append, append_of, stored_form
from ..run.environment import Environment
from ..store.history import runs_before


async def store_fork(
    env: Environment,
    events: Sequence[Event],
    at: int | None,
    name: str,
    session_id: str,
    *,
    keep_grants: bool,
) -> int:
    """`events` are all of the source's. Gives the fork's identity."""
    store, source_id = env.store, events[0].run_id
    if getattr(events[0], "take_within", None) is not None:
        raise InvalidArguments(
            f"{source_id} is a guarded call, whose body only its caller has: guard it anew"
        )
    if at is not None:
        check_seq(source_id, len(events), at)
    state = await store.state(source_id, events[0].identity, whole=False)
    session, earlier = await runs_before(store, state)
    kept = (
        await store.transact(lambda change: grants.kept_by(change, state.session_id)) if keep_grants else []
    )
    taken = f"the id {name!r}" if session_id == name else f"the id {name!r} or the session {session_id!r}"
    if await store.load([name], whole=False, or_damage=True) != [None]:
        raise InvalidArguments(f"{taken} is taken")
    change = store.new_change()
    fork = Fork(change, name, session_id, events[0], at, env.origin, await store.reuses(name))
    await store.pace.map(fork.take, events[1:])
    encoded = await store.pace.map(stored_form, fork.run.events)
    fork.finish(whole(session, earlier), functools.reduce(extended, earlier, seeded(session)), kept)
    appends = [append_of(draft, encoded if draft is fork.run else ()) for draft in change.drafts.values()]
    # A run that names no session is its own, so each name must be free both as a run's and as a session's.
    appends += [Append(log, 0) for log in (session_id, session_log(name)) if log not in change.drafts]
    if not await store.commit(appends, change):
        raise InvalidArguments(f"{taken} is taken")
    for channel in env.closed_channels:
        await store.decide(name, CloseChannel(channel))
    return change.id
