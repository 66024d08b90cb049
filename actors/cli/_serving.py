"""The commands that go on until they are stopped: worker and serve."""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Awaitable, Callable
from typing import Any

import anyio

import actors

from . import _exits as exits
from ._agents import SOURCE_HELP, agent_options, agents_of, check_models
from ._exits import UsageError
from ._hosting import catching_signals, on_loop, working
from ._journal import journal_of
from ._notifying import Begin, Notifier, notify_options
from ._terminal import note, out
from ._values import count, seconds

_LIMITS = {
    "lease": (seconds, "SECONDS", "how long this worker keeps its runs if it goes silent"),
    "awake_runs": (count, "N", "runs that work at once"),
    "drain_timeout": (seconds, "SECONDS", "how long runs may go on after SIGTERM"),
}


def worker_options(parser: ArgumentParser) -> None:
    parser.add_argument("source", metavar="FILE:AGENT", nargs="?", help=SOURCE_HELP)
    agent_options(parser)
    notify_options(parser)
    defaults = actors.Limits()
    for name, (kind, metavar, meaning) in _LIMITS.items():
        parser.add_argument(
            f"--{name.replace('_', '-')}",
            type=kind,
            metavar=metavar,
            default=getattr(defaults, name),
            help=f"{meaning} (default: %(default)g)",
        )


def worker_command(args: Namespace) -> int:
    if not (agents := agents_of(args, args.source)):
        raise UsageError("a worker needs agents: pass FILE:AGENT, or --model PROVIDER:NAME")

    async def idle(runtime: actors.Runtime, begin_notices: Begin) -> None:
        await begin_notices(None)
        note(
            f"Working on the runs of {', '.join(agent.name for agent in agents)}. SIGTERM or Ctrl-C stops it."
        )
        await anyio.sleep_forever()

    return _until_stopped(args, agents, idle)


def serve_options(parser: ArgumentParser) -> None:
    worker_options(parser)
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
    parser.add_argument("--port", type=int, default=8000, help="0 takes a free one (default: %(default)s)")
    parser.add_argument("--token", help="what clients must send (default: $ACTORS_TOKEN, or a new one)")
    parser.add_argument(
        "--allow-host", metavar="NAME", action="append", default=[], help="a name by which a proxy reaches it"
    )


def serve_command(args: Namespace) -> int:
    if not 0 <= args.port <= 65_535:
        raise UsageError(f"--port is 0 to 65535, not {args.port}")
    token = args.token or os.environ.get("ACTORS_TOKEN") or None
    try:
        from actors.http import Token, serve

        if token is not None:
            Token(token)
    except (ImportError, ValueError) as error:
        raise UsageError(error) from None

    async def listen(runtime: actors.Runtime, begin_notices: Begin) -> None:
        async def ready(link: str) -> None:
            await begin_notices(link)
            out(link)

        try:
            await serve(
                runtime, host=args.host, port=args.port, token=token, on_ready=ready, hosts=args.allow_host
            )
        except OSError as error:
            raise UsageError(
                f"cannot listen on {args.host}:{args.port} ({error}): pass another --host or --port"
            ) from None

    return _until_stopped(args, agents_of(args, args.source), listen)


def _until_stopped(
    args: Namespace, agents: list[actors.Agent[Any]], body: Callable[[actors.Runtime, Begin], Awaitable[None]]
) -> int:
    try:
        limits = actors.Limits(**{name: getattr(args, name) for name in _LIMITS})
    except ValueError as error:
        raise UsageError(error) from None
    check_models(agents)
    notifier = Notifier(args)
    journal = journal_of(args, create=bool(agents))

    async def work() -> int:
        with catching_signals() as signals, signals.hurry:
            async with (
                working(args, journal, agents=agents, limits=limits) as runtime,
                notifier.ready(runtime) as begin_notices,
            ):
                with signals.first:
                    await body(runtime, begin_notices)
                note("Stopping once each run here has ended or waits. Signal again to start nothing more.")
        return exits.COMPLETED

    return on_loop(args, work)
