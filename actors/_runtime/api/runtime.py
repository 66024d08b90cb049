"""`Runtime`: starting, finding and forking runs."""

from __future__ import annotations

import contextlib
import functools
import inspect
import itertools
import logging
import secrets
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar, Unpack, overload

import attrs
import trio

from ..._core.data import events as ev
from ..._core.data import inputs
from ..._core.data.approvers import Approver
from ..._core.data.errors import ActorsError, InvalidArguments, NotFound
from ..._core.data.limits import check_number
from ..._core.data.log_names import RESERVED
from ..._core.data.messages import Message, Prompt, ToolCall, ToolResult
from ..._core.data.record_change import RecordChange
from ..._core.data.values import JsonObject
from ..._core.decide.change import Change
from ..._core.decide.ending import heeded
from ..._core.decide.starting import IfBusy, Started, StartRun
from ..._core.fold.view import RunState
from ..._core.format.codec import RUN_KINDS
from ..._define.agent import Agent
from ..effects.caller import Body, GuardCaller
from ..effects.observing import observing
from ..run.environment import Environment
from ..worker import cancelling
from ..worker.decision_actors import DecisionActor
from ..worker.stored_cursor import StoredCursor
from ..worker.supervisor import Supervisor
from . import preflight
from .cursors import Cursor, FeedCursor
from .forking import store_fork
from .guarding import Guard, GuardOptions
from .handle import Run
from .lists import Lists
from .record_changes import RecordChanges
from .summary import RunSummary, find_summary

logger = logging.getLogger("actors")
T = TypeVar("T")


class _Place(NamedTuple):
    """Where a new run goes and whose it is, as the caller gave that."""

    run_id: str | None
    session: str | None
    owner: str | None
    metadata: JsonObject | None
    if_busy: IfBusy = "reject"


