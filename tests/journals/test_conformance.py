import contextlib

import attrs
import pytest
import trio

from actors.abc import Commit, Fence, Journal
from actors.journals import MemoryJournal, locate
from actors.testing import JOURNAL_CHECKS, check_journal
from actors.testing._conformance.bench import add
from tests.postgres import fresh_url


@pytest.mark.parametrize("check", JOURNAL_CHECKS)
async def test_the_memory_journal_conforms(check, autojump_clock):
    await check_journal(MemoryJournal, only=check)


@pytest.mark.parametrize("check", JOURNAL_CHECKS)
async def test_the_sqlite_journal_conforms(check, tmp_path):
    await check_journal(lambda: tmp_path / "runs.db", only=check)


@pytest.mark.parametrize("kind", ["memory", "sqlite", "postgres"])
async def test_our_journals_do_keep_a_snapshot_although_none_would_conform(kind, tmp_path):
    with fresh_url() if kind == "postgres" else contextlib.nullcontext(tmp_path / "runs.db") as place:
        async with (MemoryJournal() if kind == "memory" else locate(place)).connect(lease=30) as connection:
            await connection.append([Commit(1, [add("r", snapshot=b"kept")]), Commit(2, [add("r", 1)])])
            assert await connection.snapshot("r") == b"kept"


class Broken(Journal):
    """A memory journal whose `method` is replaced by `fault(real, *args)`."""

    def __init__(self, method, fault):
        self.inner, self.method, self.fault = MemoryJournal(), method, fault

    @contextlib.asynccontextmanager
    async def connect(self, *, lease):
        async with self.inner.connect(lease=lease) as connection:
            real = getattr(connection, self.method)
            setattr(connection, self.method, lambda *args: self.fault(real, *args))
            yield connection


def rewriting(change):
    return lambda real, commits: real(
        [Commit(id, [change(one) for one in appends]) for id, appends in commits]
    )


def unfenced(*fences):
    return rewriting(lambda one: attrs.evolve(one, fence=Fence.NONE) if one.fence in fences else one)


async def log_by_log(real, commits):
    return [(await real([Commit(id, [one]) for one in appends]))[-1] for id, appends in commits]


async def read_one_by_one(real, logs):
    found = {}
    for log, seq in logs.items():
        found |= await real({log: seq})
        await trio.lowlevel.checkpoint()
    return found


async def never_taken_over(real, *args):
    return [lease._replace(taken_over=False) for lease in await real(*args)]


async def no_next_time(real, limit):
    return (await real(limit))._replace(next_at=None)


async def nameless(real):
    await real()
    return ()


FAULTS = [
    ("a_commit_is_stored_whole", "append", log_by_log),
    ("a_lease_is_held_by_one", "append", unfenced(Fence.HOLD)),
    ("an_append_can_give", "append", unfenced(Fence.RELEASE)),
    ("a_vacant_append", "append", unfenced(Fence.VACANT)),
    ("a_run_that_ends", "append", rewriting(lambda one: attrs.evolve(one, ended=False))),
    ("a_deleted_log", "append", rewriting(lambda one: attrs.evolve(one, delete=False))),
    ("a_waiting_record_is_replaced", "append", rewriting(lambda one: attrs.evolve(one, closed=()))),
    ("events_come_back", "append", lambda real, commits: real([Commit(0, one.appends) for one in commits])),
    ("the_commits_of_one_call", "append", lambda real, commits: real(commits[::-1])),
    ("a_read_is_of_one_moment", "read", read_one_by_one),
    ("each_log_is_read", "read", lambda real, logs: real(dict.fromkeys(logs, 0))),
    ("the_feed_never_skips", "feed", lambda real, after, limit: real(after + (after > 0), limit)),
    ("filters_choose", "runs", lambda real, where, *page: real(attrs.evolve(where, origin=None), *page)),
    ("a_waiting_record_sorts", "waiting", lambda real, where, kinds, *page: real(where, None, *page)),
    ("a_closed_connection", "claim", never_taken_over),
    ("claims_take_the_oldest", "claim", lambda real, where, need, limit: real(where, need, 1000)),
    ("release_gives_up", "release", lambda real, keep: real(())),
    ("a_heartbeat_keeps", "heartbeat", lambda real: trio.lowlevel.checkpoint()),
    ("the_next_time_to_ask", "due", no_next_time),
    ("the_time_is_in_unix_seconds", "now", lambda real: real() * 1000),
    ("changes_name_the_logs", "changes", nameless),
    ("a_limit_and_a_size", "read", lambda real, logs, limit, size: real(logs, limit)),
    ("a_size_ends_a_page_of_the_feed", "feed", lambda real, after, limit, size: real(after, limit)),
    ("a_size_ends_a_page_of_waiting", "waiting", lambda real, *args: real(*args[:4])),
    ("the_feed_leaves_out", "feed", lambda real, *args: real(*args[:3])),
    (
        "a_snapshot_is",
        "append",
        rewriting(lambda one: one if one.events else attrs.evolve(one, snapshot=None)),
    ),
    ("any_log_is_due", "append", rewriting(lambda one: attrs.evolve(one, due_at=None))),
    ("an_append_of_any_length", "append", rewriting(lambda one: attrs.evolve(one, closed=()))),
    ("the_loser_of_a_race", "read", lambda real, logs: real(logs, 5)),
    (
        "a_filtered_list",
        "runs",
        lambda real, where, *page: real(attrs.evolve(where, newest_first=False), *page),
    ),
    ("a_decision_comes_back", "audit", lambda real, *args: real(*args[:3])),
    ("the_audit_is_filtered", "audit", lambda real, where, *page: real(attrs.evolve(where, since=0), *page)),
    ("a_decision_gets", "append", rewriting(lambda one: attrs.evolve(one, results=()))),
    ("records_are_searched", "count_waiting", lambda real, where, kinds: real(where, None)),
    ("figures_follow", "append", rewriting(lambda one: attrs.evolve(one, counted={}))),
    ("a_commit_wakes", "changes", lambda real: trio.lowlevel.checkpoint()),
]


@pytest.mark.parametrize(("prefix", "method", "fault"), FAULTS, ids=[fault[0] for fault in FAULTS])
async def test_a_broken_journal_fails_its_check(prefix, method, fault, autojump_clock):
    [check] = [name for name in JOURNAL_CHECKS if name.startswith(prefix)]
    with pytest.raises(AssertionError, match=f"the journal fails {check}: "):
        await check_journal(lambda: Broken(method, fault), only=check)


async def test_every_check_gets_a_journal_of_its_own(autojump_clock):
    made = []

    async def factory():
        made.append(MemoryJournal())
        return made[-1]

    await check_journal(factory)
    assert len(made) == len(JOURNAL_CHECKS)


async def test_a_wrong_name_or_factory_is_refused():
    with pytest.raises(ValueError, match="JOURNAL_CHECKS"):
        await check_journal(MemoryJournal, only="nothing")
    with pytest.raises(TypeError, match="a function that makes a new journal"):
        await check_journal(MemoryJournal())
