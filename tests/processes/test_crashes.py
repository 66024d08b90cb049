import signal
import sqlite3

import trio

from actors.testing import tool_results

from .clerk import clerk, script
from .storm import storm
from .workers import stop, until

# No test lasts this long, so a takeover under this lease is the work of the lock.
A_DAY = 86_400


async def test_workers_that_are_killed_and_paused_keep_the_promises(tmp_path):
    report = await storm(tmp_path / "runs.db", tmp_path, workers=4, kills=8, runs=120)
    assert report.broken == []
    assert report.figures["runs completed"] + report.figures["runs cancelled"] == 120
    assert report.figures["trees cancelled"] and report.figures["sub-agents completed"]
    assert report.figures["kills"] == 8
    assert report.figures["pauses"] and report.figures["takeovers"] and report.figures["backups"]


async def paying(site, runtime, *later):
    """A run that is in the middle of `pay`, and stays there until `allow("answer")`."""
    run = await runtime.start(clerk, script([["pay", {"cents": 5, "until": "answer"}]], *later))
    await runtime.approve(await anext(runtime.approvals()))
    await until(site.effects)
    return run


async def test_a_write_that_is_killed_is_in_doubt_at_once_and_runs_again_only_on_retry(site, runtime):
    first = await site.start(lease=A_DAY)
    run = await paying(site, runtime)
    second = await site.start(lease=A_DAY)
    assert await runtime.pending() == []

    first.kill()
    doubt = await anext(runtime.in_doubt())
    assert await runtime.pending() == [doubt]
    assert (await run.settle()).status == "awaiting_result"
    assert len(site.effects()) == 1

    site.allow("answer")
    await runtime.retry(doubt)
    assert [result.content for result in tool_results(await run.wait())] == ["paid 5"]
    before, after = site.effects()
    assert (before["pid"], after["pid"]) == (first.pid, second.pid)
    assert before["key"] == after["key"]


async def pause_between_commits(site, process):
    """A process that is paused with SQLite's write lock would hold every other one up."""
    lock = sqlite3.connect(site.journal, timeout=60, isolation_level=None)
    lock.execute("BEGIN IMMEDIATE")
    process.send_signal(signal.SIGSTOP)
    await trio.sleep(0.1)
    lock.close()


async def test_a_worker_that_wakes_after_a_takeover_starts_nothing_more(site, runtime):
    sleeper = await site.start(lease=2)
    run = await paying(site, runtime, [["mail", {}]])
    await pause_between_commits(site, sleeper)
    other = await site.start(lease=A_DAY)
    doubt = await anext(runtime.in_doubt())

    site.allow("answer")
    assert await stop(sleeper) == 0
    assert await runtime.pending() == [doubt]

    await runtime.resolve(doubt, "the bank has it")
    assert [result.content for result in tool_results(await run.wait())] == ["the bank has it", "sent"]
    assert [(one["tool"], one["pid"]) for one in site.effects()] == [
        ("pay", sleeper.pid),
        ("mail", other.pid),
    ]


async def test_a_run_that_kills_its_process_fails_and_the_99_beside_it_finish(site, runtime):
    bad = await runtime.start(clerk, script([["explode", {"until": "all at work"}]]))
    good = [await runtime.start(clerk, script([["book", {"until": "a death"}]])) for _ in range(99)]

    async def keep_a_worker():
        while True:
            await (await site.start(lease=A_DAY)).wait()
            site.allow("a death")

    async with trio.open_nursery() as nursery:
        nursery.start_soon(keep_a_worker)
        await until(lambda: len(site.effects("book")) == 99)
        site.allow("all at work")
        assert (await bad.wait()).error_code == "crash_loop"
        assert [(await run.wait()).status for run in good] == ["completed"] * 99
        nursery.cancel_scope.cancel()
    assert len(site.effects("explode")) == 5
    assert await site.check() == []
