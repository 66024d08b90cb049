"""A small coding agent, on Trio or asyncio. Its tools are safe to cancel: test_coding_agent.py shows that.

Run it with a real model:  python coding_agent.py FOLDER "Make the tests pass" PROVIDER:MODEL
It asks before each command, and runs that with your rights. It needs a POSIX system.
"""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import anyio

import actors

MOST_OUTPUT = 20_000


@dataclass
class Workspace:
    folder: Path
    #: Held by whatever may change the files.
    lock: anyio.Semaphore = field(default_factory=lambda: anyio.Semaphore(1))

    def path(self, name: str) -> Path:
        if not (path := (self.folder / name).resolve()).is_relative_to(self.folder.resolve()):
            raise actors.ToolError(f"{name} is outside the workspace")
        return path


@actors.tool(effect="read")
async def read_file(ctx: actors.ToolContext[Workspace], name: str) -> str:
    """Read a file of the workspace."""
    try:
        return await anyio.Path(ctx.deps.path(name)).read_text()
    except OSError as error:
        raise actors.ToolError(str(error)) from None


@actors.tool(effect="idempotent")
async def write_file(ctx: actors.ToolContext[Workspace], name: str, text: str) -> str:
    """Replace a file of the workspace, or make it."""
    async with ctx.deps.lock:
        await save(ctx.deps.path(name), text)
    return f"wrote {name}"


@actors.tool(approval=True, timeout=120)
async def shell(ctx: actors.ToolContext[Workspace], command: str) -> dict[str, object]:
    """Run a shell command in the workspace."""
    async with ctx.deps.lock:
        return await run(command, ctx.deps.folder)


async def save(path: Path, text: str) -> None:
    """The text goes to a draft, which takes the file's place in one step."""
    draft = path.with_name(f".{path.name}.draft")
    try:
        with draft.open("w") as file:
            for line in text.splitlines(keepends=True):
                file.write(line)
                await anyio.lowlevel.checkpoint()
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


async def run(command: str, folder: Path) -> dict[str, object]:
    """The command gets a process group, so that whatever it starts can be killed with it."""
    with tempfile.TemporaryFile() as output:
        # A plain `Popen` has no `await` between the start of the process and the `try` that ends it.
        process = subprocess.Popen(
            command,
            shell=True,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            while process.poll() is None:
                await anyio.sleep(0.02)
        finally:
            kill(process)
            process.wait()
        output.seek(0)
        return {"status": process.returncode, "output": output.read(MOST_OUTPUT).decode(errors="replace")}


def kill(process: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


def coder(model: actors.abc.Model) -> actors.Agent[str]:
    instructions = "You change the code in a workspace. Check your work by running it."
    return actors.Agent("coder", model=model, instructions=instructions, tools=[read_file, write_file, shell])


async def main(folder: str, task: str, model: str) -> None:
    async with actors.open_runtime(deps=Workspace(Path(folder))) as runtime:
        work = await runtime.start(coder(actors.models.from_name(model)), task)
        while not (state := await work.settle()).status.is_terminal:
            for record in state.pending:
                question = f"Run {record.reviewed_arguments['command']!r}? [y/N] "
                is_wanted = await anyio.to_thread.run_sync(input, question) == "y"
                await (runtime.approve if is_wanted else runtime.deny)(record)
        print(state.output or state.error)


if __name__ == "__main__":
    anyio.run(main, *sys.argv[1:], backend="trio")
