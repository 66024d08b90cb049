"""Workers are killed and paused, and the database crashes under them.

The long form: `python -m tests.journals.test_postgres_storm --runs 5000 --kills 40 --restarts 2`.
"""

import argparse
import functools
import sys
import tempfile
import time

import trio

from tests.postgres import Server
from tests.processes.storm import storm
from tests.processes.workers import Workers


async def storm_with_restarts(server, folder, *, runs, kills, restarts, seed=0):
    onlooker, done = Workers(server.url, folder), []

    async def restart():
        """By the effects so far, so that each restart cuts work off."""
        for number in range(1, restarts + 1):
            while len(onlooker.effects("book")) < runs * number / (restarts + 1):
                await trio.sleep(0.05)
            await trio.to_thread.run_sync(server.restart)
            done.append(number)

    report = await storm(server.url, folder, workers=4, kills=kills, runs=runs, seed=seed, meanwhile=restart)
    report.figures["database restarts"] = len(done)
    return report


async def test_no_decision_is_lost_and_no_write_repeated(tmp_path):
    with Server() as server:
        report = await storm_with_restarts(server, tmp_path, runs=60, kills=3, restarts=1)
    assert report.broken == []
    assert report.figures["runs completed"] + report.figures["runs cancelled"] == 60
    assert (report.figures["kills"], bool(report.figures["trees cancelled"])) == (3, True)
    assert report.figures["pauses"] and report.figures["database restarts"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"runs": 5000, "kills": 40, "restarts": 2, "seed": 0}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options, folder = vars(parser.parse_args()), tempfile.mkdtemp(prefix="actors-storm-")
    print(f"The workers' logs and effects are in {folder}", flush=True)
    with Server(durable=True) as server:
        began = time.monotonic()
        report = trio.run(functools.partial(storm_with_restarts, server, folder, **options))
    print(report)
    print(f"{len(report.broken)} promises broken, in {time.monotonic() - began:.0f} s")
    return 1 if report.broken else 0


if __name__ == "__main__":
    sys.exit(main())
