"""Run many schedules: `python -m tests.simulation --seeds 100000 --jobs 2`."""

import argparse
import collections
import concurrent.futures
import sys

from .playing import play
from .schedule import simulate

_CHUNK = 250


def _options():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation", description=__doc__)
    parser.add_argument("--seeds", type=int, default=1000, help="how many schedules to play")
    parser.add_argument("--start", type=int, default=0, help="the first seed")
    parser.add_argument("--jobs", type=int, default=1, help="how many processes to use")
    parser.add_argument("--reached", action="store_true", help="count the faults and outcomes that occurred")
    return parser.parse_args()


def main():
    options = _options()
    seeds = range(options.start, options.start + options.seeds)
    chunks = [seeds[at : at + _CHUNK] for at in range(0, len(seeds), _CHUNK)]
    done, cpu, reached, failures = 0, 0.0, collections.Counter(), []
    with concurrent.futures.ProcessPoolExecutor(options.jobs) as pool:
        for count, seconds, seen, failed in pool.map(play, chunks):
            done, cpu, failures = done + count, cpu + seconds, failures + failed
            reached.update(seen)
            print(f"{done} of {len(seeds)} schedules, {len(failures)} failed, {cpu:.0f} s of CPU", flush=True)
    if options.reached:
        print(*(f"{count:10} {what}" for what, count in sorted(reached.items())), sep="\n")
    if failures:
        world = simulate(min(failures))
        print(f"\nThe history of seed {min(failures)}:", world.story(), *world.broken, sep="\n")
        print(f"Replay it with: python -m tests.simulation --seeds 1 --start {min(failures)}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
