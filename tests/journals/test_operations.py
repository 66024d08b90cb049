import concurrent.futures
import contextlib
import io
import json
import random
import sqlite3

import pytest
import trio

import actors
from actors import journals
from actors.messages import Message
from actors.testing import ScriptedModel, call

DAY = 86_400
ODD = f"nul \0, half \ud83d, line \u2028, {10**30}"


@actors.tool(approval=True)
async def pay(cents: int) -> list:
    """Pay."""
    return [cents, 10**30, 0.1]


clerk = actors.Agent("clerk", model=ScriptedModel(call("pay", cents=5), "Paid."), tools=[pay])
boss = actors.Agent(
    "boss", model=ScriptedModel(call("clerk", prompt="Pay"), "Done."), tools=[clerk.as_tool()]
)
talker = actors.Agent("talker", model=ScriptedModel("Hello."))


async def fill(journal):
    """Six sessions with nine runs: ended, waiting, queued, forked, with a sub-agent, a grant and a seeded history."""
    async with actors.open_runtime(journal) as runtime:
        await runtime.run(talker, ODD, run_id="alone", metadata={"user": "ann"})
        await (await runtime.start(clerk, "Pay", run_id="waits")).settle()
        first = await runtime.start(
            clerk, "Pay", run_id="first", session="shop", history=[Message("user", "Hi")]
        )
        await runtime.approve((await first.settle()).pending[0], remember=True)
        await first.wait()
        await (await runtime.start(boss, "Go", run_id="top")).settle()
        await (await runtime.start(talker, "Next", run_id="queued", session="top", if_busy="queue")).settle()
        await runtime.fork("first", at=2, new_id="fork")
        ended = await runtime.start(boss, "Go", run_id="ended")
        await ended.settle()
        await ended.cancel()


@pytest.fixture
async def path(tmp_path):
    await fill(tmp_path / "runs.db")
    return tmp_path / "runs.db"


async def exported(journal, **options):
    file = io.BytesIO()
    await journals.export_sessions(journal, file, **options)
    return file.getvalue()


async def imported(journal, data, **options):
    return await journals.import_sessions(journal, io.BytesIO(data), **options)


async def histories(journal):
    async with actors.open_runtime(journal) as runtime:
        return {one.run_id: await (await runtime.get(one.run_id)).history() for one in await runtime.runs()}


def damage(path, statement):
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        assert database.execute(statement).rowcount


def log(name):
    return f"(SELECT number FROM logs WHERE name = '{name}')"


async def test_an_import_has_the_same_runs_and_they_go_on(path, journal):
    report = await imported(journal, await exported(path))
    assert (report.sessions, report.runs, report.unfinished) == (6, 9, 5)
    assert await histories(journal) == await histories(path)
    assert await journals.check(journal) == await journals.check(path) == report
    async with actors.open_runtime(journal, agents=[clerk, boss, talker]) as runtime:
        assert [one.run_id for one in await runtime.runs(metadata={"user": "ann"})] == ["alone"]
        assert (await runtime.session_messages("shop"))[0].text == "Hi"
        assert (await runtime.run(clerk, "By the grant", session="shop")).output == "Paid."
        [approval] = await runtime.pending(run_id="top")
        await runtime.approve(approval)
        assert (await (await runtime.get("queued")).wait()).output == "Hello."


async def test_a_write_that_was_running_is_in_doubt_after_an_import(journal):
    entered = []

    @actors.tool
    async def send() -> None:
        """Send."""
        entered.append(1)
        await trio.sleep_forever()

    agent, source = actors.Agent("sender", tools=[send]), journals.MemoryJournal()
    async with actors.open_runtime(source) as runtime, await runtime.start_tools(agent, [call("send")]):
        while not entered:
            await trio.lowlevel.checkpoint()
        await imported(journal, await exported(source))
    async with actors.open_runtime(journal, agents=[agent]) as runtime:
        assert (await anext(runtime.in_doubt())).tool_name == "send"
    assert entered == [1]


async def test_chosen_sessions_come_whole(path, journal):
    await imported(journal, await exported(path, sessions=["top", "alone", "top"]))
    assert sorted(await histories(journal)) == ["alone", "queued", "top", "top~c1"]
    with pytest.raises(actors.NotFound, match="no session 'first'"):
        await exported(path, sessions=["first"])


