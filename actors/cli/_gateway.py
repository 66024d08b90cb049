"""The command that puts the gate between any MCP client and its servers. `actors.gateway` does the work.

On stdio the client starts this process, reads its output and chooses its working folder. So the journal, the policy
and the tokens are by default in a folder of the gateway's own, and no token is printed where the client would read it.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from typing import TYPE_CHECKING, Any

import attrs
import trio

import actors

from ..gateway._home import Home, token_in
from ..gateway._options import Options
from . import _exits as exits
from ._agents import policies_in, policy_option, toolsets_in
from ._exits import UsageError, as_bad_input
from ._hosting import catching_signals
from ._journal import command_line, journal_of, opened
from ._listening import address_options, check_port, listening
from ._notifying import BeginNotices, Notifier, notify_options
from ._terminal import note, out_lines
from ._values import seconds

if TYPE_CHECKING:
    from ..gateway._server import Gateway
    from ..http import Token, Users
    from ..http._serve import Site

JOURNAL_HELP = (
    "a SQLite file or a postgresql:// URL (default: $ACTORS_JOURNAL, or one in the gateway's folder)"
)

_DURATIONS = {
    "hold": "how long a client's call waits for a person",
    "repeat_window": "how long after its result the same write asks as a repeat",
    "ask_for": "how long a request for approval waits",
    "use_within": "how long an approval waits for its call",
}
_HTTP_PORT = 8000
#: Seconds between tries at a port that is taken.
_PORT_PAUSE = 2.0


def gateway_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--mcp",
        metavar="FILE",
        action="append",
        required=True,
        help="the servers, as an mcpServers JSON file",
    )
    policy_option(
        parser,
        "a TOML file of rules (default: policy.toml in the gateway's folder; with none, every call asks)",
    )
    for name, meaning in _DURATIONS.items():
        add(
            f"--{name.replace('_', '-')}",
            type=seconds,
            metavar="SECONDS",
            default=getattr(Options(), name),
            help=f"{meaning} (default: %(default)g)",
        )
    add(
        "--caller",
        metavar="NAME",
        type=_caller,
        action="append",
        default=[],
        help="whose calls these are; with --http, repeat it to give each caller a token",
    )
    add("--http", action="store_true", help="serve clients at /mcp, and not on stdio")
    add("--port", type=int, help=f"serve the inbox; 0 takes a free one (default with --http: {_HTTP_PORT})")
    address_options(parser)
    add("--users", metavar="FILE", help="sign in the people of `actors users` (default: $ACTORS_USERS)")
    notify_options(parser)


def _caller(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.@-]{0,63}", text):
        raise ArgumentTypeError(f"{text!r} is not up to 64 letters, digits, _, ., @ or -")
    return text


async def gateway_command(args: Namespace) -> int:
    servers: list[Any] = [server for path in args.mcp for server in toolsets_in(path)]
    if not servers:
        raise UsageError(f"there is no server in {' or '.join(args.mcp)} that is not disabled")
    with as_bad_input():
        from ..gateway._server import LIMITS, open_gateway

        home = Home.of_this_account()
        _fill_in_defaults(args, home)
        access, callers = (None, []) if args.port is None else _credentials(args, home)
    options = Options(policies=policies_in(args.policy), **{name: getattr(args, name) for name in _DURATIONS})
    notifier, journal = Notifier(args), journal_of(args, create=True)
    with catching_signals() as signals, signals.hurry:
        async with contextlib.AsyncExitStack() as stack:
            runtime = await stack.enter_async_context(opened(actors.open_runtime(journal, limits=LIMITS)))
            begin_notices = await stack.enter_async_context(notifier.ready(runtime))
            with as_bad_input():
                opening = open_gateway(runtime, servers, options, hidden=home.tokens())
                gateway = await stack.enter_async_context(opening)
            note(f"To list what waits: {command_line(args, 'pending')}")
            serving = _Serving(args, home, runtime, gateway, begin_notices)
            with signals.first:
                await (serving.http(access, callers) if access and args.http else serving.stdio(access))
            note(
                "Stopping once the calls that have started are over. What waits for a person goes on waiting."
            )
    return exits.COMPLETED


def _fill_in_defaults(args: Namespace, home: Home) -> None:
    """Fill in the defaults that depend on other options, or on the gateway's folder."""
    if args.http and args.port is None:
        args.port = _HTTP_PORT
    if args.port is None and (args.users or args.allow_host):
        raise UsageError("--users and --allow-host are for the inbox: pass --port")
    if not args.http and len(args.caller) > 1:
        raise UsageError("on stdio there is one caller: pass --http to serve several")
    if args.journal is None and not os.environ.get("ACTORS_JOURNAL"):
        args.journal = str(home.journal)
    if not args.policy and home.policy.exists():
        args.policy = [home.policy]


