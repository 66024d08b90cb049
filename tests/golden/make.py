"""Write this release's golden journal, its export, and what they show: `python -m tests.golden.make`."""

import contextlib
import json
import sqlite3
import sys
import tempfile
from pathlib import Path

import trio

import actors
from actors._core.decide.change import Change
from actors._core.fold.stop_log import StopOrdered
from actors._core.format.rows import append_of
from actors.abc import Commit, Filter
from actors.journals import SQLiteJournal
from actors.journals._sql import FORMAT_VERSION
from actors.messages import Image, Message, ToolCall

from .agents import AGENTS, ODD, Outside
from .describe import describe

PAY = ["pay", {"cents": 5}]
A_CENTURY = 3.2e9


async def start(runtime, run_id, *script, agent="clerk", **options):
    return await runtime.start(agent, "go", run_id=run_id, metadata={"script": script}, **options)


async def waiting(runtime, run_id, *script, **options):
    """The first record that the run waits for."""
    await (await start(runtime, run_id, *script, **options)).settle()
    return await next_wait(runtime, run_id)


async def next_wait(runtime, run_id):
    await (await runtime.get(run_id)).settle()
    return (await runtime.pending(run_id=run_id))[0]


async def ended_runs(runtime):
    await runtime.approve(
        await waiting(runtime, "edited", [PAY]), arguments={"cents": 4}, by="ops", sandbox={"net": False}
    )
    await runtime.deny(await waiting(runtime, "denied", [PAY]), reason="too dear", decision_id="d1")
    await runtime.answer(await waiting(runtime, "answered", [["choose", {}]]), 3)
    await runtime.resolve(await waiting(runtime, "resolved", [["order", {}]]), error="out of stock")
    await runtime.approve(await waiting(runtime, "delegated", [["helper", {"prompt": "pay"}]]))
    await runtime.approve(await waiting(runtime, "expired", [["hurry", {"seconds": 0}]]))
    await waiting(runtime, "cancelled", [PAY, ["choose", {}]])
    await (await runtime.get("cancelled")).cancel("no longer needed", by="ops")
    await start(runtime, "odd", [["look", {"what": "odd"}], ["look", {"what": "picture"}], ["unknown", "{"]])
    await start(runtime, "spent", [["tidy", {}]], agent="miser")
    await runtime.start(
        "clerk", ["see", Image.from_bytes(b"dot")], run_id="failed", metadata={"script": "fail"}
    )
    await runtime.start_tools("clerk", [ToolCall("tidy")], run_id="batch", metadata=ODD)
    for agent in ("typed", "guarded", "remote"):
        await start(runtime, agent, agent=agent)


async def sessions(runtime):
    seed = [Message("user", "hello"), Message("assistant", "hi")]
    first = await waiting(runtime, "granting", [PAY], session="shared", history=seed)
    await start(runtime, "admitted", [PAY], [["pay", {"cents": 6}]], session="shared", if_busy="queue")
    await (await runtime.get("granting")).send("and be quick")
    await runtime.approve(first, remember=True, by="ops")
    await runtime.approve(await next_wait(runtime, "admitted"), remember="any amount")
    await (await runtime.get("admitted")).wait()
    await runtime.revoke("shared", "any amount")
    await waiting(runtime, "joined", [["choose", {}]])
    await start(runtime, "queued", session="joined", if_busy="queue")
    await runtime.fork("granting", at=2, new_id="forked")


async def conversations(runtime):
    later = [["pay_later", {"cents": 7}], ["pay_later", {"cents": 8}], ["pay_later", {"cents": 9}]]
    await (await start(runtime, "detaching", later, session="chat")).wait()
    await (await runtime.get("detaching~c1")).cancel()
    await (await start(runtime, "hearing", [["nap", {"seconds": 0}]], session="chat", agent="terse")).wait()
    starts = runtime.events(await runtime.latest(), "run_started", session="chat")
    await runtime.deny(await next_wait(runtime, "detaching~c2"))
    await (await runtime.get((await anext(starts)).run_id)).wait()
    await runtime.grant("chat", "any amount", agent="helper", tool="pay", by="settings")
    await runtime.approve(await waiting(runtime, "erased", [PAY]), by="ops")
    await (await runtime.get("erased")).wait()
    await runtime.delete_session("erased", keep_audit=True)
    await waiting(runtime, "sleeping", [["nap", {"seconds": A_CENTURY}]])


