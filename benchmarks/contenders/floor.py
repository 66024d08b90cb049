"""The least that a Trio actor runtime can pay for the same work.

A run is a task, a nursery and a mailbox, with a child task for each model or tool call. An approved
run stores twelve small JSON rows in six commits; on SQLite (WAL, synchronous=FULL) one thread commits
many runs' rows together. It has no validation, policy, typed events, history, index or way to resume.
"""

import itertools
import math
import sqlite3
from contextlib import asynccontextmanager, closing

import orjson
import trio

from ..loops import Trio
from ..work import ANSWER, ARGUMENTS, PROMPT, TOOL

LOOP = Trio


class MemoryRows:
    def __init__(self):
        self._rows = []

    async def commit(self, rows):
        self._rows += rows

    async def serve(self):
        pass

    def close(self):
        pass

    def last(self, run):
        return next(row for owner, row in reversed(self._rows) if owner == run)


class SqliteRows:
    def __init__(self, path):
        self._db = sqlite3.connect(path, check_same_thread=False)
        self._db.executescript(
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; CREATE TABLE rows (run TEXT, row TEXT)"
        )
        self._rows, self._committed, self._wanted = [], trio.Event(), trio.Event()

    async def commit(self, rows):
        self._rows += rows
        self._wanted.set()
        await self._committed.wait()

    async def serve(self):
        while True:
            await self._wanted.wait()
            rows, committed = self._rows, self._committed
            self._rows, self._committed, self._wanted = [], trio.Event(), trio.Event()
            await trio.to_thread.run_sync(self._write, rows)
            committed.set()

    def _write(self, rows):
        with self._db:
            self._db.executemany("INSERT INTO rows VALUES (?, ?)", rows)

    def close(self):
        self._db.close()

    def last(self, run):
        query = "SELECT row FROM rows WHERE run = ? ORDER BY rowid DESC LIMIT 1"
        return self._db.execute(query, (run,)).fetchone()[0]


class Floor:
    def __init__(self, rows, work):
        self._rows, self._work = rows, work
        self._ids = map(str, itertools.count())
        self._ask, self._asked = trio.open_memory_channel(math.inf)

    async def run(self):
        run = next(self._ids)
        try:
            async with trio.open_nursery() as nursery:
                answer = await self._act(run, nursery)
        except* trio.Cancelled:
            with trio.CancelScope(shield=True):
                await self._commit(run, "interrupted", "cancelled", None)
            raise
        self._work.finished(run, answer)

    async def _act(self, run, nursery):
        post, mailbox = trio.open_memory_channel(1)
        await self._commit(run, "started", "prompted", PROMPT)
        for step in itertools.count():
            nursery.start_soon(self._model, post, step)
            reply = await mailbox.receive()
            if reply == ANSWER:
                break
            await self._commit(run, "replied", "called", reply)
            if self._work.gated:
                self._ask.send_nowait((run, post))
                await self._commit(run, "decided", "resumed", await mailbox.receive())
                await self._commit(run, "allowed", "entered", None)
            nursery.start_soon(self._tool, post, run)
            await self._commit(run, "returned", "stepped", await mailbox.receive())
        await self._commit(run, "replied", "completed", reply)
        return reply

    def _commit(self, run, first, second, data):
        # Decoded, because each `bytes` from orjson holds on to a buffer of 4 KB.
        one = orjson.dumps({"kind": first, "data": data}).decode()
        two = orjson.dumps({"kind": second}).decode()
        return self._rows.commit([(run, one), (run, two)])

    async def _model(self, post, step):
        post.send_nowait({"name": TOOL, "arguments": ARGUMENTS} if step < self._work.steps else ANSWER)

    async def _tool(self, post, run):
        post.send_nowait(await self._work.tool(run))

    async def approve_all(self):
        async for run, post in self._asked:
            await self._work.review(run)
            post.send_nowait(True)

    async def cancelled(self, run):
        return orjson.loads(self._rows.last(run))["kind"] == "cancelled"


@asynccontextmanager
async def open_driver(store, work):
    with closing(SqliteRows(store.address) if store.address else MemoryRows()) as rows:
        floor = Floor(rows, work)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(rows.serve)
            nursery.start_soon(floor.approve_all)
            yield floor
            nursery.cancel_scope.cancel()
