"""The coding agent is cancelled at every point, on both loops. Then three bugs are planted, and each is found.

Run it in this folder:  python -m pytest test_coding_agent.py
"""

import contextlib
import tempfile
from pathlib import Path

import anyio
import coding_agent
import pytest

import actors
from actors.testing import ScriptedModel, call, cancel_sweep, tool_results

# The new script starts a server, works for a moment and stops the server.
OLD, NEW = "echo old\n", "sleep 3 &\nsleep 0.1\nkill $!\necho new\n"
MODEL = ScriptedModel(
    call("write_file", name="build.sh", text=NEW), call("shell", command="sh build.sh"), "It builds."
)

pytestmark = pytest.mark.parametrize("loop", ["trio", "asyncio"])


@contextlib.contextmanager
def workspace():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "build.sh").write_text(OLD)
        yield coding_agent.Workspace(Path(folder))


def check(trial):
    """The sweep looks for processes by itself. What a lock or a file should be like, only we know."""
    assert trial.deps.lock.value == 1, "the lock is still held"
    files = {path.name: path.read_text() for path in trial.deps.folder.iterdir()}
    assert files in ({"build.sh": OLD}, {"build.sh": NEW}), "a file is half written"


def sweep(loop):
    agent = coding_agent.coder(MODEL)
    return anyio.run(lambda: cancel_sweep(agent, "Fix the build", setup=workspace, check=check), backend=loop)


def test_the_agent_can_be_cancelled_anywhere(loop):
    trials = sweep(loop)
    assert tool_results(trials[0].state)[1].content == {"status": 0, "output": "new\n"}
    assert trials.tried > 20, trials


def test_a_leaked_process_is_found(loop, monkeypatch):
    # The bug: only the shell is killed, and what it started runs on.
    monkeypatch.setattr(coding_agent, "kill", lambda process: process.kill())
    with pytest.raises(AssertionError, match=r"(?s)of shell c2\n.*a process was left running"):
        sweep(loop)


def test_a_held_lock_is_found(loop, monkeypatch):
    @actors.tool(approval=True)
    async def shell(ctx: actors.ToolContext, command: str) -> dict[str, object]:
        await ctx.deps.lock.acquire()
        result = await coding_agent.run(command, ctx.deps.folder)
        ctx.deps.lock.release()  # The bug: a cancel skips this.
        return result

    monkeypatch.setattr(coding_agent, "shell", shell)
    with pytest.raises(AssertionError, match=r"(?s)the lock is still held.*await coding_agent.run"):
        sweep(loop)


def test_a_half_written_file_is_found(loop, monkeypatch):
    async def save(path, text):
        with path.open("w") as file:  # The bug: the file itself is written, and no draft.
            for line in text.splitlines(keepends=True):
                file.write(line)
                await anyio.lowlevel.checkpoint()

    monkeypatch.setattr(coding_agent, "save", save)
    with pytest.raises(AssertionError, match=r"(?s)a file is half written.*await anyio.lowlevel.checkpoint"):
        sweep(loop)
