"""Finding the command that was asked for, running it, and wording its failure.

Most commands take less time than it would take to import them all. So `_COMMANDS` only names each one's module, and
that alone is imported. Every exception ends here, as one line that gives the cause and the cure, and an exit code.
"""

from __future__ import annotations

import argparse
import contextlib
import difflib
import importlib
import inspect
import os
import sys
import traceback
from collections.abc import Sequence
from typing import NoReturn

import trio

import actors
from actors.abc import ModelError

from . import _exits as exits
from ._exits import UsageError
from ._terminal import logging_to_stderr, note, note_lines

#: Each command's module has the functions `NAME_options(parser)` and `NAME_command(args)`.
_COMMANDS = {
    "demo": ("_demo", "watch an agent read a folder, and ask before it writes a summary"),
    "run": ("_running", "start or resume a run, and decide its waits at this terminal"),
    "worker": ("_serving", "continue the runs of some agents until SIGTERM"),
    "serve": ("_serving", "serve the HTTP API and the inbox"),
    "users": ("_people", "add, list and remove the people who may sign in"),
    "gateway": ("_gateway", "put the gate between any MCP client and its servers"),
    "bench": ("_bench", "measure an agent with many runs at once"),
    "pending": ("_reading", "list what waits"),
    "approve": ("_deciding", "let a call run"),
    "deny": ("_deciding", "refuse a call"),
    "answer": ("_deciding", "answer a question"),
    "dismiss": ("_deciding", "decline to answer a question"),
    "resolve": ("_deciding", "give a deferred call, or a call in doubt, its result"),
    "retry": ("_deciding", "run a deferred call, or a call in doubt, again"),
    "cancel": ("_deciding", "cancel a run and its sub-agents"),
    "grants": ("_grants", "list the approvals that a session remembers"),
    "revoke": ("_grants", "forget a remembered approval"),
    "runs": ("_reading", "list runs"),
    "show": ("_reading", "print a run's history and state"),
    "audit": ("_audit", "list who decided what, and what the call then did"),
    "fork": ("_forking", "make a new run from the first events of another"),
    "export": ("_operating", "write sessions as JSON Lines"),
    "import": ("_operating", "add the sessions of an export, all or none"),
    "check": ("_operating", "verify a journal"),
    "prune": ("_operating", "delete sessions that ended long ago"),
}
#: A command that has another default says so in a `JOURNAL_HELP` of its own, which is None if it has no journal.
_JOURNAL_HELP = "a SQLite file or a postgresql:// URL (default: $ACTORS_JOURNAL, or actors.db)"
_BAD_INPUT = (UsageError, actors.NotFound, actors.InvalidArguments, actors.LimitExceeded, ModelError)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if message.startswith("unrecognized arguments") and " -" not in message:
            message += " (text with spaces needs quotes)"
        raise UsageError(f"{message}: see `{self.prog} --help`")


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv`, by default this process's own, and give its exit code."""
    args = argparse.Namespace(verbose=False)
    try:
        _parse(list(sys.argv[1:] if argv is None else argv), args)
        with logging_to_stderr(verbose=args.verbose):
            command = args.command
            code: int = trio.run(command, args) if inspect.iscoroutinefunction(command) else command(args)
    except SystemExit as stop:  # argparse, after --help
        return stop.code if isinstance(stop.code, int) else exits.FAILED
    except BaseException as error:
        return _report(error, args)
    return code


def _parse(argv: list[str], args: argparse.Namespace) -> None:
    if argv[:1] == ["help"]:
        argv = [*argv[1:2], "--help"]
    # Subparsers would import every command, and refuse an option between two optional positionals.
    at = 2 if argv[:1] == ["--journal"] else int(bool(argv) and argv[0].startswith("--journal="))
    name = argv[at] if at < len(argv) else None
    if name is None or name not in _COMMANDS:
        _without_command(argv[at:] or ["--help"])
    module_name, summary = _COMMANDS[name]
    module = importlib.import_module(f"{__package__}.{module_name}")
    parser = _Parser(
        prog=f"actors {name}", description=f"{summary[0].upper()}{summary[1:]}.", allow_abbrev=False
    )
    getattr(module, f"{name}_options")(parser)
    if (journal_help := getattr(module, "JOURNAL_HELP", _JOURNAL_HELP)) is not None:
        parser.add_argument("--journal", metavar="PATH", help=journal_help)
    parser.add_argument("-v", "--verbose", action="store_true", help="print tracebacks")
    parser.parse_intermixed_args(argv[:at] + argv[at + 1 :], args)
    args.command = getattr(module, f"{name}_command")


def _without_command(argv: list[str]) -> NoReturn:
    listing = "\n".join(f"  {name:9}{summary}" for name, (_, summary) in _COMMANDS.items())
    parser = _Parser(
        prog="actors",
        usage="actors COMMAND [OPTIONS]",
        description=f"Run AI agents that stop and wait, and decide what they wait for.\n\ncommands:\n{listing}",
        epilog="`actors COMMAND --help` lists a command's options. To see it work: actors demo",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    from importlib import metadata

    parser.add_argument("--version", action="version", version=f"actors {metadata.version('trio-actors')}")
    parser.parse_known_args(argv[:1])
    parser.error(_no_command(argv[0]))


def _no_command(word: str) -> str:
    if word.startswith("-"):
        return f"the command comes before {word}"
    meant = difflib.get_close_matches(word, _COMMANDS, n=1, cutoff=0.7)
    return f"there is no command {word!r}" + (f" (did you mean {meant[0]}?)" if meant else "")


def _report(error: BaseException, args: argparse.Namespace) -> int:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, BrokenPipeError):
        # Python flushes stdout once more as it exits, which would fail again.
        with contextlib.suppress(OSError), open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), sys.stdout.fileno())
        return exits.BROKEN_PIPE
    if isinstance(error, KeyboardInterrupt):
        return exits.INTERRUPTED
    if args.verbose:
        note_lines("".join(traceback.format_exception(error)).splitlines())
    note(f"actors: {_wording(error)}")
    return exits.USAGE if isinstance(error, _BAD_INPUT) else exits.FAILED


def _wording(error: BaseException) -> str:
    match error:
        case actors.NotFound():
            return f"{error}: `actors runs` and `actors pending` list the ids in this journal"
        case actors.StaleRevision(record=record):
            return f"{error} (`actors pending` shows it), and pass --revision {record.revision}"
        case actors.NotAllowed(record=record, reason=reason):
            return f"you may not decide {record.id}: {reason} (--by and --role say who you are)"
        case actors.SessionBusy():
            return f"{error}: resume or cancel that one, or pass --if-busy queue or --if-busy replace"
        case actors.AlreadyDecided():
            return f"{error}, so nothing changed: `actors pending` lists what still waits"
        case UsageError() | actors.ActorsError() | OSError():
            return str(error)
    return f"{type(error).__name__}: {error}: pass --verbose for the traceback"