async def votes(runtime):
    first, second = actors.Approver("first", roles=["finance"]), actors.Approver("second", roles=["board"])
    record = await waiting(runtime, "voted", [["wire", {"cents": 10}]])
    record = await runtime.approve(record, by=first, arguments={"cents": 9}, sandbox={"net": False})
    await runtime.approve(record, by=second)
    await (await runtime.get("voted")).wait()


async def guarded_call(runtime):
    async def pause(arguments):
        raise TimeoutError

    options = {"run_id": "untaken", "session": "outside", "take_within": A_CENTURY, "pauses": [TimeoutError]}
    with contextlib.suppress(TimeoutError):
        await runtime.guard("clerk", ToolCall("elsewhere"), pause, **options)


async def waiting_runs(runtime):
    approval = await waiting(runtime, "approval", [PAY])
    await runtime.amend(approval, arguments={"cents": 50}, expires_in=A_CENTURY, by="ops")
    await waiting(runtime, "question", [["choose", {}]])
    await waiting(runtime, "deferred", [["order", {}]])
    await waiting(runtime, "parent", [["helper", {"prompt": "pay"}], ["tidy", {}]])
    await waiting(runtime, "closed", [["choose", {}]], [["order", {}]])
    await runtime.answer(await waiting(runtime, "asking", [["chat", {}]]), "one")
    await next_wait(runtime, "asking")


async def cut_off(runtime, outside, journal, copy, **tools):
    """Copy the journal in the middle of some calls, which is what a crash would leave of it."""
    for run_id, tool in tools.items():
        await start(runtime, run_id, [[tool, {}]])
    while set(tools) - {run_id for run_id, _ in outside.effects}:
        await trio.sleep(0.01)
    for run in await runtime.runs():
        if run.run_id not in tools:
            await (await runtime.get(run.run_id)).settle()
    back_up(journal, copy)


def back_up(journal, copy):
    with contextlib.closing(sqlite3.connect(journal)) as database:
        database.execute("VACUUM INTO ?", [str(copy)])


async def leave_an_order(journal, run_id):
    """As a worker does that dies after it has stopped a tree, and before it has deleted the order."""
    async with SQLiteJournal(journal).connect(lease=60) as connection:
        [(_, run)] = await connection.runs(Filter(run_ids=[run_id]), 0, 1)
        change = Change({}.get, run.updated_at, 1)
        change.stop_log(run_id).emit(StopOrdered.of(actors.events.CancelRequested(), run.identity))
        await connection.append([Commit(change.id, [append_of(change.stop_log(run_id))])])


async def make(folder, golden):
    first, second, third = (folder / name for name in ("first.db", "second.db", "third.db"))
    options = {"agents": AGENTS, "limits": actors.Limits(sleep_after=0, drain_timeout=0, shutdown_grace=0)}
    outside = Outside("doubt", "repeated")
    async with actors.open_runtime(first, deps=outside, **options) as runtime:
        for part in (ended_runs, sessions, conversations, votes, guarded_call, waiting_runs):
            await part(runtime)
        await cut_off(runtime, outside, first, second, doubt="send", repeated="book")
    async with actors.open_runtime(second, agents=AGENTS, claim="none") as runtime:
        await (await runtime.get("closed")).resume()
        await runtime.close_input()
    outside = Outside("writing", "booking")
    async with actors.open_runtime(second, deps=outside, **options) as runtime:
        await cut_off(runtime, outside, second, third, writing="send", booking="book")
    await leave_an_order(third, "cancelled")
    back_up(third, golden)
    with golden.with_suffix(".jsonl").open("wb") as export:
        await actors.journals.export_sessions(third, export)
    async with actors.open_runtime(third, claim="none") as runtime:
        golden.with_suffix(".json").write_text(_by_line(await describe(runtime)))


def _by_line(shown):
    """JSON with a line for each run and session."""
    parts = [f'"pending": {json.dumps(shown["pending"])}']
    for part in ("sessions", "runs"):
        lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(one)}" for name, one in shown[part].items())
        parts.append(f'"{part}": {{\n{lines}\n}}')
    return "{\n" + ",\n".join(parts) + "\n}\n"


if __name__ == "__main__":
    path = Path(__file__).with_name(f"format-{FORMAT_VERSION}.sqlite")
    if path.exists():
        sys.exit(f"{path.name} exists, and stands for the journals that users have: it is never made again")
    with tempfile.TemporaryDirectory() as scratch:
        trio.run(make, Path(scratch), path)
