"""A program that runs on the earlier release and on this one: `python shop.py PART JOURNAL [ARGUMENT]`."""

import os
import signal
import sqlite3
import sys

import trio

import actors
from actors.abc import Filter, Need
from actors.journals import locate
from actors.testing import ScriptedModel, call


@actors.tool(approval=True)
async def pay(cents: int) -> str:
    """Take the money."""
    return f"paid {cents}"


shop = actors.Agent("shop", model=ScriptedModel(call("pay", cents=5), "done"), tools=[pay])


async def pause():
    print("ready", flush=True)
    await trio.to_thread.run_sync(sys.stdin.readline)


async def fill(journal):
    """Leave a run that has ended, one that waits, and two that need a worker."""
    async with actors.open_runtime(journal) as runtime:
        for run_id in "ended", "waiting":
            await (await runtime.start(shop, "Pay", run_id=run_id)).settle()
        await (await runtime.get("ended")).cancel()
    async with actors.open_runtime(journal, claim="none") as runtime:
        for run_id in "first", "second":
            await runtime.start(shop, "Pay", run_id=run_id)


async def fork(journal):
    """Approve the run that waits, and fork it at its end, just after its approval, and by way of a fork."""
    async with actors.open_runtime(journal, agents=[shop]) as runtime:
        await runtime.approve("approval_waiting_c1", by="ann")
        await (await runtime.get("waiting")).wait()
        await runtime.fork("waiting", new_id="whole")
        early = await runtime.fork("waiting", at=3, new_id="early")
        await runtime.deny(*(await early.settle()).pending, by="bob")
        await early.wait()
        await runtime.fork("early", new_id="again")


async def idle(journal):
    """A worker for which there is no work, so that it never takes a lease."""
    async with actors.open_runtime(journal, agents=[actors.Agent("other", model=ScriptedModel())]):
        await pause()


async def hold(journal, lease):
    """Take a lease and lose the locks on a SQLite database. After the pause, try each kind of write."""
    async with (
        locate(journal).connect(lease=float(lease)) as connection,
        actors.open_runtime(journal, claim="none") as runtime,
    ):
        assert await connection.claim(Filter(), Need(1), 1)
        if os.path.exists(journal):
            open(journal, "rb").close()
        await pause()
        for name, write in {
            "start": lambda: runtime.start(shop, "Pay"),
            "approve": lambda: runtime.approve("approval_waiting_c1"),
            "delete": lambda: runtime.delete_session("ended"),
            "claim": lambda: connection.claim(Filter(), Need(1), 1),
            "heartbeat": connection.heartbeat,
        }.items():
            try:
                await write()
                print(name, "done")
            except actors.JournalError:
                print(name, "refused")
        await connection.release([])


async def start(journal):
    await pause()
    async with actors.open_runtime(journal, claim="none") as runtime:
        await runtime.start(shop, "Pay")


async def die(journal, last):
    """Open the journal, and be killed once the database has run a statement that starts with `last`."""

    def die_after(sql, finish=lambda: None):
        if sql.startswith(tuple(last.split("|"))):
            finish()
            os.kill(os.getpid(), signal.SIGKILL)

    class Doomed(sqlite3.Connection):
        def execute(self, sql, *values):
            rows = super().execute(sql, *values)
            die_after(sql)
            return rows

    connect = sqlite3.connect
    sqlite3.connect = lambda *args, **options: connect(*args, factory=Doomed, **options)
    if "://" in journal:
        from actors.journals._pg_session import Session

        def send(session, sql, *values, real=Session.send, **options):
            real(session, sql, *values, **options)
            die_after(sql, session.finish)

        Session.send = send
    async with actors.open_runtime(journal, claim="none"):
        pass


if __name__ == "__main__":
    trio.run(globals()[sys.argv[1]], *sys.argv[2:])
