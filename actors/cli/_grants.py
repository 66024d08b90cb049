"""The commands for what `approve --remember` leaves behind."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

import actors

from .. import _views
from . import _exits as exits
from ._display import exact
from ._exits import UsageError
from ._journal import command_line, recording
from ._terminal import note, out, out_json, out_lines


def grants_options(parser: ArgumentParser) -> None:
    parser.add_argument("session", metavar="SESSION")
    parser.add_argument("--json", action="store_true", help="print a JSON array")


async def grants_command(args: Namespace) -> int:
    async with recording(args) as runtime:
        grants = await runtime.grants(args.session)
        # A host can grant before a session's first run.
        if not grants and not await runtime.runs(session=args.session, limit=1):
            raise actors.NotFound(f"there is no session {args.session!r}")
    if args.json:
        out_json([_views.fields(grant) for grant in grants])
    elif grants:
        out_lines(map(_line, grants))
    else:
        note("No grants.")
    return exits.COMPLETED


def _line(grant: actors.Grant) -> str:
    calls = "(every call that offers this key)" if grant.arguments is None else exact(grant.arguments)
    return f"{grant.key}  {grant.tool} {calls}"


def revoke_options(parser: ArgumentParser) -> None:
    parser.add_argument("session", metavar="SESSION")
    parser.add_argument("key", metavar="KEY", help="as `actors grants` lists it")


async def revoke_command(args: Namespace) -> int:
    async with recording(args) as runtime:
        try:
            await runtime.revoke(args.session, args.key)
        except actors.NotFound as error:
            raise UsageError(f"{error}: see `{command_line(args, 'grants', args.session)}`") from None
    out(f"revoked {args.key}")
    return exits.COMPLETED
