"""Deciding the waits of a run under test, as the user said or by default."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any, TypeAlias

from .._core.data.approvers import Approver
from .._core.data.conflicts import AlreadyDecided
from .._core.data.records import ApprovalRecord, DeferredToolRecord, InputRecord, Record
from .._define.host import Host
from .._runtime.api.runtime import Runtime
from .._runtime.effects.user_code import ask

Decide: TypeAlias = Callable[[Runtime, Any], object]


def _next_voter(record: Record) -> Approver | None:
    """For a record with approvers, a made-up person who has all their roles and has not voted."""
    if not isinstance(record, ApprovalRecord | DeferredToolRecord) or not record.approvers:
        return None
    roles = {role for rule in record.approvers for role in rule.roles}
    return Approver(f"test approver {len(record.votes) + 1}", roles=roles)


async def decide_by_default(runtime: Runtime, record: Record) -> None:
    if isinstance(record, ApprovalRecord):
        await runtime.approve(record, by=_next_voter(record))
    elif isinstance(record, InputRecord):
        await runtime.dismiss(record)
    else:
        await runtime.resolve(record.id, revision=record.revision)


async def give_up(runtime: Runtime, record: Record) -> None:
    error = "The call was interrupted, and may have taken effect."
    await runtime.resolve(record.id, error=error, by=_next_voter(record))


async def offer(host: Host, runtime: Runtime, record: Record, decide: Decide, in_doubt: Decide) -> None:
    """From Trio, have one of the user's functions decide a record on the user's loop. A cancel may come first."""
    if record.kind == "timer":
        # A test goes by the real clock, so it does not sleep for as long as the tool asked.
        with contextlib.suppress(AlreadyDecided):
            await runtime.amend(record, expires_in=0)
        return
    if type(host) is not Host:
        from ..aio._proxies import RuntimeProxy

        runtime = RuntimeProxy(runtime, host)
    with contextlib.suppress(AlreadyDecided):
        await ask(host, in_doubt if record.metadata.get("outcome_unknown") else decide, runtime, record)
