"""Many runs, on workers that are killed and paused at random, checked against the effects that they had."""

import collections
import contextlib
import random
import signal
import subprocess
import sys

import attrs
import trio

import actors
from actors._pages import every
from actors.events import ApprovalDecided, CancelRequested, ResultDecided, RunRecovered, ToolStarted
from actors.testing import tool_results

from .clerk import clerk, read_every_file, script
from .workers import Workers, stop, until

_LEASE = 2.0
_RESOLVED = "settled by a person"
_CALLS = ["pay", "book", "search", "mail"]
_PART = ["book", "mail", "pay", "mail"]
# One run in ten leads sub-agents, and most of those are cancelled. The wider tree takes an order to stop.
_LEADS_EVERY = 10
_WIDTHS = (2, 20)
_LIVE = [status for status in actors.Status if not status.is_terminal]
# With no run ending for so long, the rest are stuck.
_PATIENCE = 90
_BACK_UP = """
import sqlite3, sys
journal, copy = sqlite3.connect(sys.argv[1]), sqlite3.connect(":memory:")
journal.backup(copy)
journal.close()
print(copy.execute("PRAGMA quick_check").fetchone()[0])
"""


@attrs.define
class Report:
    """`broken` has a sentence for each broken promise."""

    figures: collections.Counter = attrs.Factory(collections.Counter)
    broken: list = attrs.Factory(list)


async def storm(journal, folder, *, workers, kills, runs, seed=0, meanwhile=None):
    """Play a storm on `journal`, a SQLite path or a `postgresql://` URL, and give its `Report`.

    `meanwhile` is an async function that runs beside the kills, as to restart the database. The storm
    waits for it to return. With it, a worker that cannot open the journal is simply started again.
    """
    async with (
        Workers(journal, folder) as site,
        actors.open_runtime(journal, agents=[clerk], claim="none") as runtime,
    ):
        play = _Storm(site, runtime, random.Random(seed), outages=meanwhile is not None)
        await play.run(workers, kills, runs, meanwhile)
        await play.verify(runs)
        play.report.broken += await site.check()
    return play.report


async def _insist(function, *args, **options):
    """A paused worker may hold the write lock, and a database may be restarting."""
    while True:
        try:
            return await function(*args, **options)
        except actors.JournalError:
            await trio.sleep(0.2)


def _top_of(run_id):
    return run_id.partition("~")[0]


