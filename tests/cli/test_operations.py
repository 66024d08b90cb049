import contextlib
import os
import sqlite3
from pathlib import Path

from tests.cli.driving import CLERK, PAY, effects


def test_a_run_moves_to_another_journal_and_goes_on_there(cli):
    cli("run", CLERK, PAY, "--run-id", "r")
    cli("approve", "approval_r_c1")
    imported = cli("import", "-", "--journal", "new.db", stdin=cli("export").out)
    assert (imported.code, effects()) == (0, [])
    assert "Not ended: 1 run" in imported.err
    assert cli("run", CLERK, "--resume", "r", "--journal", "new.db").code == 0
    assert effects() == ["pay 500"]


def test_an_export_replaces_only_an_export_and_only_if_forced(cli):
    cli("run", CLERK, "hello")
    assert cli("export", "out.jsonl", "--json").json["runs"] == 1
    before = Path("out.jsonl").read_bytes()
    cli("export", "out.jsonl").refused("--force")
    cli("export", "actors.db", "--force").refused("not an export")
    cli("export", "out.jsonl", "--force", "--session", "gone").refused("no session")
    assert (Path("out.jsonl").read_bytes(), sorted(os.listdir())) == (before, ["actors.db", "out.jsonl"])
    assert cli("export", "out.jsonl", "--force").code == 0
    cli("import", "out.jsonl").refused("already has the run")


def test_check_names_a_damaged_run_and_exits_1(cli):
    for name in ("bad", "good"):
        cli("run", CLERK, "hello", "--run-id", name)
    assert cli("check")[:2] == (0, "checked 2 sessions, 2 runs, 6 events: 0 problems\n")
    with contextlib.closing(sqlite3.connect("actors.db")) as database, database:
        database.execute("UPDATE events SET data = x'00' WHERE position = 2")
    assert cli("check").out.startswith("bad: event 1")
    assert cli("check").code == cli("export", "out.jsonl").code == 1
    cli("show", "bad").refused("run bad", code=1)


def test_prune_lists_before_it_deletes(cli):
    cli("run", CLERK, "hello", "--run-id", "ended")
    cli("run", CLERK, PAY, "--run-id", "waits")
    assert cli("prune", "--older-than", "30d", "--json").json["sessions"] == 0
    assert cli("prune", "--older-than", "0s", "--dry-run").out.startswith("ended\nwould delete 1 session")
    assert cli("prune", "--older-than", "0s").out.startswith("deleted 1 session")
    assert [run["run_id"] for run in cli("runs", "--json").json] == ["waits"]


def test_prune_can_keep_the_audit_which_an_export_then_carries(cli):
    cli("run", CLERK, PAY, stdin="y\n")
    assert cli("prune", "--older-than", "0s", "--keep-audit").out.startswith("deleted 1 session")
    assert cli("import", "-", "--journal", "new.db", stdin=cli("export").out).code == 0
    [entry] = cli("audit", "--json", "--journal", "new.db").json
    assert (entry["tool"], entry["result"], entry["arguments"]) == ("pay", "succeeded", None)
    assert cli("check", "--journal", "new.db").code == 0


def test_a_fork_asks_again(cli):
    cli("run", CLERK, PAY, "--run-id", "r", stdin="y\n")
    assert cli("fork", "r", "--at", 2, "--new-id", "f").out == "f\n"
    assert "denied" in cli("run", CLERK, "--resume", "f", stdin="n\n").out
    assert effects() == ["pay 500"]


def test_force_does_not_replace_some_other_json_file(cli):
    cli("run", CLERK, "hi")
    Path("mcp.json").write_text('{"mcpServers": {}}')
    cli("export", "mcp.json", "--force").refused("is not an export")
    assert Path("mcp.json").read_text() == '{"mcpServers": {}}'
