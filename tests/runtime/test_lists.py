"""Lists of runs and of waiting records."""

import pytest

import actors
from actors.testing import call
from tests.runtime.kit import scripted


async def populate(world, runtime, bank):
    payer, asker = (
        bank.agent(call("pay", cents=1)),
        scripted(call("ask_user", question="?"), name="asker", tools=[actors.ask_user]),
    )
    for run_id, agent, session, metadata in (
        ("a", scripted(name="idler"), "s", {"tenant": "x", "tier": 1}),
        ("b", payer, "s", {"tenant": "x", "tier": "1"}),
        ("c", payer, None, {"tenant": "x' OR '1'='1", "tier": True}),
        ("d", asker, "t", {"tenant": "x", "tags": ["new"], "a.b": None}),
        ("e", payer, None, None),
    ):
        await world.waiting(
            await runtime.start(agent, "Go", run_id=run_id, session=session, metadata=metadata)
        )


def ids(page):
    return "".join(one.run_id for one in page)


async def test_runs_and_records_are_filtered(world, bank):
    async with world.open() as runtime:
        await populate(world, runtime, bank)
        for where, runs, pending in (
            ({}, "abcde", "bcde"),
            ({"session": "s"}, "ab", "b"),
            ({"session": "c"}, "c", "c"),
            ({"session": "%"}, "", ""),
            ({"metadata": {"tenant": "x"}}, "abd", "bd"),
            ({"metadata": {"tenant": "x' OR '1'='1"}}, "c", "c"),
            ({"metadata": {"tier": 1}}, "a", ""),
            ({"metadata": {"tier": True}}, "c", "c"),
            ({"metadata": {"tenant": "x", "tier": "1"}}, "b", "b"),
            ({"metadata": {"tags": ["new"]}}, "d", "d"),
            ({"metadata": {"a.b": None}}, "d", "d"),
            ({"metadata": {"tenant": "x"}, "session": "t"}, "d", "d"),
        ):
            assert (ids(await runtime.runs(**where)), ids(await runtime.pending(**where))) == (runs, pending)
        assert ids(await runtime.runs(agent="clerk")) == "bce"
        assert ids(await runtime.runs(status="awaiting_input")) == "d"
        assert ids(await runtime.runs(status=["completed", "awaiting_approval"], session="s")) == "ab"
        assert (ids(await runtime.pending(run_id="c")), ids(await runtime.pending(run_id="z"))) == ("c", "")


async def test_pages_skip_nothing_though_records_are_decided_between_them(world, bank):
    async with world.open() as runtime:
        await populate(world, runtime, bank)
        for listing, expected in ((runtime.runs, ["ab", "cd", "e"]), (runtime.pending, ["bc", "de"])):
            pages = [await listing(limit=2)]
            while pages[-1].cursor is not None:
                if listing == runtime.pending:
                    await runtime.deny(pages[-1][0])
                pages.append(await listing(limit=2, after=pages[-1].cursor))
            assert list(map(ids, pages)) == expected


async def test_a_filter_that_makes_no_sense_is_refused(world):
    async with world.open() as runtime:
        for options in ({"limit": 0}, {"limit": "5"}, {"after": "yesterday"}, {"metadata": "x"}):
            for listing in (runtime.runs, runtime.pending):
                with pytest.raises(actors.InvalidArguments):
                    await listing(**options)
        with pytest.raises(actors.InvalidArguments, match="awaiting_approval"):
            await runtime.runs(status="waiting")


async def test_a_name_that_no_journal_could_hold_matches_nothing(world):
    async with world.open() as runtime:
        for name in ("a\0b", "a\ud83db"):
            for find in (
                lambda: runtime.runs(session=name),  # noqa: B023
                lambda: runtime.runs(agent=name),  # noqa: B023
                lambda: runtime.pending(run_id=name),  # noqa: B023
                lambda: runtime.grants(name),  # noqa: B023
                lambda: runtime.session_messages(name),  # noqa: B023
                lambda: runtime.get(name),  # noqa: B023
            ):
                try:
                    assert await find() == []
                except (actors.NotFound, actors.InvalidArguments):
                    continue
