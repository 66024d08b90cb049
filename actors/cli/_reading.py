"""The commands that only look: pending, runs and show."""

from __future__ import annotations

import contextlib
import json
from argparse import ArgumentParser, Namespace
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from typing import Any, TypeVar

import actors
from actors.records import Record

from . import _exits as exits
from . import _views as views
from ._exits import UsageError
from ._journal import recording
from ._terminal import note, out, out_json, out_lines
from ._values import count, pair

T = TypeVar("T")


def _list_options(parser: ArgumentParser) -> None:
    parser.add_argument("--session", help="only those of this session")
    parser.add_argument(
        "--metadata",
        metavar="KEY=VALUE",
        type=pair,
        action="append",
        default=[],
        help="only those with this text",
    )
    parser.add_argument("--limit", metavar="N", type=count, help="only the first N (default: all)")
    parser.add_argument("--json", action="store_true", help="print a JSON array")


async def _print_list(
    args: Namespace, pages: Any, to_json: Callable[[T], object], to_lines: Callable[[T, int], Iterable[str]]
) -> int:
    """Print a page at a time, so that a list of any length fits in memory. Gives how many there were."""
    shown = 0
    source: AsyncIterator[list[T]]
    async with contextlib.aclosing(pages) as source:
        async for page in source:
            items = list(enumerate(page[: None if args.limit is None else args.limit - shown], shown))
            if args.json:
                out_lines(f"{',' if at else '['}{json.dumps(to_json(item))}" for at, item in items)
            else:
                out_lines(line for at, item in items for line in to_lines(item, at))
            if (shown := shown + len(items)) == args.limit:
                break
    if args.json:
        out("]" if shown else "[]")
    return shown


def pending_options(parser: ArgumentParser) -> None:
    parser.add_argument("--run", help="only those of this run and its sub-agents")
    _list_options(parser)


async def pending_command(args: Namespace) -> int:
    def lines(record: Record, at: int) -> Iterable[str]:
        return [*[""][:at], *views.record_lines(record), *views.deciding_lines(args, record)]

    async with recording(args) as runtime:
        if args.run is not None:
            await runtime.get(args.run)
        pages = views.pages(
            runtime.pending, run_id=args.run, session=args.session, metadata=dict(args.metadata)
        )
        if not await _print_list(args, pages, views.record_json, lines) and not args.json:
            note("Nothing waits.")
    return exits.COMPLETED


def runs_options(parser: ArgumentParser) -> None:
    parser.add_argument("--agent", help="only those of this agent")
    parser.add_argument(
        "--status",
        choices=[str(status) for status in actors.Status],
        metavar="STATUS",
        action="append",
        help=f"only those that are {', '.join(actors.Status)}",
    )
    _list_options(parser)


def _run_lines(run: actors.RunSummary, at: int) -> Iterator[str]:
    row = "{:20}  {:17}  {:19}  {:12}  {}"
    if not at:
        yield row.format("RUN", "STATUS", "UPDATED", "AGENT", "SESSION")
    session = "" if run.session_id == run.run_id else run.session_id
    yield row.format(run.run_id, run.status, views.when(run.updated_at), run.agent, session).rstrip()


async def runs_command(args: Namespace) -> int:
    filters = {"agent": args.agent, "status": args.status, "session": args.session}
    async with recording(args) as runtime:
        pages = views.pages(runtime.runs, **filters, metadata=dict(args.metadata))
        if not await _print_list(args, pages, views.summary_json, _run_lines) and not args.json:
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
                out(json.dumps(actors.events.dump(event)) if args.json else views.event_line(event))
            if not args.json:
                out_lines(_state_lines(await run.state(), []))
            return exits.COMPLETED
        state = await run.state(args.at)
        history = (await run.history())[: state.next_seq]
        pending = await views.pending_under(runtime, run.id) if args.at is None else state.pending
    if args.json:
        out_json(views.state_json(state, pending) | {"events": [actors.events.dump(one) for one in history]})
    else:
        out_lines([*map(views.event_line, history), *_state_lines(state, pending)])
    return exits.COMPLETED


def _state_lines(state: actors.RunState[Any], pending: list[Record]) -> Iterator[str]:
    cost = "unknown" if state.cost_usd is None else f"${state.cost_usd:.4f}"
    yield ""
    yield views.status_line(state)
    yield f"  agent {state.agent}, session {state.session_id}"
    yield f"  steps {state.steps}, tokens {state.usage.total_tokens:,}, cost {cost}"
    if state.metadata:
        yield f"  metadata {views.exact(state.metadata)}"
    if state.output:
        yield from (f"  | {line}" for line in state.output.split("\n"))
    for record in pending:
        yield from views.record_lines(record)
