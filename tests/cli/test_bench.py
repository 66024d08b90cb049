"""`actors bench`: what it asks, what it calls and what it prints."""

import signal
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.cli.driving import CLERK, HOSTILE, PAY, calls, effects, eventually

SMALL = ("--runs", 4, "--at-once", 1, 2)


def rows(out):
    lines = out.split("\n\n")[0].splitlines()
    return {line[:22].strip(): line[22:].split() for line in lines}


@pytest.mark.parametrize("loop", [(), ("--asyncio",)], ids=["trio", "asyncio"])
def test_it_prints_a_column_and_a_bar_for_each_level(cli, loop):
    done = cli("bench", CLERK, PAY, *SMALL, "--approve", "--yes", *loop)
    assert done.code == 0
    assert (rows(done.out)["at once"], rows(done.out)["completed"]) == (["1", "2"], ["4", "4"])
    assert "1 at once  #" in done.out and "2 at once  #" in done.out
    assert "8 runs" in done.err and "real tools" in done.err
    assert effects() == ["pay 500"] * 8


def test_it_approves_nothing_unless_told_to(cli):
    done = cli("bench", CLERK, PAY, *SMALL, "--yes")
    assert (done.code, effects()) == (0, [])
    assert "Approvals were denied (8 in all)" in done.err


@pytest.mark.parametrize(("typed", "code", "paid"), [("y\n", 0, 8), ("n\n", 1, 0), ("\n", 1, 0), ("", 2, 0)])
def test_it_asks_first(cli, typed, code, paid):
    done = cli("bench", CLERK, PAY, *SMALL, "--approve", "--journal", "bench.db", stdin=typed)
    assert "Go on? [y/N]" in done.err
    assert (done.code, len(effects()), Path("bench.db").exists()) == (code, paid, bool(paid))


def test_it_uses_no_journal_but_one_that_is_named(cli, monkeypatch):
    monkeypatch.setenv("ACTORS_JOURNAL", "production.db")
    assert cli("bench", CLERK, PAY, *SMALL, "--yes").code == 0
    assert list(Path().iterdir()) == []
    assert cli("bench", CLERK, PAY, *SMALL, "--yes", "--journal", "bench.db").code == 0
    assert cli("runs", "--journal", "bench.db").out.count("completed") == 8
    assert "default: memory" in " ".join(cli("bench", "--help").out.split())


def test_json_and_the_chart_hold_each_level(cli):
    options = ("--runs", 4, "--at-once", 2, 4, 100, "--cancel", 0.5, "--json", "--chart", "chart.svg")
    levels = cli("bench", CLERK, PAY, "--yes", *options).json["levels"]
    assert [(one["at_once"], one["completed"], one["cancelled"]) for one in levels] == [(2, 2, 2), (4, 2, 2)]
    assert levels[0]["cancel_latency"].keys() == {"p50", "p99", "max"}
    texts = [element.text for element in ElementTree.parse("chart.svg").iter()]
    assert texts.count("2 at once") == texts.count("4 at once") == 4


def test_failed_runs_fail_the_command_and_a_crash_is_logged_once(cli, monkeypatch):
    monkeypatch.setattr("logging.root.handlers", [])
    Path("app.py").write_text(
        "import actors\nfrom actors.testing import ScriptedModel, call\n"
        "@actors.tool\ndef typo() -> str:\n    raise KeyError('oder')\n"
        f"@actors.tool\ndef rude() -> str:\n    raise actors.ToolError({HOSTILE!r})\n"
        "agent = actors.Agent('a', model=ScriptedModel([call('typo'), call('rude')]), tools=[typo, rude])\n"
    )
    done = cli("bench", "app.py:agent", "Go", *SMALL, "--yes")
    assert (done.code, rows(done.out)["failed"]) == (1, ["4", "4"])
    assert done.err.count("KeyError") == 1 and 'KeyError."} (4 times)' in done.out
    assert done.out.isascii() and "\x1b" not in done.out


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (("--cancel", "20"), "not a share from 0 to 1"),
        (("--cancel", "nan"), "not a share from 0 to 1"),
        (("--at-once", "0"), "at least 1"),
        (("--seed", "x"), "not a whole number"),
        (("--timeout", "0"), "leaves a run no time"),
        (("--chart", "chart.png"), "ends in .svg"),
        (("--chart", "nowhere/chart.svg"), "no folder nowhere"),
        (("--journal", "mysql://db"), "no journal for mysql://"),
    ],
)
def test_bad_options_are_refused_before_any_run(cli, options, said):
    cli("bench", CLERK, PAY, "--approve", "--yes", *options).refused(said)
    assert effects() == []


def test_a_missing_extra_is_named(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "psutil", None)
    cli("bench", CLERK, PAY).refused("trio-actors[testing]")


def test_a_terminal_gets_a_progress_bar(spawn):
    process = spawn("bench", CLERK, PAY, "--runs", "2", terminal=True)
    process.expect("Go on? [y/N] ")
    process.type("y\n")
    process.expect("1 at once [###")
    assert process.finish() == 0


def test_ctrl_c_cancels_the_runs_that_are_under_way(spawn, cli):
    process = spawn("bench", CLERK, calls(("hold", {})), "--at-once", "3", "--yes", "--journal", "bench.db")
    eventually(lambda: len(effects()) == 3)
    process.signal(signal.SIGINT)
    assert process.finish() == 130
    assert cli("runs", "--journal", "bench.db").out.count("cancelled") == 3
