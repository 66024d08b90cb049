import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]

WITH_FIXTURE = """
import pytest, trio
import actors
from actors.testing import ScriptedModel, call

@actors.tool
async def stall() -> None:
    await trio.sleep_forever()

@pytest.mark.trio
async def test_trio(runtime):
    assert (await runtime.run(actors.Agent("a", model=ScriptedModel("Hi")), "Hello")).output == "Hi"
    await runtime.start(actors.Agent("b", model=ScriptedModel(call("stall")), tools=[stall]), "Go")

@pytest.mark.anyio
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_asyncio(runtime, anyio_backend):
    assert (await runtime.run(actors.Agent("a", model=ScriptedModel("Hi")), "Hello")).output == "Hi"
"""
WITH_OPTIONS = """
import pytest
import actors
from actors.testing import ScriptedModel, call, tool_results

@actors.tool
async def peek(ctx: actors.ToolContext) -> str:
    return ctx.deps

agent = actors.Agent("a", model=ScriptedModel(call("peek"), "Done"), tools=[peek])
pytestmark = pytest.mark.actors(agents=[agent], limits=actors.Limits(result_bytes=1000))

@pytest.fixture
def runtime_options():
    return {"deps": "of the fixture"}

async def peeked(runtime):
    return tool_results(await runtime.run(agent, "Go"))[0].content

@pytest.mark.trio
async def test_fixture(runtime):
    assert await peeked(runtime) == "of the fixture"

@pytest.mark.anyio
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
@pytest.mark.actors(deps="x" * 5000)
async def test_markers(runtime, anyio_backend):
    assert "xxx" in (content := str(await peeked(runtime))) and len(content) < 2000

@pytest.mark.trio
@pytest.mark.actors(agents=agent)
async def test_nearest_marker(runtime):
    pass
"""
WITH_MANY_RUNS = """
import pytest
import actors, actors.testing

checked = []
actors.testing.assert_promises = checked.append

@pytest.mark.trio
async def test_many(runtime):
    agent = actors.Agent("a", model=actors.testing.ScriptedModel("Hi"))
    for _ in range(101):
        await runtime.run(agent, "Hello")

def test_each_was_checked():
    assert len(checked) == 101
"""
WITHOUT = """
import sys

def test_nothing_is_imported():
    assert "_actors_pytest" in sys.modules and not {"actors", "trio"} & set(sys.modules)
"""


def run_pytest(folder, source, *plugins):
    """The plugin is laid out as in the wheel, and no other is loaded unless it is named."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    for origin, name in project["tool"]["hatch"]["build"]["targets"]["wheel"]["force-include"].items():
        shutil.copy(ROOT / origin, folder / name)
    (folder / "test_it.py").write_text(source)
    names = [project["project"]["entry-points"]["pytest11"]["actors"], *plugins]
    command = [sys.executable, "-m", "pytest", "-q", *(f"-p{name}" for name in names)]
    environment = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, timeout=100
    ).stdout


def test_the_fixture_serves_both_loops_and_does_not_wait_for_an_unfinished_run(tmp_path):
    assert "2 passed in" in run_pytest(tmp_path, WITH_FIXTURE, "pytest_trio.plugin", "anyio.pytest_plugin")


def test_the_fixture_takes_options_from_a_fixture_and_from_markers(tmp_path):
    output = run_pytest(tmp_path, WITH_OPTIONS, "pytest_trio.plugin", "anyio.pytest_plugin")
    assert "1 failed, 2 passed in" in output
    assert "agents= is a list" in output


def test_the_fixture_checks_more_runs_than_fit_on_a_page(tmp_path):
    assert "2 passed in" in run_pytest(tmp_path, WITH_MANY_RUNS, "pytest_trio.plugin")


def test_the_plugin_costs_nothing_and_needs_no_other(tmp_path):
    assert "1 passed in" in run_pytest(tmp_path, WITHOUT)


def test_the_kit_needs_no_pytest():
    subprocess.run(
        [sys.executable, "-c", "import sys, actors.testing; assert 'pytest' not in sys.modules"], check=True
    )
