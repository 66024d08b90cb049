"""A process that does what each line on its stdin says, at once, and prints what came of it."""

import json
import sys

import trio

import actors

from .clerk import clerk


async def _obey(runtime, verb, target, options):
    if verb == "start":
        await runtime.start(clerk, target, **options)
    elif verb == "approve":
        await runtime.approve(target, **options)
    else:
        run = await runtime.get(target)
        await getattr(run, verb)()


async def main(journal, claim):
    async with actors.open_runtime(journal, agents=[clerk], claim=claim) as runtime:
        print("ready", flush=True)
        while line := await trio.to_thread.run_sync(sys.stdin.readline):
            try:
                await _obey(runtime, *json.loads(line))
                print("done", flush=True)
            except actors.ActorsError as error:
                print(type(error).__name__, flush=True)


if __name__ == "__main__":
    trio.run(main, *sys.argv[1:])
