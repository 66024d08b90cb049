"""The commands that look after a journal: export, import, check and prune."""

from __future__ import annotations

import contextlib
import os
import sys
import tempfile
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

import attrs

import actors
from actors import journals

from . import _exits as exits
from ._exits import UsageError
from ._journal import journal_name
from ._terminal import note, note_lines, out, out_json, out_lines, progress_bar
from ._values import count, duration


def _json_option(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the outcome as JSON")


@contextlib.contextmanager
def _operating(label: str) -> Iterator[Callable[[int, int], None]]:
    """Exit code 1 is kept for damage that was found, so any failure to do the work is 2."""
    try:
        with progress_bar(label) as progress:
            yield progress
    except BrokenPipeError:
        raise
    except (actors.JournalError, OSError) as error:
        raise UsageError(error) from error


def _several(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _conclude(args: Namespace, report: journals.Report, verb: str, *, aside: bool = False) -> int:
    if args.json:
        out_json(attrs.asdict(report))
    else:
        lines = [f"{problem.run_id}: {problem.message}" for problem in report.problems]
        counts = [_several(getattr(report, f"{noun}s"), noun) for noun in ("session", "run", "event")]
        found = (
            f": {_several(report.problem_count, 'problem')}" if report.problems or verb == "checked" else ""
        )
        left_out = ", in sessions that were left out" if report.problems and verb != "checked" else ""
        (note_lines if aside else out_lines)([*lines, f"{verb} {', '.join(counts)}{found}{left_out}"])
    return exits.FAILED if report.problems else exits.COMPLETED


def export_options(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", nargs="?", default="-", help="default: stdout")
    parser.add_argument("--session", action="append", help="only this one; a run with none is its own")
    parser.add_argument("--force", action="store_true", help="replace FILE if it is an earlier export")
    _json_option(parser)


async def export_command(args: Namespace) -> int:
    to_stdout = args.file == "-"
    if to_stdout and args.json:
        raise UsageError("--json and the export would share stdout: name a FILE")
    with (
        _operating("exporting") as progress,
        contextlib.nullcontext(sys.stdout.buffer)
        if to_stdout
        else _new_file(Path(args.file), args.force) as file,
    ):
        bar = None if file.isatty() else progress
        report = await journals.export_sessions(journal_name(args), file, sessions=args.session, progress=bar)
    return _conclude(args, report, "exported", aside=to_stdout)


@contextlib.contextmanager
def _new_file(path: Path, force: bool) -> Iterator[BinaryIO]:
    """The file appears whole or not at all, and only its owner may read it."""
    if os.path.lexists(path):
        if not force:
            raise UsageError(f"{path} exists: name another file, or pass --force to replace it")
        if not _is_export(path):
            raise UsageError(f"{path} is not an export, so it is not replaced: name another file")
    if not path.parent.is_dir():
        raise UsageError(f"there is no folder {path.parent}: make it, or name another file")
    descriptor, partial = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with open(descriptor, "wb") as file:
            yield file
            os.fsync(descriptor)
        os.replace(partial, path)
    finally:
        Path(partial).unlink(missing_ok=True)


def _is_export(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        first = file.readline(200)
    return not first or b'"actors-export"' in first


def import_options(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="what `actors export` wrote; - reads stdin")
    parser.add_argument(
        "--max-size", metavar="MIB", type=count, help="the largest file to take (default: 256)"
    )
    _json_option(parser)


async def import_command(args: Namespace) -> int:
    if args.file != "-" and not os.path.exists(args.file):
        raise UsageError(f"there is no file {args.file}: name one that `actors export` wrote")
    limit = {} if args.max_size is None else {"max_bytes": args.max_size << 20}
    with (
        _operating("importing") as progress,
        # Unbuffered, as a buffer's lock would keep Ctrl-C from ending a read that blocks.
        open(
            sys.stdin.fileno() if args.file == "-" else args.file, "rb", 0, closefd=args.file != "-"
        ) as file,
    ):
        try:
            report = await journals.import_sessions(journal_name(args), file, progress=progress, **limit)
        except actors.LimitExceeded as error:
            raise UsageError(f"{error} (--max-size MIB)") from None
    code = _conclude(args, report, "imported")
    if report.unfinished:
        note(f"Not ended: {_several(report.unfinished, 'run')}, which this journal's workers may continue.")
    return code


check_options = _json_option


async def check_command(args: Namespace) -> int:
    with _operating("checking") as progress:
        report = await journals.check(journal_name(args), progress=progress)
    return _conclude(args, report, "checked")


def prune_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--older-than",
        metavar="AGE",
        type=duration,
        required=True,
        help="a number and s, m, h, d or w, as in 30d",
    )
    parser.add_argument(
        "--keep-audit", action="store_true", help="keep who decided what, without the arguments"
    )
    parser.add_argument("--dry-run", action="store_true", help="list the sessions, and delete nothing")
    _json_option(parser)


async def prune_command(args: Namespace) -> int:
    listing = out if args.dry_run and not args.json else None
    with _operating("pruning") as progress:
        report = await journals.prune(
            journal_name(args),
            older_than=args.older_than,
            keep_audit=args.keep_audit,
            dry_run=args.dry_run,
            on_session=listing,
            progress=None if listing else progress,
        )
    return _conclude(args, report, "would delete" if args.dry_run else "deleted")
