"""The part of `Runtime` that follows what waits and decides it."""

from __future__ import annotations

from typing import Any, TypeVar, cast

import trio

from ..._core.data import events as ev
from ..._core.data import inputs
from ..._core.data.approvers import Approver
from ..._core.data.errors import DamagedLog, InvalidArguments, NotFound
from ..._core.data.lifecycle import LIVE
from ..._core.data.limits import MAX_METADATA_KEYS, check_number
from ..._core.data.records import (
    ApprovalRecord,
    DeferredToolRecord,
    DeferredToolResult,
    InputRecord,
    Record,
)
from ..._core.data.values import Json, JsonObject
from ..._core.data.wording import DISMISSED
from ..._core.decide.waits import Amend, CloseChannel, Decide, Expire
from ..._core.fold.call import Wait
from ..._core.fold.record_ids import run_of
from ..._core.fold.record_views import record_of
from ..._core.fold.session import Granted
from ..._core.format.rows import Filter
from ..effects.returns import outside_result
from ..run.environment import Environment
from ..store.many_runs import decide_down, pass_granted
from ..worker.decision_actors import DecisionActor
from .cursors import Cursor, RecordCursor

AnyRecord = TypeVar("AnyRecord", bound=Record)

_RESULTS: dict[str, ev.Outcome] = {"completed": "completed", "failed": "failed", "cancelled": "cancelled"}


