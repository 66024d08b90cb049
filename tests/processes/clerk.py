"""The agent that the workers serve. Its tools write what they do to a file beside the journal.

A run's prompt is its script, as JSON: for each step, a list of `[tool, arguments]`.
"""

import contextlib
import json
import os
import signal
import time
from pathlib import Path

import trio

import actors
from actors.messages import ToolCall
from actors.testing import ScriptedModel

FOLDER = "ACTORS_TEST_EFFECTS"


def script(*steps):
    return json.dumps(steps)


def _next_turn(request):
    prompt = next(message.text for message in reversed(request.messages) if message.text.startswith("["))
    steps = json.loads(prompt)
    return [ToolCall(*call) for call in steps[request.step]] if request.step < len(steps) else "done"


def _effect(ctx, tool, **details):
    line = {
        "tool": tool,
        "run": ctx.run_id,
        "call": ctx.call_id,
        "key": ctx.idempotency_key,
        "pid": os.getpid(),
    }
    # One short append is whole, wherever the process is killed.
    with open(Path(os.environ[FOLDER], "effects"), "ab", buffering=0) as file:
        file.write(json.dumps(line | details).encode() + b"\n")


async def _linger(seconds, until):
    await trio.sleep(seconds)
    while until and not Path(os.environ[FOLDER], until).exists():
        await trio.sleep(0.02)


@actors.tool(approval=True)
async def pay(ctx: actors.ToolContext, cents: int, seconds: float = 0, until: str = "") -> str:
    """Take the money, and answer after `seconds`, and once the file `until` exists."""
    _effect(ctx, "pay", cents=cents)
    await _linger(seconds, until)
    return f"paid {cents}"


@actors.tool
async def mail(ctx: actors.ToolContext) -> str:
    """A write that needs no approval."""
    _effect(ctx, "mail")
    return "sent"


@actors.tool(effect="idempotent")
async def book(ctx: actors.ToolContext, seconds: float = 0, until: str = "") -> str:
    """An effect that is safe to repeat."""
    _effect(ctx, "book")
    await _linger(seconds, until)
    return "booked"


@actors.tool(effect="read")
async def explode(ctx: actors.ToolContext, until: str = "") -> str:
    """Kill the process."""
    await _linger(0, until)
    _effect(ctx, "explode")
    os.kill(os.getpid(), signal.SIGKILL)
    return "unreachable"


@actors.tool(effect="read")
def search(seconds: float) -> str:
    """Read every file of the folder, and so of a SQLite journal, over and over while other runs commit."""
    end = time.monotonic() + seconds
    while True:
        read_every_file(os.environ[FOLDER])
        if time.monotonic() >= end:
            return "found nothing"
        time.sleep(0.002)


def read_every_file(folder):
    for path in Path(folder).iterdir():
        with contextlib.suppress(OSError), path.open("rb") as file:
            file.read(100)


_junior = actors.Agent("junior", model=ScriptedModel(_next_turn), tools=[pay, mail, book])
clerk = actors.Agent(
    "clerk", model=ScriptedModel(_next_turn), tools=[pay, mail, book, explode, search, _junior.as_tool()]
)
