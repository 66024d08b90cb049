"""How many runs one process can stream at a model's pace before its readers get their text late.

Each run is that of `streamed`, but the server stamps every chunk with the time at which it was sent. In a trial,
runs start at even intervals, so that a given number of them are streaming at any moment, while others begin and
end. A bisection looks for the largest number that passes.
"""

import gc
import itertools
import math
import re
import sys
import time

from ..gauges import latency
from ..model_server import STAMP, serving
from ..talk import Talk
from ..work import WorkNotDone

#: The least share of a full load that a trial must have carried. Runs that are slow to begin lower it.
_FULL = 0.95
#: A trial that is so many seconds behind with its starts has failed, and starts no more.
_HOPELESS = 1.0


async def measure(contender, store, *, api, messages, chunks, gap_ms, delay_ms, fewest, most, trials):
    script = {"messages": messages, "chunks": chunks, "steps": 1}
    with serving(api=api, gap_ms=gap_ms, stamped=True, **script) as port:
        talk = Talk(api, port, gated=True, **script)
        async with contender.open_driver(store, talk) as driver:
            host = Host(contender.LOOP, driver, talk, chunks, gap_ms / 1000, delay_ms / 1000)
            await host.read([])  # The first run loads whatever the contender loads lazily.
            passed = 0
            for _ in range(trials):
                # The ratio is halved, not the difference, so small and large figures are equally exact.
                streams = round(math.sqrt(fewest * most))
                if await host.keeps_up(streams):
                    passed = fewest = streams
                else:
                    most = streams
    talk.check(host.started)
    return {"streams": passed}


class Host:
    """Starts runs and reads their text. `gap` and `delay` are in seconds."""

    def __init__(self, loop, driver, talk, chunks, gap, delay):
        self._loop, self._driver, self._talk = loop, driver, talk
        self._chunks, self._gap, self._delay = chunks, gap, delay
        self.started = 0

    async def read(self, heard):
        """Do one run, and add each piece of its text to `heard`, with the time at which it came."""
        self.started += 1
        order = str(self.started)
        async for text in self._driver.run(order):
            heard.append((time.monotonic(), text))
        self._talk.finished(order, re.sub(STAMP, "", "".join(text for _, text in heard)))

    async def keeps_up(self, streams):
        """Runs start for as long as two replies take. The first half builds the load up, and the second is judged."""
        reply, runs = self._chunks * self._gap, []
        gc.collect()
        began = time.monotonic()
        async with self._loop.tasks() as tasks:
            for number in range(2 * streams):
                if (wait := began + number * reply / streams - time.monotonic()) < -_HOPELESS:
                    break
                await self._loop.sleep(max(wait, 0))
                runs.append([])
                tasks.spawn(self.read, runs[-1])
        chunks = itertools.chain.from_iterable(map(self._timed, runs))
        judged = [(delay, lag) for sent, delay, lag in chunks if began + reply <= sent < began + 2 * reply]
        return self._passes(streams, judged)

    def _timed(self, heard):
        """For each chunk: when it was sent, how long it took to be read, and how far the server was behind."""
        stamps = [(float(sent), came) for came, text in heard for sent in re.findall(STAMP, text)]
        for number, (sent, came) in enumerate(stamps):
            yield sent, came - sent, sent - stamps[0][0] - number * self._gap

    def _passes(self, streams, judged):
        if not judged:
            return False
        delay, lag = (latency(column).p99 for column in zip(*judged, strict=True))
        share = len(judged) / (streams * self._chunks)
        said = f"  {streams} runs: p99 of {1000 * delay:.0f} ms, {share:.0%} of the chunks"
        print(f"{said}, the server {1000 * lag:.0f} ms behind", file=sys.stderr, flush=True)
        # A server that is behind makes a trial easier, so it voids only one that would have passed.
        if delay < self._delay and lag > self._delay / 2:
            raise WorkNotDone(f"the server fell {1000 * lag:.0f} ms behind with {streams} runs")
        return delay < self._delay and share >= _FULL