class Decisions:
    """The methods of `Runtime` that list and decide records. Its docstring has the rules that they share."""

    def __init__(self, env: Environment, approvals: DecisionActor, inputs: DecisionActor) -> None:
        self._env = env
        self._actors: dict[ev.Face, DecisionActor] = {
            "approval": approvals,
            "input": inputs,
            "deferred": inputs,
        }

    def approvals(self, *, after: str | None = None) -> Cursor[ApprovalRecord]:
        """The approvals that wait now, then each one that is new or has changed, without end."""
        return cast("Cursor[ApprovalRecord]", RecordCursor(self._env.store, "approval", after))

    def questions(self, *, after: str | None = None) -> Cursor[InputRecord]:
        """The questions that wait now, then each new one, without end."""
        return cast("Cursor[InputRecord]", RecordCursor(self._env.store, "input", after))

    def deferred(self, *, after: str | None = None) -> Cursor[DeferredToolRecord]:
        """The calls that wait for an outside result, then each new one. Never a call in doubt."""
        return cast("Cursor[DeferredToolRecord]", RecordCursor(self._env.store, "deferred", after))

    def in_doubt(self, *, after: str | None = None) -> Cursor[DeferredToolRecord]:
        """The calls whose outcome nobody knows, then each new one, without end."""
        return cast("Cursor[DeferredToolRecord]", RecordCursor(self._env.store, "in_doubt", after))

    async def _metadata(self, metadata: object, most_keys: int = MAX_METADATA_KEYS) -> JsonObject | None:
        if metadata is None:
            return None
        return inputs.metadata_of(
            await self._env.store.pace.finish(inputs.metadata_copy(metadata, self._env.limits, most_keys))
        )

    async def _json(self, value: object, what: str) -> Json:
        if value is None:
            return None
        return await self._env.store.pace.finish(inputs.argument_copy(value, what, self._env.limits))

    async def record(self, id: str) -> Record:
        """A record by its id, waiting or decided."""
        await trio.lowlevel.checkpoint()
        return record_of(await self._wait_of(id))

    async def _wait_of(self, id: str) -> Wait:
        store, run_id = self._env.store, run_of(id)
        [state] = await store.load([run_id], whole=False)
        if state is not None and state.is_brief and state.records.get(id) is None:
            [state] = await store.load([run_id])
        wait: Wait | None = None if state is None else state.records.get(id)
        if wait is None:
            raise NotFound(f"there is no record {id!r}")
        if wait.closed is None and wait.due_at is not None and wait.due_at <= store.now():
            await store.decide(run_id, Expire())
            return await self._wait_of(id)
        return wait

    async def approve(
        self,
        approval: ApprovalRecord | str,
        *,
        by: Approver | str | None = None,
        reason: str | None = None,
        arguments: JsonObject | None = None,
        remember: bool | str = False,
        sandbox: Json = None,
        revision: int | None = None,
        decision_id: str | None = None,
    ) -> ApprovalRecord:
        """Let the call run or, while its `Approvers` lack votes, add one. The record is then still pending.

        Args:
            arguments: Run it on these instead. They replace the whole object and must fit the tool's schema.
            remember: True lets identical calls in this session skip the prompt. One of the record's
                `metadata["grant_keys"]` does so for every call that offers that key. Such calls that wait
                already are passed too.
            sandbox: JSON that the tool gets as `ctx.sandbox`, whenever it runs on this approval.
        """
        fields = {
            "value": await self._json(arguments, "arguments="),
            "sandbox": await self._json(sandbox, "sandbox="),
        }
        decision = _decision("approval", "approved", by, reason, decision_id, fields)
        record = cast(ApprovalRecord, await self._decide(approval, "approval", decision, revision, remember))
        if record.decision is not None and (key := record.decision.metadata.get("remembered")) is not None:
            same_call = record.decision.metadata.get("override_arguments", record.reviewed_arguments)
            names = {"agent": record.metadata["agent"], "tool": record.tool_name, "approval_id": record.id}
            grant = Granted(key=key, arguments=same_call if remember is True else None, **names)
            await pass_granted(self._env.store, record.session_id, grant)
        return record

    async def deny(
        self,
        approval: ApprovalRecord | str,
        *,
        by: Approver | str | None = None,
        reason: str | None = None,
        revision: int | None = None,
        decision_id: str | None = None,
    ) -> ApprovalRecord:
        """Refuse the call. The model is told `reason`, and the run goes on."""
        decision = _decision("approval", "denied", by, reason, decision_id, {})
        return cast(ApprovalRecord, await self._decide(approval, "approval", decision, revision))

    async def amend(
        self,
        approval: AnyRecord | str,
        *,
        arguments: JsonObject | None = None,
        expires_in: float | None = None,
        by: Approver | str | None = None,
        revision: int | None = None,
        decision_id: str | None = None,
    ) -> AnyRecord:
        """Give a pending approval other arguments, or any pending record another deadline. It still waits."""
        if arguments is None and expires_in is None:
            raise InvalidArguments("amend needs arguments= or expires_in=")
        if expires_in is not None:
            try:
                check_number("expires_in=", expires_in)
            except ValueError as error:
                raise InvalidArguments(str(error)) from None
        name, seen = _target(approval, revision)
        edit = await self._json(arguments, "arguments=")
        amend = Amend(
            name, seen, edit, expires_in, *inputs.person(by), inputs.remark(decision_id, "decision_id=")
        )
        return cast(AnyRecord, await self._actors["approval"].submit(amend, _identity(approval)))

    async def answer(
        self,
        question: InputRecord | str,
        value: Json,
        *,
        by: Approver | str | None = None,
        revision: int | None = None,
        decision_id: str | None = None,
    ) -> InputRecord:
        """Answer a question. A value that does not fit its schema raises `InvalidArguments`."""
        decision = _decision(
            "input", "answered", by, None, decision_id, {"value": await self._json(value, "the answer")}
        )
        return cast(InputRecord, await self._decide(question, "input", decision, revision))

    async def dismiss(
        self,
        question: InputRecord | str,
        *,
        by: Approver | str | None = None,
        revision: int | None = None,
        decision_id: str | None = None,
    ) -> InputRecord:
        """Decline to answer. The call gets an error result, and the run goes on."""
        decision = _decision("input", "cancelled", by, DISMISSED, decision_id, {})
        return cast(InputRecord, await self._decide(question, "input", decision, revision))

    async def resolve(
        self,
        deferred: DeferredToolRecord | DeferredToolResult | str,
        result: Json = None,
        *,
        error: str | None = None,
        by: Approver | str | None = None,
        revision: int | None = None,
        decision_id: str | None = None,
    ) -> DeferredToolRecord:
        """Give a deferred call, or a call in doubt, its result or an error.

        A `DeferredToolResult` may stand for the result, or for both the record and the result.
        """
        if error is not None and result is not None:
            raise InvalidArguments("resolve takes a result or error=, not both")
        if isinstance(deferred, DeferredToolResult):
            deferred, result = deferred.deferred_id, deferred
        outcome: ev.Outcome = "completed" if error is None else "failed"
        fields: dict[str, Any] = {}
        if isinstance(result, DeferredToolResult):
            if result.deferred_id != _target(deferred, revision)[0] or result.status not in _RESULTS:
                raise InvalidArguments(
                    "a DeferredToolResult must name this record, and be completed, failed or cancelled"
                )
            outcome, fields["metadata"], result = (
                _RESULTS[result.status],
                await self._metadata(result.metadata),
                result.response,
            )
        fields["value"], fields["images"] = await outside_result(result, error, self._env.services)
        decision = _decision("deferred", outcome, by, None, decision_id, fields)
        return cast(DeferredToolRecord, await self._decide(deferred, "deferred", decision, revision))

    async def retry(
        self,
        deferred: DeferredToolRecord | str,
        *,
        by: Approver | str | None = None,
        revision: int | None = None,
        decision_id: str | None = None,
    ) -> DeferredToolRecord:
        """Run the call again, with the same idempotency key. For a call in doubt this may repeat its effect.

        If the call had `Approvers`, it takes them all afresh, and a call in doubt stays pending until then.
        """
        decision = _decision("deferred", "retried", by, None, decision_id, {})
        return cast(DeferredToolRecord, await self._decide(deferred, "deferred", decision, revision))

    async def _decide(
        self,
        target: Record | str,
        face: ev.Face,
        decision: ev.WaitClosed,
        revision: int | None,
        remember: bool | str = False,
    ) -> Record:
        name, seen = _target(target, revision)
        return await self._actors[face].submit(
            Decide(name, face, decision, seen, remember), _identity(target)
        )

    async def close_approvals(self) -> None:
        """End every approval, now and later, of the runs that this runtime starts or resumes by id.

        Each call gets an error result and its run goes on. If cancelled, some runs may not have been reached.
        """
        await self._close("approval")

    async def close_input(self) -> None:
        """As `close_approvals`, for questions."""
        await self._close("input")

    async def _close(self, channel: ev.Channel) -> None:
        await trio.lowlevel.checkpoint()
        env = self._env
        env.closed_channels = tuple(dict.fromkeys((*env.closed_channels, channel)))
        await env.store.flush()
        where, after = Filter(origin=env.origin, statuses=LIVE), 0
        while rows := await env.store.connection.runs(where, after, env.limits.mailbox):
            after, errors = rows[-1][0], list[Exception]()
            async with trio.open_nursery() as nursery:
                for _, row in rows:
                    nursery.start_soon(self._close_one, row.run_id, channel, errors)
            if errors:
                raise errors[0]

    async def _close_one(self, run_id: str, channel: ev.Channel, errors: list[Exception]) -> None:
        try:
            await decide_down(self._env.store, run_id, CloseChannel(channel))
        except (NotFound, DamagedLog):
            pass
        except Exception as error:
            errors.append(error)


def _target(target: object, revision: int | None) -> tuple[str, int]:
    if revision is not None and (isinstance(revision, bool) or not isinstance(revision, int)):
        raise InvalidArguments(f"revision= must be a whole number, not {revision!r:.80}")
    if isinstance(target, str):
        return target, 1 if revision is None else revision
    if isinstance(target, Record):
        return target.id, target.revision if revision is None else revision
    raise InvalidArguments(f"a decision takes a record or its id, not {target!r:.80}")


def _identity(target: Record | str) -> int | None:
    """The identity of the run that a record was shown of. A bare id tells none."""
    return None if isinstance(target, str) else target.metadata.get("identity", 0)


def _decision(
    face: ev.Face,
    outcome: ev.Outcome,
    by: object,
    reason: object,
    decision_id: object,
    fields: dict[str, Any],
) -> ev.WaitClosed:
    name, roles = inputs.person(by)
    return ev.CLOSING[face](
        outcome=outcome,
        by=name,
        roles=roles,
        reason=inputs.remark(reason, "reason="),
        decision_id=inputs.remark(decision_id, "decision_id="),
        **fields,
    )
