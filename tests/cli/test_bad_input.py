import contextlib
import os
import socket
import sqlite3
import sys
from pathlib import Path

import pytest

from tests.cli.driving import CLERK, PAY, SHOP

READERS = [
    "pending",
    "runs",
    "show r",
    "approve approval_r_c1",
    "deny approval_r_c1",
    "answer input_r_c1 x",
    "dismiss input_r_c1",
    "resolve deferred_r_c1 x",
    "retry deferred_r_c1",
    "cancel r",
    "fork r",
    "export out.jsonl",
    "check",
    "prune --older-than 1d",
    "serve --port 0",
]


@pytest.mark.parametrize(
    ("words", "phrase"),
    [
        (["frobnicate"], "no command 'frobnicate'"),
        (["aprove", "x"], "did you mean approve?"),
        (["-v", "runs"], "the command comes before -v"),
        (["run", CLERK, "Pay", "them"], "needs quotes"),
        (["runs", "--bogus"], "actors runs --help"),
        (["runs", "--status", "done"], "completed"),
        (["run"], "FILE:AGENT and a PROMPT"),
        (["run", CLERK], "FILE:AGENT and a PROMPT"),
        (["run", CLERK, "--model", "m"], "FILE:AGENT and a PROMPT"),
        (["run", SHOP, "hi"], "is not FILE:AGENT"),
        (["run", "gone.py:a", "hi"], "no file gone.py"),
        (["run", "gone:a", "hi"], "No module named 'gone'"),
        (["run", f"{SHOP}:clark", "hi"], "its agents are clerk, boss"),
        (["run", f"{SHOP}:pay", "hi"], "name an actors.Agent"),
        (["run", f"{SHOP}:modelless", "hi"], "--model"),
        (["run", "--resume", "r"], "FILE:AGENT"),
        (["run", CLERK, "--resume", "r"], "no journal"),
        (["run", "--model", "openai:m", "hi"], "OPENAI_API_KEY"),
        (["run", "--model", "acme:m", "hi"], "unknown provider"),
        (["run", CLERK, "hi", "--base-url", "http://127.0.0.1:1"], "needs --model"),
        (["run", CLERK, "hi", "--mcp", "gone.json"], "no file gone.json"),
        (["run", CLERK, "hi", "--journal", "gone/a.db"], "folder that exists"),
        (["run", CLERK, "hi", "--journal", "mysql://db"], "postgresql://"),
        (["worker"], "FILE:AGENT"),
        (["worker", CLERK, "--lease", "0"], "lease"),
        (["serve", CLERK, "--token", "two words"], "no space"),
        (["demo", "gone"], "no folder gone"),
        (["prune", "--older-than", "30"], "30d"),
        (["import", "gone.jsonl"], "no file gone.jsonl"),
        (["import", SHOP], "not an export"),
        *((words.split(), "no journal at actors.db") for words in READERS),
    ],
)
def test_bad_input_is_one_line_and_makes_no_file(cli, words, phrase):
    cli(*words).refused(phrase)
    assert os.listdir() == []


@pytest.mark.parametrize(
    ("source", "phrase"),
    [
        ("\ndef (", "SyntaxError"),
        ("\nraise ValueError('a\\nb')", "at line 2"),
        ("import sys; sys.exit()", "SystemExit"),
    ],
)
def test_a_file_that_does_not_load_is_one_line_unless_verbose(cli, source, phrase):
    Path("app.py").write_text(source)
    cli("run", "app.py:agent", "hi").refused("app.py could not be loaded", phrase)
    assert "Traceback" in cli("run", "app.py:agent", "hi", "--verbose").err


def test_a_missing_extra_names_its_cure(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "anthropic", None)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "key")
    cli("run", "--model", "anthropic:m", "hi").refused("trio-actors[anthropic]")
    monkeypatch.setitem(sys.modules, "mcp", None)
    cli("run", CLERK, "hi", "--mcp", "mcp.json").refused("trio-actors[mcp]")


@pytest.mark.parametrize("words", [["run", CLERK, "hi"], ["runs"], ["check"]])
def test_a_file_that_is_not_a_journal_of_this_format_is_untouched(cli, words):
    Path("notes.txt").write_text("my notes\n" * 100)
    cli("run", CLERK, "hi")
    with contextlib.closing(sqlite3.connect("actors.db")) as database:
        database.execute("PRAGMA user_version = 99")
    for name, phrase in [("notes.txt", "not a journal"), ("actors.db", "upgrade")]:
        before = Path(name).read_bytes()
        cli(*words, "--journal", name).refused(phrase)
        assert Path(name).read_bytes() == before


def test_an_unknown_id_says_where_to_look(cli):
    cli("run", CLERK, PAY, "--run-id", "r")
    for words in ["show x", "cancel x", "fork x", "approve x", "deny approval_r_c9", "pending --run x"]:
        cli(*words.split()).refused("there is no", "actors pending")
    cli("run", f"{SHOP}:boss", "--resume", "r").refused("belongs to the agent 'clerk'")


def test_a_port_that_is_taken_is_one_line(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        cli("serve", CLERK, "--port", taken.getsockname()[1]).refused("--port")


def test_every_command_has_help(cli):
    listing = cli().out.partition("commands:\n")[2].partition("\n\n")[0]
    names = [line.split()[0] for line in listing.splitlines()]
    assert len(names) >= 23
    for name in names:
        assert ("--journal" in cli(name, "--help").out) == (name != "users")


@pytest.mark.parametrize(
    ("words", "usage"), [(["help"], "actors COMMAND"), (["help", "deny"], "actors deny")]
)
def test_help_is_a_word_too(cli, words, usage):
    shown = cli(*words)
    assert shown.code == 0
    assert shown.out.startswith(f"usage: {usage}")