@pytest.mark.parametrize(
    "taken", [{"run_id": "queued"}, {"session": "shop"}, {"run_id": "shop"}, {"session": "alone"}], ids=str
)
async def test_one_id_that_is_taken_refuses_the_whole_import(path, journal, taken):
    async with actors.open_runtime(journal) as runtime:
        await runtime.run(talker, "Hi", **taken)
    before = await histories(journal)
    with pytest.raises(actors.InvalidArguments, match=f"already has .* {next(iter(taken.values()))}"):
        await imported(journal, await exported(path))
    assert await histories(journal) == before


async def test_an_export_that_is_cut_or_lacks_a_line_is_refused_and_makes_no_journal(path):
    data, target = await exported(path), path.with_name("new.db")
    lines = data.splitlines(keepends=True)
    cuts = [data[:end] for end in range(0, len(data) - 1, 197)]
    gaps = [b"".join(lines[:at] + lines[at + 1 :]) for at in range(len(lines))]
    for broken in cuts + gaps:
        with pytest.raises(actors.InvalidArguments, match="export"):
            await imported(target, broken)
    assert not target.exists()


def rewritten(data, change):
    """The export with each event changed or dropped, and a last line that counts rightly."""
    first, *events, last = map(json.loads, data.splitlines())
    events = [event for event in map(change, events) if event]
    return "\n".join(map(json.dumps, [first, *events, last | {"events": len(events)}])).encode()


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (lambda event: event["run_id"] != "top~c1" and event, "sub-agent's run top~c1 is missing"),
        (lambda event: event["run_id"] != "ended" and event, "parent is missing"),
        (lambda event: event["run_id"] != "~shop" and event, "session does not list it"),
        (lambda event: event["run_id"] != "queued" and event, "lists the run queued"),
        (lambda event: event["kind"] != "run_left" and event, "damaged"),
        (lambda event: event["kind"] != "approval_decided" and event, "was due"),
        (
            lambda event: event | {"arguments": {"cents": 6}} if event["kind"] == "tool_started" else event,
            "approved",
        ),
        (lambda event: event | {"run_id": "a\nb"} if event["run_id"] == "alone" else event, "printable"),
        (lambda event: event | {"at": 10**20}, "damaged"),
        (lambda event: event | {"kind": "novel"}, "line 2"),
        (
            lambda event: event | {"content": float("nan")} if event["kind"] == "tool_completed" else event,
            "nan",
        ),
    ],
)
async def test_an_export_that_was_edited_into_nonsense_is_refused(path, change, why):
    with pytest.raises(actors.InvalidArguments, match=why):
        await imported(journals.MemoryJournal(), rewritten(await exported(path), change))


async def test_whatever_an_import_accepts_passes_the_check(path):
    data, chance = await exported(path), random.Random(1)
    values, accepted = [None, "", "x y", "~", -1, 0, 10**30, True, [], ["a b"], {}, "waits", "c9"], 0
    for number in range(60):

        def change(event):
            return (
                event | {chance.choice(list(event)): chance.choice(values)}
                if chance.random() < 0.02
                else event
            )

        target = path.with_name(f"{number}.db")
        with contextlib.suppress(actors.InvalidArguments):
            await imported(target, rewritten(data, change))
            assert (await journals.check(target)).problems == ()
            accepted += 1
    assert 5 < accepted < 55


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
async def test_an_export_that_windows_saved_is_read(path, encoding):
    journal, text = journals.MemoryJournal(), (await exported(path)).decode()
    await imported(journal, text.replace("\n", "\r\n\r\n").encode(encoding))
    assert await histories(journal) == await histories(path)


async def test_an_import_refuses_a_later_format_two_exports_and_too_much(path):
    data, journal = await exported(path), journals.MemoryJournal()
    with pytest.raises(actors.InvalidArguments, match="upgrade"):
        await imported(journal, data.replace(b'"version":2', b'"version":99'))
    with pytest.raises(actors.InvalidArguments, match="one at a time"):
        await imported(journal, data + data)
    with pytest.raises(actors.LimitExceeded):
        await imported(journal, data, max_bytes=len(data) - 1)


