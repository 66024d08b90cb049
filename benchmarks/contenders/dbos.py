"""A workflow with a step for each model and tool call, and `recv` and `send` for the approval.

It stores the workflow's input and end, each step's output and the decision, on SQLite or PostgreSQL; it
has no memory store. The harness puts its SQLite file in WAL mode (synchronous stays FULL) and shortens
its poll for messages there. The approver hears of a wait in memory, so the request is not stored, nor is
a step's start: a crash inside a tool runs it again. It validates no arguments. It is left out of
`cancel`, since a running step learns of a cancel only by polling.
"""

import asyncio
import sqlite3
from contextlib import asynccontextmanager, closing
from types import SimpleNamespace

from dbos import DBOS

from ..loops import Asyncio
from ..work import ANSWER, ARGUMENTS, PROMPT, TOOL

LOOP = Asyncio


def _configure(store):
    config = {"name": "benchmark", "log_level": "ERROR", "enable_otlp": False}
    if store.kind == "postgres":
        return config | {"system_database_url": store.address}
    with closing(sqlite3.connect(store.address)) as db:
        db.execute("PRAGMA journal_mode=WAL")
    return config | {
        "system_database_url": f"sqlite:///{store.address}",
        "notification_listener_polling_interval_sec": 0.05,
    }


def _define(work, ask):
    @DBOS.step()
    async def model(messages):
        if len(messages) // 2 == work.steps:
            return {"role": "assistant", "content": ANSWER}
        return {"role": "assistant", "call": {"name": TOOL, "arguments": ARGUMENTS}}

    @DBOS.step()
    async def refund(order, cents):
        return await work.tool(DBOS.workflow_id)

    async def approved():
        ask(DBOS.workflow_id)
        return await DBOS.recv_async(timeout_seconds=3600)

    @DBOS.workflow()
    async def support(prompt):
        messages = [{"role": "user", "content": prompt}]
        while "call" in (reply := await model(messages)):
            allowed = await approved() if work.gated else True
            result = await refund(**reply["call"]["arguments"]) if allowed else "denied"
            messages += reply, {"role": "tool", "content": result}
        return DBOS.workflow_id, reply["content"]

    return support


@asynccontextmanager
async def open_driver(store, work):
    asked = asyncio.Queue()

    async def approve_all():
        while True:
            tasks.spawn(approve, await asked.get())

    async def approve(workflow):
        await work.review(workflow)
        await DBOS.send_async(workflow, True)

    async def run():
        work.finished(*await support(PROMPT))

    DBOS(config=_configure(store))
    support = _define(work, asked.put_nowait)
    DBOS.launch()
    try:
        async with LOOP.tasks() as tasks:
            tasks.spawn(approve_all)
            yield SimpleNamespace(run=run)
            tasks.cancel()
    finally:
        DBOS.destroy(destroy_registry=True)
