"""The stdio transport.

The SDK's own stops a process group only if its leader will not exit, misses a death while a grandchild holds
the pipe, and shares our stderr. This one does none of that. Windows keeps the SDK's, which has job objects.
"""

from __future__ import annotations

import contextlib
import json
import logging
import os
import signal
import subprocess
import sys
import threading
from collections.abc import AsyncIterator, Callable
from typing import Any

import anyio
import mcp_types as types
import trio
from mcp.client.stdio import StdioServerParameters, get_default_environment, stdio_client
from mcp.shared.message import SessionMessage

from .._core.data.errors import ToolError
from ..models._secrets import Secrets
from ._address import Program

logger = logging.getLogger("actors.mcp")

MESSAGE_BYTES = 64 * 1024 * 1024
#: A message of more bytes is decoded in a thread, so that other runs go on meanwhile.
_LONG_LINE = 256 * 1024
#: Seconds that a server gets to exit after its stdin closes, and again after SIGTERM.
_GRACE = 2.0


@contextlib.asynccontextmanager
async def open_program(
    program: Program, name: str, secrets: Secrets, lose: Callable[[str], None]
) -> AsyncIterator[Any]:
    """Start the server and give the SDK's pair of streams. `lose` is told why it ended, before they close."""
    if sys.platform == "win32":
        async with _open_with_sdk(program, name, secrets) as streams:
            yield streams
        return
    async with trio.open_nursery() as nursery:
        child = _Child(await _start(program), name, secrets, lose)
        try:
            for task in (child.read, child.write, child.log, child.watch):
                nursery.start_soon(child.until_stopped, task)
            yield child.streams
        finally:
            await child.stop()


@contextlib.asynccontextmanager
async def _open_with_sdk(program: Program, name: str, secrets: Secrets) -> AsyncIterator[Any]:
    """The SDK's transport knows how to end a tree of processes on Windows.

    It would hand the server our own stderr, secrets and all, so the server gets a pipe that a thread reads.
    """
    given = StdioServerParameters(
        command=program.command, args=list(program.args), env=dict(program.env), cwd=program.cwd
    )
    source, sink = os.pipe()

    def log() -> None:
        with open(source, "rb") as pipe:
            while line := pipe.readline(MESSAGE_BYTES):
                _log_line(line, name, secrets)

    with open(sink, "w") as stderr:
        threading.Thread(target=log, name="actors.mcp stderr", daemon=True).start()
        async with stdio_client(given, errlog=stderr) as streams:
            yield streams


def _log_line(line: bytes, name: str, secrets: Secrets) -> str:
    """Log a line that the server `name` wrote, and return it as it was logged."""
    said = secrets.out_of_error(line.decode(errors="replace").strip())
    said = "".join(letter if letter.isprintable() else " " for letter in said[:2000])
    if said:
        logger.info("%s: %s", name, said)
    return said


