"""The commands that only look: pending, runs and show."""

from __future__ import annotations

import functools
import json
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator
from typing import Any

import actors
from actors.records import Record

from .. import _views
from .._pages import every
from . import _display as display
from . import _exits as exits
from ._exits import UsageError
from ._journal import recording
from ._listing import list_options, print_list
from ._terminal import note, out, out_json, out_lines


def pending_options(parser: ArgumentParser) -> None:
    parser.add_argument("--run", help="only those of this run, its sub-agents and its background calls")
    parser.add_argument("--tool", help="only those of this tool")
    list_options(parser)


async def pending_command(args: Namespace) -> int:
    def lines(record: Record, at: int) -> Iterable[str]:
        gap = [""] if at else []
        return [*gap, *display.record_lines(record), *display.deciding_lines(args, record)]

    async with recording(args) as runtime:
        if args.run is not None:
            await runtime.get(args.run)
        fetch = functools.partial(runtime.pending, run_id=args.run, tool=args.tool)
        if not await print_list(args, fetch, _views.record, lines) and not args.json:
            note("Nothing waits.")
    return exits.COMPLETED


def runs_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--status",
        choices=[str(status) for status in actors.Status],
        metavar="STATUS",
        action="append",
        help=f"only those that are {', '.join(actors.Status)}",
    )
    list_options(parser)


def _run_lines(run: actors.RunSummary, at: int) -> Iterator[str]:
    row = "{:20}  {:17}  {:19}  {:12}  {}"
    if not at:
        yield row.format("RUN", "STATUS", "UPDATED", "AGENT", "SESSION")
    session = "" if run.session_id == run.run_id else run.session_id
    yield row.format(run.run_id, run.status, display.when(run.updated_at), run.agent, session).rstrip()


async def runs_command(args: Namespace) -> int:
    async with recording(args) as runtime:
        fetch = functools.partial(runtime.runs, status=args.status)
        if not await print_list(args, fetch, _views.fields, _run_lines) and not args.json:
            note("No runs.")
    return exits.COMPLETED


def show_options(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN")
    parser.add_argument("--at", metavar="N", type=int, help="as it was just after event N")
    parser.add_argument("--follow", action="store_true", help="print events as they come, until the run ends")
    parser.add_argument(
        "--json", action="store_true", help="print one object; with --follow, an event a line"
    )


async def show_command(args: Namespace) -> int:
    if args.follow and args.at is not None:
        raise UsageError("--at shows the past and --follow the future: pass one of them")
    async with recording(args) as runtime:
        run = await runtime.get(args.run)
        if args.follow:
            async for event in run.events():
                out(json.dumps(actors.events.dump(event)) if args.json else display.event_line(event))
            if not args.json:
                out_lines(_state_lines(await run.state(), []))
            return exits.COMPLETED
        state = await run.state(args.at)
        history = (await run.history())[: state.next_seq]
        pending = await every(runtime.pending, run_id=run.id) if args.at is None else state.pending
        if args.json:
            events = [actors.events.dump(one) for one in history]
            out_json(await _views.run_state(run, state, pending) | {"events": events})
        else:
            out_lines([*map(display.event_line, history), *_state_lines(state, pending)])
    return exits.COMPLETED


def _state_lines(state: actors.RunState[Any], pending: list[Record]) -> Iterator[str]:
    cost = "unknown" if state.cost_usd is None else f"${state.cost_usd:.4f}"
    yield ""
    yield display.status_line(state)
    yield f"  agent {state.agent}, session {state.session_id}"
    yield f"  steps {state.steps}, tokens {state.usage.total_tokens:,}, cost {cost}"
    if state.in_background:
        yield f"  a background call of {state.parent_id}"
    if state.metadata:
        yield f"  metadata {display.exact(state.metadata)}"
    if state.output:
        yield from display.text_lines(state.output)
    for record in pending:
        yield from display.record_lines(record)
