"""The manual is true: each page's code blocks run, in order, in an empty folder.

After a block, "It prints:" and a text block give its output, which is compared. There `...` stands for anything.
"""

import doctest
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import attrs
import pytest

import actors
from tests import diagrams
from tests.models.wire import serve
from tests.outside import ROOT

# The reference's blocks are signatures, which cannot run.
PAGES = [
    ROOT / "README.md",
    *sorted(page for page in (ROOT / "docs").glob("*.md") if not page.match("reference*")),
]
RUN = {"python", "bash"}
SHOWN = {"text", "json", "mermaid"}
BLOCK = re.compile(
    r"^```(?P<language>\w*)\n(?P<code>.*?)^```$(?:(?=\n\nIt prints:\n\n```text\n(?P<prints>.*?)^```$))?",
    re.DOTALL | re.MULTILINE,
)


def blocks(page):
    return [block.group("language", "code") for block in BLOCK.finditer(page.read_text())]


def run(command, folder, env):
    done = subprocess.run(command, cwd=folder, env=env, input="", capture_output=True, text=True, timeout=100)
    assert done.returncode == 0, f"{command[-1]}\n{done.stdout}\n{done.stderr}"
    return done.stdout


def makes_an_environment(code):
    return code.startswith("python3 -m venv")


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_every_block_runs(page, tmp_path):
    assert {language for language, _ in blocks(page)} <= RUN | SHOWN
    with serve() as server:
        env = (
            os.environ
            | server.env
            | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
        )
        env.pop("ACTORS_JOURNAL", None)
        env["XDG_STATE_HOME"] = str(tmp_path / "state")
        for language, code, prints in BLOCK.findall(page.read_text()):
            if language == "python":
                named = re.match(r"# (\w+\.py)\n", code)
                script = tmp_path / (named[1] if named else "block.py")
                script.write_text(code)
                printed = run([sys.executable, script], tmp_path, env)
            elif language == "bash" and not makes_an_environment(code):
                printed = run(["bash", "-euo", "pipefail", "-c", code], tmp_path, env)
            else:
                continue
            if prints:
                assert doctest.OutputChecker().check_output(prints, printed, doctest.ELLIPSIS), printed


@pytest.mark.timeout(300)
@pytest.mark.skipif(not os.environ.get("CI"), reason="it installs from the package index, so only CI runs it")
def test_the_readmes_demo_command_works_in_a_fresh_checkout(tmp_path, monkeypatch):
    monkeypatch.undo()  # pip needs the certificates that `no_certificates` hides.
    # The README's other such block is the test command, which .ci/run runs.
    demo, tests = (code for _, code in blocks(PAGES[0]) if makes_an_environment(code))
    assert "pytest" in tests
    shutil.copytree(ROOT / "actors", tmp_path / "actors", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, tmp_path)
    done = subprocess.run(["bash", "-c", demo], cwd=tmp_path, input="y\n", capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "scripted" in done.stdout + done.stderr


def test_the_readmes_links_lead_somewhere():
    links = re.findall(r"\]\((?!https:)([^)#]+)", PAGES[0].read_text())
    assert links
    assert [link for link in links if not (ROOT / link).exists()] == []


def test_the_readme_and_the_index_have_one_table_of_all_the_pages():
    table = "| To | Read |" + (ROOT / "docs" / "index.md").read_text().partition("| To | Read |")[2]
    assert table.replace("](", "](docs/") in PAGES[0].read_text()
    assert {"index.md", *re.findall(r"\]\(([^)#]+)", table)} == {page.name for page in ROOT.glob("docs/*.md")}


def test_the_diagrams_are_those_of_the_tables():
    assert diagrams.PAGE.read_text() == diagrams.page(), "run: python -m tests.diagrams"


def test_each_limit_is_documented_with_its_default():
    documented = re.findall(
        r"^\| `(\w+)` \| ([\d,]+) \|", (ROOT / "docs" / "limits.md").read_text(), re.MULTILINE
    )
    assert {name: int(value.replace(",", "")) for name, value in documented} == attrs.asdict(actors.Limits())
