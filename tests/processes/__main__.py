"""Kill and pause real workers: `python -m tests.processes --workers 4 --kills 200 --runs 2000`."""

import argparse
import functools
import sys
import tempfile
import time

import trio

from .storm import storm


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.processes", description=__doc__)
    parser.add_argument(
        "journal", nargs="?", help="a new SQLite path, or the URL of an empty PostgreSQL database"
    )
    for name, default in {"workers": 4, "kills": 200, "runs": 2000, "seed": 0}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--meanwhile", metavar="COMMAND", help="a shell command to run beside the kills")
    options = vars(parser.parse_args())
    folder, began = tempfile.mkdtemp(prefix="actors-storm-"), time.monotonic()
    print(f"The workers' logs and effects are in {folder}", flush=True)
    if command := options["meanwhile"]:
        options["meanwhile"] = functools.partial(trio.run_process, command, shell=True)
    journal = options.pop("journal") or f"{folder}/runs.db"
    report = trio.run(functools.partial(storm, journal, folder, **options))
    print(*(f"{count:8} {what}" for what, count in sorted(report.figures.items())), *report.broken, sep="\n")
    print(f"{len(report.broken)} promises broken, in {time.monotonic() - began:.0f} s")
    return 1 if report.broken else 0


if __name__ == "__main__":
    sys.exit(main())