@pytest.mark.parametrize(
    ("statement", "run_id", "why"),
    [
        (f"DELETE FROM events WHERE log = {log('alone')} AND seq = 1", "alone", "where 1 was due"),
        (f"DELETE FROM events WHERE log = {log('waits')} AND seq = 2", "waits", "missing from its end"),
        (f"DELETE FROM events WHERE log = {log('waits')}", "waits", "no events"),
        (f"UPDATE events SET data = x'7b' WHERE log = {log('top~c1')}", "top~c1", "cannot be read"),
        (
            f"DELETE FROM events WHERE log = {log('~shop')} AND kind = 'run_left'",
            "first",
            "whether it has ended",
        ),
        ("UPDATE logs SET need = 1 WHERE name = 'waits'", "waits", "as its need"),
        (f"DELETE FROM waiting WHERE log = {log('waits')}", "waits", "missing from the index"),
        (f"UPDATE waiting SET expires_at = 5 WHERE log = {log('waits')}", "waits", "differs"),
        (f"DELETE FROM tags WHERE log = {log('alone')}", "alone", "by its metadata"),
        (f"DELETE FROM runs WHERE number = {log('alone')}", "alone", "index of runs"),
        (
            "UPDATE events SET data = CAST(replace(data, ':5', ':6') AS BLOB)"
            f" WHERE log = {log('first')} AND kind = 'tool_started'",
            "first",
            "only as approved",
        ),
    ],
)
async def test_check_names_the_damaged_run_and_covers_the_rest(path, statement, run_id, why):
    damage(path, statement)
    report = await journals.check(path)
    assert {problem.run_id for problem in report.problems} <= {run_id, "~shop"}
    assert any(problem.run_id == run_id and why in problem.message for problem in report.problems)
    assert report.runs >= 8


async def test_a_damaged_session_is_neither_exported_nor_pruned(path):
    damage(path, f"DELETE FROM events WHERE log = {log('alone')} AND seq = 1")
    file = io.BytesIO()
    assert [one.run_id for one in (await journals.export_sessions(path, file)).problems] == ["alone"]
    assert (await imported(journals.MemoryJournal(), file.getvalue())).runs == 8
    report = await journals.prune(path, older_than=0)
    assert (report.sessions, report.problem_count) == (2, 1)


async def test_check_export_and_prune_see_no_damage_in_runs_that_move(journal):
    async def work(runtime, session):
        for _ in range(4):
            run = await runtime.start(boss, "Go", session=session)
            await runtime.approve(await approval_of(runtime, run))
            with contextlib.suppress(actors.NotFound):  # pruned already
                await run.wait()
        working.remove(session)

    async def approval_of(runtime, run):
        await run.settle()
        return (await runtime.pending(run_id=run.id))[0]

    async with actors.open_runtime(journal) as runtime, trio.open_nursery() as nursery:
        # One round may outlast a whole wave of runs, so each wave begins with a round of its own.
        for _ in range(3):
            working = ["a", "b", None]
            for session in working:
                nursery.start_soon(work, runtime, session)
            while working:
                assert (await journals.check(journal)).problems == ()
                await imported(journals.MemoryJournal(), await exported(journal))
                assert (await journals.prune(journal, older_than=0)).problems == ()


async def test_prune_takes_only_sessions_all_of_whose_runs_ended_long_ago(mock_clock):
    journal, gone = journals.MemoryJournal(), []
    await fill(journal)
    mock_clock.jump(31 * DAY)
    async with actors.open_runtime(journal) as runtime:
        await runtime.run(talker, "Still here", session="alone", run_id="recent")
    before = await histories(journal)
    planned = await journals.prune(journal, older_than=30 * DAY, dry_run=True)
    assert await histories(journal) == before
    assert await journals.prune(journal, older_than=30 * DAY, on_session=gone.append) == planned
    assert gone == ["shop", "ended"]
    assert before.keys() - (await histories(journal)).keys() == {"first", "ended", "ended~c1"}
    assert (await journals.check(journal)).problems == ()
    async with actors.open_runtime(journal) as runtime:
        assert await runtime.grants("shop") == []


async def test_a_session_that_gains_a_run_while_it_is_pruned_stays(path):
    def join(done, total):
        if done == total:
            with concurrent.futures.ThreadPoolExecutor() as thread:
                thread.submit(trio.run, start).result()

    async def start():
        async with actors.open_runtime(path) as runtime:
            await runtime.run(talker, "Just in time", session="alone")

    assert (await journals.prune(path, older_than=0, progress=join)).sessions == 2
    assert "alone" in await histories(path)


async def test_progress_rises_to_its_total(path):
    data = await exported(path)
    for operation in [
        lambda progress: journals.check(path, progress=progress),
        lambda progress: exported(path, progress=progress),
        lambda progress: imported(journals.MemoryJournal(), data, progress=progress),
    ]:
        told = {}
        await operation(told.__setitem__)
        assert len(told) > 1
        assert list(told) == sorted(told)
        assert set(told.values()) == {max(told)}
