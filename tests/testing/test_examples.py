"""The guide's examples find what it says that they find."""

import re
import subprocess
import sys

import pytest

from tests.outside import ROOT
from tests.test_docs import blocks

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="they use a POSIX shell")


def test_the_guide_opens_with_ten_lines_that_find_a_bug(tmp_path):
    (_, code), (_, shown), *_ = blocks(ROOT / "docs" / "testing.md")
    assert len([line for line in code.splitlines() if line]) <= 10
    (tmp_path / "build.py").write_text(code)
    output = subprocess.check_output([sys.executable, "build.py"], cwd=tmp_path, text=True)
    assert re.sub(r"pid \d+", "pid 4711", output).replace(f"{tmp_path}/", "") == shown


def test_the_coding_agents_tests_find_its_planted_bugs_on_both_loops():
    command = [sys.executable, "-m", "pytest", "-q", "-pno:cacheprovider", "test_coding_agent.py"]
    done = subprocess.run(command, cwd=ROOT / "docs" / "examples", capture_output=True, text=True)
    assert "8 passed" in done.stdout, done.stdout


def test_a_refund_is_approved_after_a_restart_and_followed_up_three_days_later():
    program = ROOT / "docs" / "examples" / "refund_follow_up.py"
    assert subprocess.check_output([sys.executable, program], text=True).splitlines() == [
        "day 0, customer: Refund order 7, please.",
        "day 0, agent: Your refund is waiting for approval.",
        "day 0, customer: Any news?",
        "day 0, agent: Your refund is waiting for approval.",
        "day 0, on-call: approves",
        "day 0, agent: Your refund has been paid.",
        "day 3, agent: Has the money arrived?",
    ]