class Runtime(Lists):
    """What `open_runtime` gives: it starts runs, decides what they wait for, and reads the journal.

    Where a method takes an agent, it also takes the name of one in `agents=`. Cancelling a method that only
    reads leaves nothing behind.

    The decisions are `approve`, `deny`, `amend`, `answer`, `dismiss`, `resolve` and `retry`.
    Every decision takes a record or its id, and gives the record once the decision is committed.

    `revision` is the one that its maker saw: by default the record's own, and 1 for a bare id. Another
    raises `StaleRevision`. A second decision raises `AlreadyDecided`, unless it repeats the first's
    `decision_id`. If the record has `Approvers` and `by` is not one of them, it raises `NotAllowed`.
    A refused decision changes nothing, and a cancelled one is stored whole or not at all.
    """

    def __init__(
        self, env: Environment, supervisor: Supervisor, approvals: DecisionActor, inputs: DecisionActor
    ) -> None:
        super().__init__(env, approvals, inputs)
        self._supervisor = supervisor

    def __repr__(self) -> str:
        return "<Runtime>"

    async def start(
        self,
        agent: Agent[T] | str,
        prompt: Prompt,
        *,
        run_id: str | None = None,
        session: str | None = None,
        owner: str | None = None,
        metadata: JsonObject | None = None,
        history: Sequence[Message] | None = None,
        if_busy: IfBusy = "reject",
        seen: Iterable[RunSummary] | None = None,
        by: Approver | str | None = None,
    ) -> Run[T]:
        """Start a run that outlives its caller. If cancelled, the run is either made or not.

        Args:
            run_id: With the id of an earlier run, that run is resumed and returned. Another prompt, session
                or metadata than it has raises `InvalidArguments`.
            session: Runs of one session share history and grants, and take turns.
            owner: Whose it is, such as a tenant. A session or a run takes starts only from the owner that
                it was made with, and raises `InvalidArguments` for any other.
            metadata: JSON that is stored with the run, reaches its tools and filters lists.
            history: Messages that seed an empty session. Nothing in them is run, or counts as an approval.
            if_busy: If the session has a run that has not ended: `reject` raises `SessionBusy`, `queue`
                starts this one afterwards, and `replace` cancels the other first.
            seen: For a host that checks access itself: the runs that it found under this id and in this
                session. If there is any other by the time of the commit, this raises `SessionBusy`.
            by: Who is recorded as having cancelled the runs that this one replaces.
        """
        await trio.lowlevel.checkpoint()
        place = _Place(run_id, session, owner, metadata, if_busy)
        made = await self._start(
            *await self._prompted(agent, prompt), place, history=history, seen=seen, by=by
        )
        return await _handed_over(*made)

    async def _prompted(self, agent: Agent[Any] | str, prompt: Prompt) -> tuple[Agent[Any], Message]:
        known = self._register(agent)
        await preflight.check_model(self._env, known, runs_here=self._supervisor.claims)
        return known, inputs.prompt(prompt, self._env.limits)

    async def run(
        self,
        agent: Agent[T] | str,
        prompt: Prompt,
        *,
        run_id: str | None = None,
        session: str | None = None,
        owner: str | None = None,
        metadata: JsonObject | None = None,
        history: Sequence[Message] | None = None,
        if_busy: IfBusy = "reject",
    ) -> RunState[T]:
        """`start`, and the state once the run has ended. Cancelling this cancels the run, even while it waits."""
        await trio.lowlevel.checkpoint()
        place = _Place(run_id, session, owner, metadata, if_busy)
        made = await self._start(*await self._prompted(agent, prompt), place, history=history, is_owned=True)
        return await _own(*made)

    async def start_tools(
        self,
        agent: Agent[Any] | str,
        calls: Iterable[ToolCall],
        *,
        run_id: str | None = None,
        session: str | None = None,
        owner: str | None = None,
        metadata: JsonObject | None = None,
        if_busy: IfBusy = "reject",
    ) -> Run[Any]:
        """Start a batch of calls that outlives its caller. Its state's `results` are the outcome.

        If cancelled, the batch is either made or not.
        """
        await trio.lowlevel.checkpoint()
        place = _Place(run_id, session, owner, metadata, if_busy)
        return await _handed_over(*await self._start(*await self._batched(agent, calls), place))

    async def _batched(
        self, agent: Agent[Any] | str, calls: Iterable[ToolCall]
    ) -> tuple[Agent[Any], Message]:
        known, limits = self._register(agent), self._env.limits
        taken = list(itertools.islice(calls, limits.calls_per_step + 1))
        return known, await self._env.services.large.work_on(taken, lambda: inputs.batch(taken, limits))

    async def call_tools(
        self,
        agent: Agent[Any] | str,
        calls: Iterable[ToolCall],
        *,
        run_id: str | None = None,
        session: str | None = None,
        owner: str | None = None,
        metadata: JsonObject | None = None,
        if_busy: IfBusy = "reject",
    ) -> list[ToolResult]:
        """Take a host's own calls through the gate, the waits and the journal. Gives one result each, in order.

        With the same `run_id` and calls it picks the same batch up, after a restart too. Cancelling this
        cancels the batch.
        """
        await trio.lowlevel.checkpoint()
        place = _Place(run_id, session, owner, metadata, if_busy)
        made = await self._start(*await self._batched(agent, calls), place, is_owned=True)
        return (await _own(*made)).results

    @overload
    async def guard(
        self, agent: Agent[Any] | str, call: ToolCall, body: Body, **options: Unpack[GuardOptions]
    ) -> ToolResult: ...
    @overload
    async def guard(
        self, agent: Agent[Any] | str, call: ToolCall, body: None, **options: Unpack[GuardOptions]
    ) -> ToolResult | None: ...
    async def guard(
        self,
        agent: Agent[Any] | str,
        call: ToolCall,
        body: Body | None,
        *,
        run_id: str,
        session: str | None = None,
        owner: str | None = None,
        metadata: JsonObject | None = None,
        effect: ev.Effect = "write",
        wait: float | None = None,
        schema: JsonObject | None = None,
        take_within: float = 86_400,
        pauses: Iterable[type[Exception]] = (),
    ) -> ToolResult | None:
        """Take one call through the gate, the waits and the journal, and run `body` on its arguments in this task.

        With the same `run_id` and call it picks up the same record, or gives the stored result. Of several callers
        one runs the body. Cancelling this cancels the call, even while it waits, unless
        another caller is inside the body.

        Args:
            agent: Its policy rules on the call. It needs no model, and no tool of that name.
            body: An async function of the arguments. It ends as a tool does, or by returning a `ToolResult`.
                With None the gate only rules: a call that may run is left for another caller, and gives None.
            session: Its guarded calls share its grants, and run side by side.
            effect: What to do if the caller dies inside the body, as for `actors.tool`.
            wait: Seconds to wait for a person or another caller. Then it raises `StillWaiting`, and the record
                goes on waiting. It never cuts the gate or the body short.
            schema: The JSON Schema that the arguments and an approver's edit must fit.
            take_within: Seconds for which a call that may go on waits for a caller. After that it never runs.
            pauses: Exceptions by which the body pauses itself. They come out as they are, and the next caller
                enters the body again on the same approval.
        """
        await trio.lowlevel.checkpoint()
        check_number("take_within=", take_within, least=0.001)
        store, seconds = self._env.store, min(take_within, 1e11)
        with Guard(store, self._supervisor, body, effect, schema, pauses, wait) as guard:
            known, message = await self._batched(agent, [call])
            place = _Place(inputs.name(run_id, "run_id="), session, owner, metadata)
            run, is_new = await self._start(
                known, message, place, is_owned=True, caller=guard.caller, take_within=seconds
            )
            try:
                if not is_new:
                    await run.resume()
                outcome = await guard.outcome(run.id, run._identity)
            except BaseException as error:
                if not guard.is_bystander:
                    await run._cancel_for(error)
                raise
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def _register(self, agent: Agent[Any] | str) -> Agent[Any]:
        count = len(self._env.agents)
        known = self._env.register(agent)
        if len(self._env.agents) > count:
            self._supervisor.look()
        return known

    def _new_id(self) -> str:
        # The time comes first so that an index of ids grows at its end.
        return f"{int(self._env.store.connection.now()):08x}{secrets.token_hex(6)}"

    @trio.lowlevel.enable_ki_protection
    async def _start(
        self,
        agent: Agent[Any],
        message: Message,
        place: _Place,
        *,
        history: Sequence[Message] | None = None,
        seen: Iterable[RunSummary] | None = None,
        by: Approver | str | None = None,
        is_owned: bool = False,
        caller: GuardCaller | None = None,
        take_within: float | None = None,
    ) -> tuple[Run[Any], bool]:
        """Also gives whether the run is new. Once it is committed, nothing here can be cancelled."""
        env, supervisor = self._env, self._supervisor
        run_id, session, owner, metadata, if_busy = place
        if if_busy not in ("reject", "queue", "replace"):
            raise InvalidArguments(f"if_busy= is 'reject', 'queue' or 'replace', not {if_busy!r:.80}")
        name = self._new_id() if run_id is None else inputs.name(run_id, "run_id=")
        started = ev.RunStarted(
            agent=agent.name,
            prompt=message,
            session_id=None if session is None else inputs.name(session, "session="),
            metadata=await self._metadata(metadata),
            origins=(env.origin,),
            trace=None if env.services.observer is None else self._trace(name),
            owner=None if owner is None else inputs.label(owner, "owner="),
            take_within=take_within,
        )
        seed = (
            await env.services.large.work_on(history, lambda: inputs.history(history, env.limits))
            if history
            else ()
        )
        if agent.fixed_tools is None and supervisor.claims:
            await preflight.check_toolsets(env, agent)
        in_doubt = None
        if if_busy == "replace" and session is not None:
            in_doubt = await cancelling.surface_doubts(env.store, supervisor, session)
        command = StartRun(
            run_id=name,
            started=started,
            generated=run_id is None,
            has_metadata=metadata is not None,
            history=seed,
            if_busy=if_busy,
            limits=env.limits,
            seen=None if seen is None else {run.run_id: run.identity for run in seen},
            in_doubt=in_doubt,
            by=inputs.person(by)[0],
        )
        return await self._commit_start(command, caller, is_owned=is_owned)

    async def _commit_start(
        self, command: StartRun, caller: GuardCaller | None, *, is_owned: bool
    ) -> tuple[Run[Any], bool]:
        env, supervisor, name = self._env, self._supervisor, command.run_id
        made: Started | None = None

        def start(change: Change) -> None:
            nonlocal made
            made = command.decide(change, env.closed_channels)

        try:
            with supervisor.starting(name, caller) as lease:
                while made is None:
                    await env.store.transact(start, lease)
        except KeyboardInterrupt as interruption:
            # Ctrl-C may come in the middle of the commit, and then the run has been made all the same.
            if made is not None and is_owned:
                await Run(env, supervisor, name, made.identity)._cancel_for(interruption)
            raise
        identity, is_new, replaced = made
        for old in replaced:
            # Its stop may so far be only an order, and then it would still seem to wait.
            with (
                trio.move_on_after(env.limits.journal_timeout, shield=True),
                contextlib.suppress(ActorsError),
            ):
                await env.store.transact(functools.partial(heeded, run_id=old))
            supervisor.spawn(self._see_cancelled, old)
        return Run(env, supervisor, name, identity), is_new

    def _trace(self, run_id: str) -> JsonObject | None:
        assert self._env.services.observer is not None
        with observing():
            if (trace := self._env.services.observer.trace(run_id)) is not None:
                given = {key: value for key, value in attrs.asdict(trace).items() if value}
                return inputs.metadata(given, self._env.limits)
        return None

    async def _see_cancelled(self, run_id: str) -> None:
        try:
            state = await self._env.store.transact(lambda change: heeded(change, run_id).state)
            if not state.live:  # or else it was deleted, and this is another run with its id
                await cancelling.see_to_its_end(self._env.store, self._supervisor, run_id, state.identity)
        except NotFound:
            pass  # it has ended, and been deleted
        except ActorsError as error:
            logger.warning("the replaced run %s could not be seen to its end: %s", run_id, error)

    async def get(self, run_id: str) -> Run[Any]:
        """The handle of a run, or `NotFound`."""
        await trio.lowlevel.checkpoint()
        return Run(
            self._env, self._supervisor, run_id, (await find_summary(self._env.store, run_id)).identity
        )

    def events(
        self,
        after: str | None = None,
        kinds: str | Collection[str] | None = None,
        *,
        session: str | None = None,
    ) -> Cursor[ev.Event]:
        """The events of all runs in the order of their commits, without end. `kinds` are tags to keep.

        With `session`, only those of its runs: its sub-agents, its background calls and the runs that they start.
        """
        wanted = [kinds] if isinstance(kinds, str) else kinds
        for kind in wanted or ():
            if kind not in RUN_KINDS:
                raise InvalidArguments(f"{kind!r:.80} is not a kind of event: see actors.events")
        session = None if session is None else inputs.name(session, "session=")
        return FeedCursor(self._env.store, None if wanted is None else frozenset(wanted), after, session)

    async def record_changes(self, reader: str) -> Cursor[RecordChange]:
        """What has happened to records that `reader` has yet to hear of, in order, up to this moment.

        The journal keeps each reader's place, from the first time that its name is given. Asking for the next
        change marks the last as heard, so after a crash or an `aclose` that one comes again. One cursor of a name
        yields at a time, in any process, and the others wait: close one that you do not read to its end.
        """
        await trio.lowlevel.checkpoint()
        store = self._env.store
        store.check_open()
        stored = StoredCursor(store, self._supervisor, inputs.name(reader, "a reader's name"))
        await stored.open()
        return RecordChanges(store, stored, await store.connection.position(), self._wait_of)

    async def latest(self) -> str:
        """The cursor of this moment: as `after=`, it makes `events` and the like yield only what is new."""
        await trio.lowlevel.checkpoint()
        self._env.store.check_open()
        return str(await self._env.store.connection.position())

    async def fork(
        self,
        run_id: str,
        *,
        at: int | None = None,
        new_id: str | None = None,
        session: str | None = None,
        keep_grants: bool = False,
    ) -> Run[Any]:
        """Make a new run, in a new session, from this one's events through the `seq` `at`.

        With no `at` it takes them all, or those before the run failed or spent its budget. The fork has no
        approval of a call that had not run, and no background call. A call that was running is in doubt.
        If this is cancelled, the fork is either made or not.

        Args:
            session: A name for the new session. By default it is the fork's id.
            keep_grants: Give it the grants that the run's session has now.
        """
        env = self._env
        name = self._new_id() if new_id is None else inputs.name(new_id, "new_id=")
        session_id = name if session is None else inputs.name(session, "session=")
        if isinstance(run_id, str) and RESERVED in run_id:
            raise InvalidArguments(f"{run_id} is below another run, bound by its policy: fork the top run")
        events = await (await self.get(run_id)).history()
        identity = await store_fork(env, events, at, name, session_id, keep_grants=keep_grants)
        return Run(env, self._supervisor, name, identity)


# Python names a method by its `__qualname__` when it is called wrongly, and users know none of the bases.
for _name, _method in inspect.getmembers(Lists, inspect.isfunction):
    _method.__qualname__ = f"Runtime.{_name}"


async def _handed_over(run: Run[T], is_new: bool) -> Run[T]:
    if not is_new:
        await run.resume()
    return run


async def _own(run: Run[T], is_new: bool) -> RunState[T]:
    try:
        if not is_new:
            await run.resume()
        return await run._ended()
    except BaseException as error:
        await run._cancel_for(error)
        raise
