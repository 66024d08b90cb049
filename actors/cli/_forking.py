"""The command that makes a new run from the first events of another."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from .. import _views
from . import _display as display
from . import _exits as exits
from ._journal import command_line, recording
from ._terminal import note, note_lines, out, out_json


def fork_options(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN")
    parser.add_argument(
        "--at", metavar="N", type=int, help="through event N (default: all, or up to its failure)"
    )
    parser.add_argument("--new-id", metavar="ID", help="the new run's id")
    parser.add_argument("--session", help="a name for its new session (default: its id)")
    parser.add_argument("--keep-grants", action="store_true", help="give it the grants of RUN's session")
    parser.add_argument("--json", action="store_true", help="print the new run's state as JSON")


async def fork_command(args: Namespace) -> int:
    async with recording(args) as runtime:
        run = await runtime.fork(
            args.run, at=args.at, new_id=args.new_id, session=args.session, keep_grants=args.keep_grants
        )
        state = await run.state()
        if args.json:
            out_json(await _views.run_state(run, state))
            return exits.COMPLETED
    out(state.run_id)
    note(display.status_line(state))
    if not state.status.is_terminal:
        note_lines(
            [
                "A worker continues it, or:",
                f"  {command_line(args, 'run', 'FILE:AGENT', '--resume', state.run_id)}",
            ]
        )
    return exits.COMPLETED