async def _start(program: Program) -> trio.Process:
    try:
        return await trio.lowlevel.open_process(
            [program.command, *program.args],
            env=get_default_environment() | dict(program.env),
            cwd=program.cwd,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
    except OSError as error:
        raise ToolError(f"it could not be started: {error.strerror}: {error.filename}") from None


class _Child:
    def __init__(
        self, process: trio.Process, name: str, secrets: Secrets, lose: Callable[[str], None]
    ) -> None:
        self._process = process
        self._name = name
        self._secrets = secrets
        self._lose = lose
        self._deliver, incoming = anyio.create_memory_object_stream[SessionMessage](0)
        outgoing, self._queued = anyio.create_memory_object_stream[SessionMessage](256)
        self.streams = incoming, outgoing
        self._last_words = ""
        self._broken = trio.Event()
        self._read, self._written, self._logged = trio.Event(), trio.Event(), trio.Event()

    async def until_stopped(self, task: Callable[[], Any]) -> None:
        """The pipes are served through a cancel, so that the server hears of it. `stop` closes them."""
        errors = trio.ClosedResourceError, trio.BrokenResourceError
        with trio.CancelScope(shield=True), contextlib.suppress(*errors):
            await task()

    async def read(self) -> None:
        assert self._process.stdout is not None
        try:
            async for lines in Lines(self._process.stdout):
                for line in lines:
                    is_long = len(line) > _LONG_LINE
                    message = await trio.to_thread.run_sync(_message, line) if is_long else _message(line)
                    if message is None:
                        self._note(line)
                        continue
                    with contextlib.suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                        await self._deliver.send(SessionMessage(message))
        except OverflowError:
            self._lose(f"it sent a message of over {MESSAGE_BYTES:,} bytes")
        finally:
            self._read.set()
            self._broken.set()

    async def write(self) -> None:
        assert self._process.stdin is not None
        try:
            async for each in self._queued:
                line = json.dumps(each.message.model_dump(by_alias=True, exclude_unset=True))
                await self._process.stdin.send_all(f"{line}\n".encode())
        finally:
            self._queued.close()
            self._written.set()
            self._broken.set()

    async def log(self) -> None:
        assert self._process.stderr is not None
        stream = Lines(self._process.stderr)
        while not self._logged.is_set():
            with contextlib.suppress(OverflowError):
                async for lines in stream:
                    for line in lines:
                        self._note(line)
                self._logged.set()

    def _note(self, line: bytes) -> None:
        said = _log_line(line, self._name, self._secrets)
        # Node follows an error with its stack, which would push the message out.
        if said and not said.startswith("at "):
            self._last_words = f"{self._last_words} {said}"[-500:]

    async def watch(self) -> None:
        async def exited() -> None:
            await self._process.wait()
            self._broken.set()

        async with trio.open_nursery() as nursery:
            nursery.start_soon(exited)
            await self._broken.wait()
            nursery.cancel_scope.cancel()
        with trio.move_on_after(0.5):  # its last answers and its reason may still be in the pipes
            await self._read.wait()
            await self._logged.wait()
            await self._process.wait()
        code = self._process.returncode
        how = "it closed the connection" if code is None else f"it exited with status {code}"
        self._lose(f"{how}, after writing:{self._last_words}" if self._last_words else how)
        self._deliver.close()

    async def stop(self) -> None:
        process = self._process
        assert process.stdin is not None and process.stdout is not None and process.stderr is not None
        for stream in self.streams:
            stream.close()
        with trio.move_on_after(_GRACE, shield=True):
            await self._written.wait()
            await process.stdin.aclose()
            await process.wait()
        for number, seconds in ((signal.SIGTERM, _GRACE), (signal.SIGKILL, 0.5)):
            with trio.move_on_after(seconds, shield=True):
                await self._signal_group(number)
        self._deliver.close()
        for pipe in (process.stdin, process.stdout, process.stderr):
            with trio.CancelScope(shield=True):  # closing a pipe never waits
                await pipe.aclose()

    async def _signal_group(self, number: int) -> None:
        """Signal the server and all that it started, and wait until they are gone."""
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, number)
            await self._process.wait()
            while True:
                os.killpg(self._process.pid, 0)
                await trio.sleep(0.02)


class Lines:
    """A pipe's whole lines, a batch at a time. Raises `OverflowError` for one that is too long."""

    def __init__(self, stream: trio.abc.ReceiveStream) -> None:
        self._stream = stream
        self._rest = bytearray()

    def __aiter__(self) -> Lines:
        return self

    async def __anext__(self) -> list[bytes]:
        chunk = await self._stream.receive_some() or (b"\n" if self._rest else b"")
        if not chunk:
            raise StopAsyncIteration
        self._rest += chunk
        if len(self._rest) > MESSAGE_BYTES:
            self._rest.clear()
            raise OverflowError
        if b"\n" not in chunk:
            return []
        *lines, rest = bytes(self._rest).split(b"\n")
        self._rest = bytearray(rest)
        return lines


def _message(line: bytes) -> types.JSONRPCMessage | None:
    """None for a stray line, such as a banner. A malformed answer fails its request, which would else hang."""
    raw: Any = None
    try:
        # Python can switch to another thread only while the decoder is in a hook that is written in Python.
        raw = json.loads(line.decode("utf-8-sig", errors="replace"), object_hook=lambda found: found)
        return types.jsonrpc_message_adapter.validate_python(raw, by_name=False)
    except (ValueError, RecursionError):
        return _failed_answer(raw)


def _failed_answer(raw: object) -> types.JSONRPCError | None:
    match raw:
        case {"method": _} | {"id": bool()}:
            return None
        case {"jsonrpc": _, "id": int() | str() as id}:
            error = types.ErrorData(code=types.PARSE_ERROR, message="its answer is malformed")
            return types.JSONRPCError(jsonrpc="2.0", id=id, error=error)
    return None
