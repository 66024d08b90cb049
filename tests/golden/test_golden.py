import collections
import contextlib
import io
import json
import re
import shutil
import sqlite3
from pathlib import Path

import attrs
import pytest

import actors
from actors._core.format.codec import KINDS
from actors.journals._sql import FORMAT_VERSION
from actors.testing import assert_promises, tool_results
from tests.outside import ROOT

from .agents import AGENTS, ODD, Outside
from .describe import describe

HERE = Path(__file__).parent


def copy_of(version, folder):
    return shutil.copy(HERE / f"format-{version}.sqlite", folder / "runs.db")


def query(journal, sql):
    with contextlib.closing(sqlite3.connect(journal)) as database:
        return database.execute(sql).fetchall()


def known_part(found, expected):
    """A later release may show more fields than the one that wrote the journal."""
    if isinstance(found, dict) and isinstance(expected, dict) and expected:
        return {key: known_part(found[key], expected[key]) for key in found if key in expected}
    if isinstance(found, list) and isinstance(expected, list) and len(found) == len(expected):
        return list(map(known_part, found, expected))
    return found


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
async def test_a_golden_journal_shows_what_it_showed_when_it_was_written(version, tmp_path):
    journal, expected = copy_of(version, tmp_path), json.loads((HERE / f"format-{version}.json").read_text())
    async with actors.open_runtime(journal, claim="none") as runtime:
        assert known_part(await describe(runtime), expected) == expected
        assert [run.run_id for run in await runtime.runs(metadata=ODD)] == ["batch"]
    assert not (await actors.journals.check(journal)).problems


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
async def test_a_golden_export_is_imported_and_shows_what_its_journal_showed(version, tmp_path):
    journal, expected = tmp_path / "runs.db", json.loads((HERE / f"format-{version}.json").read_text())
    with (HERE / f"format-{version}.jsonl").open("rb") as export:
        await actors.journals.import_sessions(journal, export)
    async with actors.open_runtime(journal, claim="none") as runtime:
        shown = known_part(await describe(runtime), expected)
    # An export is in the order of its sessions, and so the waiting records are too.
    assert {**shown, "pending": sorted(shown["pending"])} == {
        **expected,
        "pending": sorted(expected["pending"]),
    }
    assert not (await actors.journals.check(journal)).problems


async def test_the_latest_golden_journal_is_exported_byte_for_byte_as_it_was(tmp_path):
    await actors.journals.export_sessions(copy_of(FORMAT_VERSION, tmp_path), export := io.BytesIO())
    assert export.getvalue() == (HERE / f"format-{FORMAT_VERSION}.jsonl").read_bytes()


async def test_the_upgrade_puts_format_1_into_the_audit_the_search_and_the_counts(tmp_path):
    async with actors.open_runtime(copy_of(1, tmp_path), claim="none") as runtime:
        entries, runs, counts = await runtime.audit(), await runtime.runs(), await runtime.counts()
        assert [record.run_id for record in await runtime.pending(tool="pay", text="50 go")] == ["approval"]
        assert "edited" in [run.run_id for run in await runtime.runs(text="edit go")]
    shown = [(one.run_id, one.by, one.via, one.outcome, one.result) for one in entries]
    assert ("edited", ("ops",), "person", "approved", "succeeded") in shown
    assert ("admitted", ("ops",), "grant", "approved", "succeeded") in shown
    assert ("cancelled", (), "cancel", "cancelled", "not_run") in shown
    assert (entries[0].arguments, entries[0].requested_arguments) == ({"cents": 4}, {"cents": 5})
    assert sum(counts.decisions.values()) == len(entries)
    assert +collections.Counter(counts.runs) == collections.Counter(run.status for run in runs)
    assert counts.takeovers > 0


async def results_of(runtime, run_id):
    run = await runtime.get(run_id)
    state = await run.wait()
    assert state.status == "completed"
    assert_promises(await run.history())
    return [result.content for result in tool_results(state)]


