"""The part of `Runtime` that reads and changes a session as a whole."""

from __future__ import annotations

from typing import Any, NamedTuple

import trio

from ..._core.data import inputs
from ..._core.data.approvers import Approver
from ..._core.data.errors import NotFound
from ..._core.data.messages import NO_USAGE, Message, Usage, detached
from ..._core.decide import grants
from ..._core.decide.starting import open_session
from ..._core.fold.session import Grant, Granted, Terms
from ..._core.fold.spending import plus
from ..._core.format.rows import Filter
from ..._define.agent import Agent
from ..._define.tool import AnyTool
from ..store.deleting import delete_session, indexed
from ..store.folds import LOGS_AT_ONCE
from ..store.history import messages_of
from ..store.many_runs import pass_granted
from .decisions import Decisions


class Spent(NamedTuple):
    """Tokens, and US dollars or None once the price of any call is unknown."""

    usage: Usage
    cost_usd: float | None


class Sessions(Decisions):
    async def session_messages(self, session: str) -> list[Message]:
        """A session's whole conversation so far."""
        await trio.lowlevel.checkpoint()
        store = self._env.store
        return await store.pace.map(detached, await messages_of(store, session))

    async def session_spent(self, session: str) -> Spent:
        """What all of a session's runs have spent so far, with their sub-agents and background calls."""
        await trio.lowlevel.checkpoint()
        store = self._env.store
        store.check_open()
        run_ids = [run.run_id for run in await indexed(store, Filter(session_id=session))]
        if not run_ids:
            raise NotFound(f"there is no session {session!r}")
        spent, at_work = Spent(NO_USAGE, 0.0), set[str]()
        for start in range(0, len(run_ids), LOGS_AT_ONCE):
            for state in filter(None, await store.load(run_ids[start : start + LOGS_AT_ONCE], whole=False)):
                # A parent comes before its sub-agents, and has counted those that it no longer waits for.
                if state.parent is None or state.parent.in_background or state.run_id in at_work:
                    spent = Spent(spent.usage + state.usage, plus(spent.cost_usd, state.cost_usd))
                    at_work.update(state.live_children())
        return spent

    async def delete_session(self, session: str, *, keep_audit: bool = False) -> None:
        """Remove a session, its grants and all its runs, whole or not at all. `SessionBusy` if one has not ended.

        Args:
            keep_audit: Leave its entries in the audit, without their arguments and free text. Otherwise they go,
                and so do those that an earlier call kept of it.
        """
        await trio.lowlevel.checkpoint()
        await delete_session(self._env.store, session, keep_audit=keep_audit)

    async def grants(self, session: str) -> list[Grant]:
        """The approvals that a session remembers."""
        await trio.lowlevel.checkpoint()
        return await self._env.store.transact(lambda change: grants.listed(change, session))

    async def grant(
        self,
        session: str,
        key: str,
        *,
        agent: Agent[Any] | str,
        tool: AnyTool | str,
        by: Approver | str | None = None,
        reason: str | None = None,
    ) -> None:
        """Let the calls of a tool that offer `key` among their `grant_keys` run in a session, those that wait too.

        The session need not exist yet. Like any grant it answers one question: the gate's, with that `reason`.
        If this is cancelled, the grant is stored whole or not at all, and calls that wait may not have been passed.
        """
        session = inputs.name(session, "session=")
        granted = Granted(
            key=inputs.label(key, "a grant's key"),
            agent=inputs.name(getattr(agent, "name", agent), "agent="),
            tool=inputs.name(getattr(tool, "name", tool), "tool="),
            approval_id="",
            by=inputs.person(by)[0],
            terms=Terms(reason=inputs.remark(reason, "reason=")),
        )
        await trio.lowlevel.checkpoint()
        await self._env.store.transact(lambda change: grants.add(open_session(change, session), granted))
        await pass_granted(self._env.store, session, granted)

    async def revoke(self, session: str, key: Grant | str) -> None:
        """Forget a grant, so that such calls ask again. `NotFound` if the session has none with that key.

        If this is cancelled, the grant is either forgotten or kept.
        """
        name = key.key if isinstance(key, Grant) else key
        await trio.lowlevel.checkpoint()
        await self._env.store.transact(lambda change: grants.revoke(change, session, name))