class _Storm:
    def __init__(self, site, runtime, rng, *, outages):
        self.report = Report()
        self._site = site
        self._runtime = runtime
        self._rng = rng
        self._outages = outages
        self._ready = []
        self._stopping = False
        #: Each acknowledged decision's outcome, by record; the cents approved, and the calls in doubt, by run.
        self._decided = {}
        self._approved = {}
        self._doubts = set()
        #: The runs whose cancel was asked for.
        self._cancelled = set()

    async def run(self, workers, kills, runs, meanwhile):
        async with trio.open_nursery() as people:
            people.start_soon(self._follow, self._runtime.approvals, self._review, people)
            people.start_soon(self._follow, self._runtime.in_doubt, self._settle, people)
            for _ in range(workers):
                people.start_soon(self._keep_a_worker)
            if "://" not in self._site.journal:
                people.start_soon(self._back_up)
            async with trio.open_nursery() as faults:
                if meanwhile is not None:
                    faults.start_soon(meanwhile)
                await self._start_and_kill(workers, kills, runs, faults)
            await self._see_through()
            self._stopping = True
            for process in list(self._ready):
                if code := await stop(process):
                    self.report.broken.append(f"a worker exited with {code} on SIGTERM")
            people.cancel_scope.cancel()

    async def _keep_a_worker(self):
        while not self._stopping:
            process = await self._site.start(lease=_LEASE)
            self._ready.append(process)
            code = await process.wait()
            self._ready.remove(process)
            if code != -signal.SIGKILL and not self._stopping and not self._outages:
                raise RuntimeError(f"a worker exited by itself, with {code}: see {self._site.folder}")

    async def _back_up(self):
        """Another program comes and goes, which deletes SQLite's WAL if it finds no lock on the database."""
        while True:
            # The workers' `search` drops their POSIX locks, and this drops ours.
            read_every_file(self._site.folder)
            command = [sys.executable, "-S", "-c", _BACK_UP, self._site.journal]
            done = await trio.run_process(command, capture_stdout=True, stderr=subprocess.STDOUT, check=False)
            self.report.figures["backups"] += 1
            if done.stdout.strip() != b"ok":
                self.report.broken.append(f"a backup is not sound: {done.stdout.decode()}")
            await trio.sleep(0.3)

    async def _start_and_kill(self, workers, kills, runs, faults):
        """The runs come in as many waves as there are kills, so that each kill finds work to cut off."""
        waves = max(kills, 1)
        for wave in range(waves):
            while len(self._ready) < max(1, workers - 1):
                await trio.sleep(0.02)
            for number in range(runs * wave // waves, runs * (wave + 1) // waves):
                faults.start_soon(self._start, number)
            if wave % 4 == 0 and (process := await self._victim()):
                faults.start_soon(self._pause, process, (0.1, _LEASE * 1.5)[wave // 4 % 2 == 0])
            while self.report.figures["kills"] < min(wave + 1, kills):
                if process := await self._victim():
                    process.kill()
                    self.report.figures["kills"] += await process.wait() == -signal.SIGKILL

    async def _victim(self):
        """Half the time a worker that has just begun an effect; otherwise any, at any moment."""
        seen, pids = len(self._site.effects()), []
        with trio.move_on_after(self._rng.choice([self._rng.uniform(0, 0.2), 1])):
            while not (pids := [effect["pid"] for effect in self._site.effects()[seen:]]):
                await trio.sleep(0.005)
        candidates = [process for process in self._ready if process.pid in pids] or self._ready
        return self._rng.choice(candidates) if candidates else None

    async def _pause(self, process, seconds):
        process.send_signal(signal.SIGSTOP)
        self.report.figures["pauses"] += 1
        await trio.sleep(seconds)
        process.send_signal(signal.SIGCONT)

    async def _lead(self, number):
        rng = self._rng
        part = script(
            [["book", {"seconds": 0.05}]], [["mail", {}]], [["pay", {"cents": number}]], [["mail", {}]]
        )
        prompt = script([["junior", {"prompt": part}]] * _WIDTHS[number // _LEADS_EVERY % 2 == 0])
        run = await _insist(self._runtime.start, clerk, prompt, run_id=f"r{number}")
        if number // _LEADS_EVERY % 3 < 2:
            # The cancel is timed by the tree's progress, so that it finds the tree busy on any machine.
            effects, wanted = self._site.effects, rng.randint(1, 4)
            with trio.move_on_after(_PATIENCE):
                await until(lambda: sum(one["run"].startswith(f"{run.id}~") for one in effects()) >= wanted)
            self._cancelled.add(run.id)
            await _insist(run.cancel)

    async def _start(self, number):
        if number % _LEADS_EVERY == 0:
            await self._lead(number)
            return
        payment = ["pay", {"cents": number, "seconds": self._rng.uniform(0, 0.3)}]
        booking, search = ([tool, {"seconds": self._rng.uniform(0, 0.1)}] for tool in ("book", "search"))
        prompt = script([payment, booking], [search, ["mail", {}]])
        await _insist(self._runtime.start, clerk, prompt, run_id=f"r{number}")

    async def _follow(self, records, decide, nursery):
        cursor = None
        while True:
            iterator = records(after=cursor)
            with contextlib.suppress(actors.JournalError):
                async for record in iterator:
                    nursery.start_soon(decide, record)
            cursor = iterator.cursor
            await trio.sleep(0.2)

    async def _review(self, approval):
        cents, choice = approval.reviewed_arguments["cents"], self._rng.random()
        if choice < 0.1:
            await self._decide(self._runtime.deny, approval, "denied")
            return
        edit = {**approval.reviewed_arguments, "cents": -cents} if choice < 0.3 else None
        self._approved[approval.run_id] = -cents if edit else cents
        await self._decide(self._runtime.approve, approval, "approved", arguments=edit)

    async def _settle(self, doubt):
        self._doubts.add((doubt.run_id, doubt.tool_call_id))
        await self._decide(self._runtime.resolve, doubt, "completed", result=_RESOLVED)

    async def _decide(self, method, record, outcome, **options):
        try:
            await _insist(method, record, decision_id=record.id, **options)
        except actors.AlreadyDecided:
            if _top_of(record.run_id) not in self._cancelled:
                raise
        else:
            self._decided[record.id] = outcome

    async def _see_through(self):
        last, give_up_at = None, 0
        while live := await _insist(self._runtime.runs, status=_LIVE, limit=10_000):
            if len(live) != last:
                last, give_up_at = len(live), trio.current_time() + _PATIENCE
            elif trio.current_time() > give_up_at:
                return
            await trio.sleep(0.2)

    async def verify(self, runs):
        effects, stored = collections.defaultdict(list), {}
        for effect in self._site.effects():
            effects[effect["run"], effect["call"]].append(effect)
        run_ids = [run.run_id for run in await every(self._runtime.runs)]
        self.report.broken += [f"r{number} was lost" for number in range(runs) if f"r{number}" not in run_ids]
        await self._verify_cancels()
        for run_id in run_ids:
            history = await (await self._runtime.get(run_id)).history()
            closed = [event for event in history if isinstance(event, ApprovalDecided | ResultDecided)]
            stored |= {event.record_id: event.outcome for event in closed}
            self.report.figures["takeovers"] += sum(isinstance(event, RunRecovered) for event in history)
            self._verify_run(actors.RunState.from_events(history), effects)
        lost = self._decided.items() - stored.items()
        self.report.broken += [f"{record} was {outcome}, and that was lost" for record, outcome in lost]
        self.report.figures["decisions acknowledged"] = len(self._decided)
        self.report.figures["calls in doubt"] = len(self._doubts)

    async def _verify_cancels(self):
        """In the order of the journal, nothing starts or is approved in a tree once its top run is cancelled."""
        cancelled, end, feed = set(), int(await self._runtime.latest()), self._runtime.events()
        # The journal's last events may be a session's or an order's, which the feed leaves out.
        with trio.move_on_after(10) as idle:
            async for event in feed:
                idle.relative_deadline = 2
                goes_on = isinstance(event, ToolStarted) or getattr(event, "outcome", None) == "approved"
                if goes_on and _top_of(event.run_id) in cancelled:
                    self.report.broken.append(f"{event.run_id} has {event.kind} after the cancel")
                if isinstance(event, CancelRequested):
                    cancelled.add(event.run_id)
                if int(feed.cursor) >= end:
                    break
        self.report.figures["trees cancelled"] = len(cancelled & self._cancelled)

    def _verify_run(self, state, effects):
        results, top = tool_results(state), _top_of(state.run_id)
        names = [result.name for result in results]
        self.report.figures[f"{'runs' if top == state.run_id else 'sub-agents'} {state.status}"] += 1
        is_cancelled = state.status == "cancelled" and top in self._cancelled
        expected = _PART if top != state.run_id else ["junior"] * len(names) if "junior" in names else _CALLS
        if not is_cancelled and (state.status != "completed" or names != expected):
            self.report.broken.append(f"{state!r} has the results {results}")
        for result in (result for result in results if result.name not in ("search", "junior")):
            mine = effects[state.run_id, result.call_id]
            self.report.figures[f"effects of {result.name}"] += len(mine)
            if (problem := self._problem(state.run_id, result, mine, is_cancelled)) is not None:
                self.report.broken.append(
                    f"{result.name} of {state.run_id} {problem}: {mine}, {result.content}"
                )

    def _problem(self, run_id, result, effects, is_cancelled):
        if is_cancelled and result.is_error and not effects:
            return None
        if result.name == "book":
            return None if len({effect["key"] for effect in effects}) == 1 else "did not keep one key"
        if len(effects) > 1:
            return "took effect twice"
        if result.name == "pay" and run_id not in self._approved:
            return "ran though it was denied" if effects or not result.is_error else None
        if result.name == "pay" and effects and effects[0]["cents"] != self._approved[run_id]:
            return "ran on other arguments than were approved"
        if is_cancelled and result.is_error:
            return "took effect, and is said not to have run" if "did not run" in result.text else None
        if (run_id, result.call_id) in self._doubts:
            return None if _RESOLVED in result.text else "was in doubt, and has another result than was given"
        return None if effects and not result.is_error else "has no result of its own, and was not in doubt"
