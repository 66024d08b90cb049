"""Starting or resuming a run at the terminal, staying with it, and saying how it stands. `run` and `demo` share this.

The command opens two runtimes in turn. The first works on the run, and on no other of the journal, while an `Attendant`
asks about its waits. Closing that runtime can still move the run, so a second one, which claims nothing, reads the
state from which the last lines and the exit code are made.
"""

from __future__ import annotations

import contextlib
import secrets
import signal
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from typing import Any

import anyio
import attrs

import actors
from actors.abc import Toolset
from actors.records import Record

from .. import _views
from .._pages import every
from . import _display as display
from . import _exits as exits
from ._agents import check_models
from ._attending import Attendant
from ._exits import UsageError
from ._followed_runs import FollowedRuns
from ._hosting import Signals, catching_signals, on_loop, working
from ._journal import command_line, journal_of
from ._keyboard import Keyboard
from ._narrator import Narrator
from ._notifying import Notifier, notify_options
from ._terminal import note_lines, out_json, out_prose
from ._values import person_of, person_options


@attrs.frozen(kw_only=True)
class Job:
    """A run to start with the first of `agents`, or to resume. `words` are the command that has those agents."""

    agents: Sequence[actors.Agent[Any]]
    prompt: str
    words: Sequence[str]
    start_options: dict[str, Any] = attrs.field(factory=dict)
    #: What the metadata of a run that is resumed must hold.
    same_metadata: dict[str, Any] = attrs.field(factory=dict)


def attending_options(parser: ArgumentParser) -> None:
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--resume", metavar="RUN", help="continue this run, in place of starting one")
    which.add_argument("--run-id", metavar="ID", help="the new run's id")
    person_options(parser)
    parser.add_argument(
        "--unattended", action="store_true", help="end every approval and question with an error"
    )
    parser.add_argument(
        "--json", action="store_true", help="print the last state as JSON, in place of the text"
    )
    notify_options(parser)


def carry_out(args: Namespace, job: Job) -> int:
    check_models(job.agents)
    notifier = Notifier(args)
    return on_loop(args, lambda: _carry_out(args, job, notifier))


async def _carry_out(args: Namespace, job: Job, notifier: Notifier) -> int:
    # The id is made here, so that Ctrl-C in the very moment of the start still finds the run.
    run_id: str = next(one for one in (args.resume, args.run_id, secrets.token_hex(6)) if one is not None)
    by, journal = person_of(args), journal_of(args, create=args.resume is None)
    narrator, code = Narrator(text=not args.json), exits.INTERRUPTED
    runs = FollowedRuns({agent.name for agent in job.agents})
    with catching_signals() as signals:
        with signals.hurry:
            async with (
                working(args, journal, agents=job.agents, claim="own") as runtime,
                notifier.ready(runtime) as begin_notices,
            ):
                with signals.first:
                    await begin_notices(None)
                    await runs.include(*await _begin(args, job, runtime, run_id, runs))
                    await Attendant(
                        runtime, runs, narrator, None if args.unattended else Keyboard(), by
                    ).attend()
                await _act_on_signal(signals, runtime, [run_id, *runs.ids], by)
        narrator.end_line()
        # Leaving can still move the run: a tool may finish, or be cut off in its question.
        async with working(args, journal, claim="none") as runtime:
            with contextlib.suppress(actors.NotFound):
                code = await _conclude(args, job, runtime, await runtime.get(run_id), runs.ids)
    return code if signals.received is None else exits.SIGNALLED + signals.received


async def _act_on_signal(
    signals: Signals, runtime: actors.Runtime, run_ids: Sequence[str], by: actors.Approver | None
) -> None:
    """Ctrl-C cancels the runs, however often it is pressed. Another signal leaves them to be resumed.

    The background calls of a run that has ended belong to the session, and stay.
    """
    if signals.received is signal.SIGINT:
        for run_id in dict.fromkeys(name for name in run_ids if "~" not in name):
            with anyio.CancelScope(shield=True), contextlib.suppress(actors.NotFound):
                await (await runtime.get(run_id)).cancel("interrupted by Ctrl-C", by=by)
    elif signals.received is not None:
        signals.hurry.cancel()
        await anyio.lowlevel.checkpoint()


