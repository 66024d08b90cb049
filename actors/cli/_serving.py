"""The commands that go on until they are stopped: worker and serve."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Awaitable, Callable
from typing import Any

import anyio

import actors

from . import _exits as exits
from ._agents import SOURCE_HELP, agent_options, agents_of, check_models
from ._exits import UsageError, as_bad_input
from ._hosting import catching_signals, on_loop, working
from ._journal import journal_of
from ._listening import access_of, listening, listening_options
from ._notifying import BeginNotices, Notifier, notify_options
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

    async def idle(runtime: actors.Runtime, begin_notices: BeginNotices) -> None:
        await begin_notices(None)
        note(
            f"Working on the runs of {', '.join(agent.name for agent in agents)}. SIGTERM or Ctrl-C stops it."
        )
        await anyio.sleep_forever()

    return _until_stopped(args, agents, idle)


def serve_options(parser: ArgumentParser) -> None:
    worker_options(parser)
    listening_options(parser, port=8000)


def serve_command(args: Namespace) -> int:
    access = access_of(args)

    async def listen(runtime: actors.Runtime, begin_notices: BeginNotices) -> None:
        from actors.http import Users, serve

        async def ready(link: str) -> None:
            await begin_notices(link)
            out(link)

        who: dict[str, Any] = (
            {"users": access.path} if isinstance(access, Users) else {"token": access.secret}
        )
        with listening(args):
            await serve(runtime, host=args.host, port=args.port, on_ready=ready, hosts=args.allow_host, **who)

    return _until_stopped(args, agents_of(args, args.source), listen)


def _until_stopped(
    args: Namespace,
    agents: list[actors.Agent[Any]],
    body: Callable[[actors.Runtime, BeginNotices], Awaitable[None]],
) -> int:
    with as_bad_input():
        limits = actors.Limits(**{name: getattr(args, name) for name in _LIMITS})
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
