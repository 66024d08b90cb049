"""The command that runs a load test of an agent at several levels of concurrency."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import logging
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs

import actors
from actors.records import ApprovalRecord, Record
from actors.testing import LoadReport, load

from ..testing._deciding import decide_by_default
from ..testing._load.report import table
from . import _exits as exits
from ._agents import agent_options, agents_of, check_models, require_model
from ._bench_chart import chart_lines, chart_svg
from ._exits import UsageError
from ._hosting import catching_signals, on_loop, working
from ._journal import journal_of
from ._keyboard import Keyboard
from ._terminal import note, note_lines, out_json, out_lines, progress_bar
from ._values import count, seconds

JOURNAL_HELP = "a SQLite file or a postgresql:// URL, in which the runs stay (default: memory)"


def bench_options(parser: ArgumentParser) -> None:
    parser.usage = "actors bench FILE:AGENT PROMPT [OPTIONS]"
    add = parser.add_argument
    add("source", metavar="FILE:AGENT", help="a Python file or module, and the name in it of an agent")
    add("prompt", metavar="PROMPT", help="what each run asks the agent; - reads stdin")
    add("--runs", metavar="N", type=count, default=100, help="runs at each level (default: %(default)s)")
    add(
        "--at-once",
        metavar="N",
        type=count,
        nargs="+",
        default=[1, 10, 100],
        help="the levels: how many runs go on at a time (default: 1 10 100)",
    )
    add(
        "--cancel", metavar="SHARE", type=_share, default=0.0, help="cancel this share of the runs, as in 0.2"
    )
    add("--seed", metavar="N", type=_seed, default=0, help="chooses which are cancelled, and when")
    add("--timeout", metavar="TIME", type=seconds, default=600, help="a longer run fails (default: 10m)")
    add(
        "--approve",
        action="store_true",
        help="give every approval that names no approvers; without this each is denied",
    )
    add("--yes", action="store_true", help="do not ask before calling the agent's real model and tools")
    add("--json", action="store_true", help="print the figures as JSON, in place of the table")
    add("--chart", metavar="FILE.svg", type=Path, help="also write a chart to this file")
    agent_options(parser)


def _share(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= (share := float(text)) <= 1:
            return share
    raise ArgumentTypeError(f"{text!r} is not a share from 0 to 1, as in 0.2")


def _seed(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"{text!r} is not a whole number of at least 0")
    return int(text)


def bench_command(args: Namespace) -> int:
    if args.prompt == "-":
        args.prompt = sys.stdin.read()
    _check_options(args)
    [agent, *_] = agents_of(args, args.source)
    require_model(agent)
    check_models([agent])
    return on_loop(args, lambda: _bench(args, agent))


def _check_options(args: Namespace) -> None:
    """Whatever would spoil the results is found before any run is paid for."""
    if importlib.util.find_spec("psutil") is None:
        raise UsageError("bench needs the psutil package: pip install 'trio-actors[testing]'")
    if not args.prompt.strip():
        raise UsageError("the PROMPT is empty: say what each run is to ask the agent")
    if args.timeout < 0.001:
        raise UsageError("--timeout leaves a run no time: give it some, as in 30s")
    if args.chart is not None and (args.chart.suffix.lower() != ".svg" or args.chart.is_dir()):
        raise UsageError(f"--chart writes SVG, so it takes a file whose name ends in .svg, not {args.chart}")
    if args.chart is not None and not args.chart.parent.is_dir():
        raise UsageError(f"there is no folder {args.chart.parent} for --chart: make it first")


async def _bench(args: Namespace, agent: actors.Agent[Any]) -> int:
    levels = list(dict.fromkeys(min(level, args.runs) for level in args.at_once))
    # Not the journal of the other commands, whose workers would take these runs for real ones.
    journal = None if args.journal is None else journal_of(args, create=True)
    reports, reviewer = list[LoadReport](), _Reviewer(approves=args.approve)
    with catching_signals() as signals, signals.first, _each_warning_once():
        note_lines(_notice(args, agent, levels))
        if not args.yes and not await _is_confirmed():
            note("Nothing was run.")
            return exits.FAILED
        if journal is not None:
            async with working(args, journal, claim="none"):
                pass  # A journal that cannot be opened is reported here, as bad input.
        measure = functools.partial(
            load,
            agent,
            args.prompt,
            runs=args.runs,
            cancel=args.cancel,
            decide=reviewer.decide,
            journal=journal,
            seed=args.seed,
            timeout=args.timeout,
        )
        try:
            for level in levels:
                with progress_bar(f"{level:,} at once") as progress:
                    reports.append(await measure(at_once=level, progress=progress))
        except AssertionError as broken:
            note_lines(str(broken).splitlines())
    _publish(args, agent, reports)
    if reviewer.denied:
        note(
            f"Approvals were denied ({reviewer.denied:,} in all), so those calls did not run: see --approve."
        )
    if reviewer.cancelled:
        note(
            f"Calls had approvers ({reviewer.cancelled:,} in all), so their runs were cancelled there. "
            "To measure those, give actors.testing.load a decide= that votes."
        )
    if signals.received is not None:
        return exits.SIGNALLED + signals.received
    return (
        exits.FAILED if len(reports) < len(levels) or any(one.failed for one in reports) else exits.COMPLETED
    )


def _notice(args: Namespace, agent: actors.Agent[Any], levels: list[int]) -> Iterator[str]:
    total, at_once = args.runs * len(levels), ", then ".join(f"{level:,}" for level in levels)
    model = f" ({name})" if isinstance(name := getattr(agent.model, "name", None), str) else ""
    yield f"This makes {total:,} run{'s' * (total > 1)} of {agent.name}: {args.runs:,} with {at_once} at once."
    yield f"They call its real model{model} and its real tools, so any cost or effect is real."
    yield "Every approval is given, unseen." if args.approve else "Every approval is denied."
    yield "A call that has approvers is theirs alone to decide, so its run is cancelled."
    if args.journal is not None:
        yield "The runs stay in the journal that you named."


async def _is_confirmed() -> bool:
    keyboard = Keyboard()
    keyboard.forget()
    note("Go on? [y/N] ", end="")
    reply = await keyboard.line()
    if reply is None or not keyboard.is_terminal:
        note("")
    if reply is None:
        raise UsageError("stdin gave no answer, so nothing was run: pass --yes to go on without one")
    return reply.strip().lower() in ("y", "yes")


@attrs.define
class _Reviewer:
    approves: bool
    denied: int = 0
    cancelled: int = 0

    async def decide(self, runtime: actors.Runtime, record: Record) -> None:
        if "approvers" in record.metadata:
            self.cancelled += 1
            await (await runtime.get(record.run_id)).cancel("a benchmark cannot stand in for approvers")
        elif isinstance(record, ApprovalRecord) and not self.approves:
            await runtime.deny(record, reason="this is a benchmark, and it approves nothing")
            self.denied += 1
        else:
            await decide_by_default(runtime, record)


@contextlib.contextmanager
def _each_warning_once() -> Iterator[None]:
    """A tool that crashes does so in every run. The table has the count."""
    logger, seen = logging.getLogger("actors"), set[object]()

    def is_new(record: logging.LogRecord) -> bool:
        before = len(seen)
        seen.add((str(record.msg), record.exc_info and record.exc_info[0]))
        return len(seen) > before

    logger.addFilter(is_new)
    try:
        yield
    finally:
        logger.removeFilter(is_new)


def _publish(args: Namespace, agent: actors.Agent[Any], reports: list[LoadReport]) -> None:
    """Show the levels that were finished, even if a later one was not."""
    if not reports:
        return
    if args.json:
        loop = "asyncio" if args.asyncio else "trio"
        out_json({"agent": agent.name, "loop": loop, "levels": [attrs.asdict(one) for one in reports]})
    else:
        out_lines([*table(reports), *(chart_lines(reports) if len(reports) > 1 else ())])
    if args.chart is not None:
        args.chart.write_text(chart_svg(reports), encoding="utf-8")
        note(f"The chart is in {args.chart}.")