async def _begin(
    args: Namespace, job: Job, runtime: actors.Runtime, run_id: str, runs: FollowedRuns
) -> tuple[actors.Run[Any], int]:
    """The run, and how many of its events are old."""
    if args.unattended:
        await runtime.close_approvals()
        await runtime.close_input()
    if args.resume is None:
        await runs.note_old(
            runtime, job.start_options.get("session") or run_id, leaves_waiting=args.unattended
        )
        return await runtime.start(job.agents[0], job.prompt, run_id=run_id, **job.start_options), 0
    run = await runtime.get(run_id)
    state = await run.state()
    _check_resumable(job, state)
    if state.output and not args.json:
        out_prose(state.output.removesuffix("\n") + "\n")
    await runs.note_old(runtime, state.session_id, leaves_waiting=False)
    await run.resume()
    return run, state.next_seq


def _check_resumable(job: Job, state: actors.RunState[Any]) -> None:
    if state.parent_id is not None:
        whose = "a background call's" if state.in_background else "a sub-agent's"
        raise UsageError(f"run {state.run_id} is {whose}: resume the run {state.run_id.partition('~')[0]}")
    if state.is_guarded:
        raise UsageError(
            f"run {state.run_id} is a guarded call: it goes on when its caller asks for it again"
        )
    if (agent := next((one for one in job.agents if one.name == state.agent), None)) is None:
        raise UsageError(
            f"run {state.run_id} belongs to the agent {state.agent!r}: name that one as FILE:AGENT"
        )
    for key, value in job.same_metadata.items():
        if state.metadata.get(key) != value:
            raise UsageError(
                f"run {state.run_id} began with the {key} {state.metadata.get(key)}: name that one"
            )
    _check_reviewed_tools(agent, state)


def _check_reviewed_tools(agent: actors.Agent[Any], state: actors.RunState[Any]) -> None:
    """A forgotten --mcp would spend an approval on an error result."""
    if callable(agent.tools) or any(isinstance(one, Toolset) for one in agent.tools):
        return
    names = {one.name for one in agent.tools}
    reviewed = {*state.approvals, *(one.call_id for one in state.pending if one.kind == "approval")}
    for call in state.open_calls:
        # A name with a dot is a tool that a provider runs.
        if call.id in reviewed and call.name not in names and "." not in call.name:
            raise UsageError(
                f"run {state.run_id} waits to call {call.name}, which this agent lacks: pass the --mcp FILE "
                "that it began with or, if the tool is gone for good, continue it with `actors worker`"
            )


async def _conclude(
    args: Namespace, job: Job, runtime: actors.Runtime, run: actors.Run[Any], run_ids: Sequence[str]
) -> int:
    state = await run.state()
    others = [await (await runtime.get(name)).state() for name in run_ids if name != run.id]
    turns = [state, *(one for one in others if not one.in_background)]
    left = [one for one in (state, *others) if not one.status.is_terminal]
    # A run's records take in those of its background calls, so some would come twice.
    records = {one.id: one for each in left for one in await every(runtime.pending, run_id=each.run_id)}
    pending = list(records.values())
    if args.json:
        out_json(await _views.run_state(run, state, pending))
    note_lines(map(display.status_line, turns))
    note_lines(f"background call {one.run_id}: {one.status}" for one in left if one.in_background)
    if left:
        _say_how_to_go_on(args, job, run, pending)
    if any(one.status.is_terminal and one.status is not actors.Status.COMPLETED for one in turns):
        return exits.FAILED
    return exits.WAITING if left else exits.COMPLETED


def _say_how_to_go_on(args: Namespace, job: Job, run: actors.Run[Any], pending: Sequence[Record]) -> None:
    note_lines(line for one in pending if one.kind == "in_doubt" for line in display.record_lines(one))
    note_lines(line for one in pending if one.kind == "timer" for line in display.record_lines(one))
    if any(one.kind != "timer" for one in pending):
        note_lines(["To decide:", *(line for one in pending for line in display.deciding_lines(args, one))])
    note_lines(["To go on:", f"  {command_line(args, *job.words, '--resume', run.id)}"])
