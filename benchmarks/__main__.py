"""Measure actors beside its floor and its peers, and write results.md, results.json and results.svg.

    pip install -e '.[postgres,testing]' --group peers      with the peers, at the versions that are measured
    python -m benchmarks                            every case but the million parked runs
    python -m benchmarks --quick                    actors and the floor, at small sizes
    python -m benchmarks approve loop-memory        some cases, by name or by the start of it
    python -m benchmarks --skip finished session    without the two longest
    python -m benchmarks --million                  a million parked runs alone
    python -m benchmarks.worker --help              one measurement in one process, to profile it

The exit code is 1 if a measurement failed or its work was not done. A missed target does not change it.
"""

import argparse
import sys
from pathlib import Path

from . import machine
from .cases import CASES, MILLION, parse_size
from .chart import as_svg
from .contenders import CONTENDERS, PEERS
from .report import as_json, as_markdown
from .results import Cell
from .rounds import run_rounds
from .worker import FOLDER

_PATIENCE = "no more rounds of a case, approve excepted, for one who has spent this long on it (default: 15)"
_OUTPUT = "for the results and the scratch SQLite files, so it should be on a disk (default: %(default)s)"


def _parser():
    parser = argparse.ArgumentParser(
        "python -m benchmarks", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    add("--skip", nargs="+", default=[], choices=CASES, metavar="CASE", help="leave these cases out")
    add("--contenders", nargs="+", choices=CONTENDERS, metavar="NAME", help=", ".join(CONTENDERS))
    add("--rounds", type=int, metavar="N", help="default: 5, or 1 with --quick")
    add("--patience", type=float, default=15, metavar="SECONDS", help=_PATIENCE)
    add("--quick", action="store_true", help="no peers, small sizes, one round")
    add("--million", action="store_true", help=f"the case {MILLION}, which needs some GB of disk")
    add("--size", type=parse_size, action="append", default=[], metavar="NAME=N", help="such as runs=500")
    add("--postgres", metavar="URL", help="a server on which scratch databases may be made and dropped")
    add("--output", type=Path, default=FOLDER, metavar="FOLDER", help=_OUTPUT)
    return parser


def _choose_cases(options):
    usual = [name for name in CASES if name != MILLION]
    chosen = {MILLION} if options.million else set() if options.cases else set(usual)
    for word in options.cases:
        found = [word] if word in CASES else [name for name in usual if name.startswith(word)]
        if not found:
            raise ValueError(f"no case is called {word!r}; choose from {', '.join(CASES)}")
        chosen.update(found)
    chosen -= set(options.skip)
    return [c for c in CASES.values() if c.name in chosen and not (options.quick and c.quick is None)]


def _plan(options):
    cases, sizes = _choose_cases(options), dict(options.size)
    names = options.contenders or [name for name in CONTENDERS if not (options.quick and name in PEERS)]
    if unknown := sizes.keys() - {size for case in cases for size in case.sizes}:
        raise ValueError(f"no chosen case has the size {', '.join(unknown)}")
    if options.rounds is not None and options.rounds < 1:
        raise ValueError("--rounds must be 1 or more")
    if options.postgres and not options.postgres.startswith(("postgresql://", "postgres://")):
        raise ValueError("--postgres takes a URL that starts with postgresql://")
    cells = [_cell(case, name, options) for case in cases for name in case.contenders if name in names]
    if not cells:
        raise ValueError("none of those contenders takes part in those cases")
    return cells


def _cell(case, contender, options):
    chosen = {name: value for name, value in options.size if name in case.sizes}
    cell = Cell(case.name, contender, case.sizes | (case.quick if options.quick else {}) | chosen)
    if not CONTENDERS[contender].installed:
        cell.skipped = "not installed"
    elif case.store == "postgres" and not options.postgres:
        cell.skipped = "needs --postgres"
    return cell


def _publish(cells, facts, folder):
    markdown = as_markdown(cells, facts)
    for suffix, text in ("md", markdown), ("json", as_json(cells, facts)), ("svg", as_svg(cells)):
        (folder / f"results.{suffix}").write_text(text, encoding="utf-8")
    print(markdown)
    print(f"Saved as results.md, results.json and results.svg in {folder}", file=sys.stderr)


def main() -> int:
    parser = _parser()
    options = parser.parse_args()
    try:
        cells = _plan(options)
        options.output.mkdir(parents=True, exist_ok=True)
    except (ValueError, OSError) as error:
        parser.error(str(error))
    if absent := sorted({cell.contender for cell in cells if cell.skipped == "not installed"}):
        print(f"Not installed: {', '.join(absent)}. For peers: pip install --group peers", file=sys.stderr)
    where = {"folder": options.output, "postgres": options.postgres}
    facts = machine.describe(**where)
    try:
        run_rounds(
            cells, rounds=options.rounds or (1 if options.quick else 5), patience=options.patience, **where
        )
    except KeyboardInterrupt:
        return 130
    finally:
        _publish(cells, facts, options.output)
    return int(any(cell.failed for cell in cells))


if __name__ == "__main__":
    sys.exit(main())