async def test_the_runs_that_wait_in_format_1_can_be_decided_and_finish(tmp_path):
    journal, outside = copy_of(1, tmp_path), Outside()
    async with actors.open_runtime(journal, agents=AGENTS, deps=outside) as runtime:
        await runtime.approve("approval_approval_c1", revision=2)
        await runtime.approve("approval_parent~c1_c1", arguments={"cents": 8})
        await runtime.deny("approval_forked_c1", reason="once is enough")
        with pytest.raises(actors.InvalidArguments):
            await runtime.answer("input_question_c1", "not a number")
        for question in ("input_question_c1", "input_joined_c1", "input_asking_c1_2"):
            await runtime.answer(question, 2)
        for deferred in ("deferred_deferred_c1", "deferred_closed_c2", "deferred_doubt_c1"):
            await runtime.resolve(deferred, "it came")

        assert (await results_of(runtime, "approval"))[0]["result"] == "paid 50"
        for run_id, results in {
            "parent": ["helped", "tidied"],
            "forked": [{"error": "tool call denied: once is enough"}],
            "question": [2],
            "queued": [],
            "asking": [["one", 2]],
            "deferred": ["it came"],
            "closed": [{"error": "User input channel closed"}, "it came"],
            "doubt": ["it came"],
        }.items():
            assert await results_of(runtime, run_id) == results
    assert sorted(one for one in outside.effects if one[0] != "booking") == [
        ("approval", 50),
        ("parent~c1", 8),
    ]
    assert not (await actors.journals.check(journal)).problems


async def test_the_calls_that_a_crash_cut_off_in_format_1_are_in_doubt_or_keep_their_key(tmp_path):
    outside = Outside()
    async with actors.open_runtime(copy_of(1, tmp_path), agents=AGENTS, deps=outside) as runtime:
        assert await results_of(runtime, "booking") == ["finished"]
        [doubt] = (await (await runtime.get("writing")).settle()).pending
        assert doubt.metadata["outcome_unknown"]
        await runtime.retry(doubt)
        assert await results_of(runtime, "writing") == ["finished"]
        keys = [(name, (await (await runtime.get(name)).history())[2].key) for name in ("booking", "writing")]
    assert outside.effects == keys


async def test_a_grant_of_format_1_still_holds_and_a_revoked_one_does_not(tmp_path):
    outside, script = Outside(), [[["pay", {"cents": 5}], ["pay", {"cents": 6}]], []]
    async with actors.open_runtime(copy_of(1, tmp_path), agents=AGENTS, deps=outside) as runtime:
        run = await runtime.start("clerk", "again", session="shared", metadata={"script": script})
        [asked] = (await run.settle()).pending
    assert asked.reviewed_arguments == {"cents": 6}
    assert (run.id, 5) in outside.effects


def test_the_latest_golden_journal_holds_every_kind_of_event(tmp_path):
    stored = query(copy_of(FORMAT_VERSION, tmp_path), "SELECT kind FROM events")
    assert {kind for (kind,) in stored} == set(KINDS)


async def test_the_tables_of_a_new_journal_are_those_of_its_format_and_of_the_manual(tmp_path):
    async with actors.open_runtime(tmp_path / "new.db"):
        pass
    columns = (
        "SELECT m.name, p.name, p.type FROM sqlite_master m, pragma_table_info(m.name) p ORDER BY 1, p.cid"
    )
    made = query(tmp_path / "new.db", columns)
    assert made == query(copy_of(FORMAT_VERSION, tmp_path), columns)
    assert [(table, column) for table, column, _ in made if column not in documented(table)] == []


def documented(name):
    """The names in the rows of the manual's tables that begin with `name`."""
    rows = [row for row in (ROOT / "docs/format.md").read_text().splitlines() if row.startswith("| `")]
    return {word for row in rows if f"`{name}`" in row.split("|")[1] for word in re.findall(r"`(\w+)`", row)}


@pytest.mark.parametrize("kind", KINDS)
def test_the_manual_names_every_field_of_an_event(kind):
    fields = {field.name for field in attrs.fields(KINDS[kind])} - {"run_id", "seq", "at", "identity"}
    assert {kind, *fields} - documented(kind) == set()
