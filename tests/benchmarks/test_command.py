"""`python -m benchmarks` as a user runs it, at tiny sizes. No time is judged."""

import json
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from benchmarks.results import Cell
from benchmarks.rounds import run_rounds
from tests.outside import ROOT


def run(*arguments):
    command = [sys.executable, "-m", "benchmarks", *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, encoding="utf-8")


def test_a_tiny_run_gives_a_table_json_and_a_chart(tmp_path):
    sizes = [f"--size={size}" for size in ("runs=20", "steps=5", "seconds=0.01", "at_once=5", "decisions=5")]
    done = run("approve", "loop", "cancel", "decision", "--quick", "--rounds=2", *sizes, "--output", tmp_path)
    assert done.returncode == 0, done.stderr
    cells = json.loads((tmp_path / "results.json").read_text())["cells"]
    measured = [cell for cell in cells if not cell["skipped"]]
    assert {"actors", "floor"} <= {cell["contender"] for cell in measured}
    assert all(len(cell["samples"]) == 2 for cell in measured)
    assert "needs --postgres" in done.stdout
    assert done.stdout.strip() == (tmp_path / "results.md").read_text(encoding="utf-8").strip()
    assert "Floor" in ElementTree.parse(tmp_path / "results.svg").getroot().itertext()
    assert len(list(tmp_path.iterdir())) == 3


def test_a_worker_that_fails_is_reported_and_the_rest_go_on(tmp_path):
    cells = [Cell("cancel-memory", "floor", {"runs": "many"}), Cell("loop-memory", "floor", {"steps": 5})]
    run_rounds(cells, rounds=2, patience=60, folder=tmp_path, postgres=None)
    assert "exit code 1" in cells[0].failed
    assert len(cells[1].samples) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["aprove"], "no case is called 'aprove'"),
        (["import", "--size", "runs=5"], "no chosen case has the size runs"),
        (["wake", "--contenders", "dbos"], "none of those contenders takes part"),
    ],
)
def test_a_bad_choice_is_named(arguments, message):
    done = run(*arguments)
    assert done.returncode == 2
    assert message in done.stderr