def _credentials(args: Namespace, home: Home) -> tuple[Token | Users, list[Token]]:
    """Those of the inbox, and of each caller. $ACTORS_TOKEN is not read: on stdio, the client sets the variables."""
    from ..http import Token, Users

    check_port(args)
    users = args.users or os.environ.get("ACTORS_USERS")
    access = Users(users) if users else Token(token_in(home.inbox_token))
    names = dict.fromkeys(args.caller or ["client"]) if args.http else ()
    callers = [Token(token_in(home.caller_token(name)), name=name) for name in names]
    secrets = [each.secret for each in (access, *callers) if isinstance(each, Token)]
    if len(set(secrets)) < len(secrets):
        raise UsageError(
            f"two token files in {home.folder} hold the same token: delete one, and it is made anew"
        )
    return access, callers


@attrs.frozen
class _Serving:
    args: Namespace
    home: Home
    runtime: actors.Runtime
    gateway: Gateway
    begin_notices: BeginNotices

    def _site(self, access: Token | Users) -> contextlib.AbstractContextManager[Site]:
        from ..http._serve import open_site

        return open_site(self.runtime, access, self.args.host, self.args.port, self.args.allow_host)

    async def http(self, access: Token | Users, callers: list[Token]) -> None:
        from ..gateway._http import PATH, with_mcp
        from ..http._serve import serve_app

        with listening(self.args), self._site(access) as site:
            async with with_mcp(site.app, self.gateway, callers, site.hosts) as app:
                await self.begin_notices(site.url)
                for caller in callers:
                    note(f"The token of the caller {caller.name} is in {self.home.caller_token(caller.name)}")
                out_lines([f"MCP: {site.url.removesuffix('/')}{PATH}", f"Inbox: {site.link}"])
                await serve_app(app, site.listener)

    async def stdio(self, access: Token | Users | None) -> None:
        from ..gateway._stdio import serve_stdio

        async with trio.open_nursery() as nursery:
            await self.begin_notices(None if access is None else await nursery.start(self._inbox, access))
            note("Serving one client on stdin and stdout. --http serves clients on a port.")
            await serve_stdio(self.gateway, next(iter(self.args.caller), None))
            nursery.cancel_scope.cancel()

    async def _inbox(self, access: Token | Users, task_status: trio.TaskStatus[str | None]) -> None:
        """The client reads stderr, so the token stays off it. It may also start several gateways on one port."""
        from ..http._serve import serve_app

        for tries in itertools.count():
            try:
                with self._site(access) as site:
                    where = "" if site.link == site.url else f", and its token is in {self.home.inbox_token}"
                    note(f"The inbox is at {site.url}{where}")
                    if not tries:
                        task_status.started(site.url)
                    await serve_app(site.app, site.listener)
            except OSError as error:
                if not tries:
                    note(
                        f"The inbox waits for {self.args.host}:{self.args.port}, which is not free ({error})."
                    )
                    task_status.started(None)
            await trio.sleep(_PORT_PAUSE)
