"""A model on loopback that streams in both APIs. It has its own process, so its CPU is nobody's figure.

It calls the tool `steps` times, and then sends the answer in `chunks` pieces, `gap_ms` apart. It refuses a
request that lacks a tool or an earlier message. It prints its port, and ends when its input does.

If it is `stamped`, each piece ends with the time of its sending by `time.monotonic`, which all processes share.
"""

import asyncio
import re
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import orjson

from .talk import EARLIER, MODEL, TOOLS, pieces
from .work import ARGUMENTS, RESULT, TOOL

#: Finds the time in a stamped piece.
STAMP = r"<([\d.]+)>"

_STREAM = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
_REFUSAL = b"HTTP/1.1 400 Bad Request\r\ncontent-length: %d\r\n\r\n%b"


@contextmanager
def serving(**script):
    """Start the server's process, and give its port."""
    command, pipe = [sys.executable, "-m", __name__, orjson.dumps(script)], subprocess.PIPE
    with subprocess.Popen(command, cwd=Path(__file__).parent.parent, stdin=pipe, stdout=pipe) as process:
        yield int(process.stdout.readline())


def _framed(event):
    return b"%x\r\n%b\r\n" % (len(event), event)


class Chat:
    """Each method gives the bytes of some events."""

    def _event(self, **fields):
        chunk = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": MODEL}
        return _framed(b"data: %b\n\n" % orjson.dumps(chunk | fields))

    def _delta(self, delta, finish=None):
        return self._event(choices=[{"index": 0, "delta": delta, "finish_reason": finish}])

    def call(self, call_id, arguments):
        function = {"name": TOOL, "arguments": arguments}
        call = {"index": 0, "id": call_id, "type": "function", "function": function}
        return self._delta({"role": "assistant", "tool_calls": [call]}) + self.end("tool_calls")

    def begin(self):
        return self._delta({"role": "assistant", "content": ""})

    def text(self, piece):
        return self._delta({"content": piece})

    def end(self, reason="stop"):
        usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
        return self._delta({}, reason) + self._event(choices=[], usage=usage) + _framed(b"data: [DONE]\n\n")


class Messages:
    """The same as `Chat`, in Anthropic's format."""

    def _event(self, kind, **fields):
        return _framed(b"event: %b\ndata: %b\n\n" % (kind.encode(), orjson.dumps({"type": kind, **fields})))

    def _start(self, **block):
        message = {"id": "msg_1", "type": "message", "role": "assistant", "model": MODEL, "content": []}
        start = self._event(
            "message_start", message=message | {"usage": {"input_tokens": 100, "output_tokens": 1}}
        )
        return start + self._event("content_block_start", index=0, content_block=block)

    def _delta(self, **delta):
        return self._event("content_block_delta", index=0, delta=delta)

    def call(self, call_id, arguments):
        start = self._start(type="tool_use", id=call_id, name=TOOL, input={})
        return start + self._delta(type="input_json_delta", partial_json=arguments) + self.end("tool_use")

    def begin(self):
        return self._start(type="text", text="")

    def text(self, piece):
        return self._delta(type="text_delta", text=piece)

    def end(self, reason="end_turn"):
        delta = self._event("message_delta", delta={"stop_reason": reason}, usage={"output_tokens": 10})
        return self._event("content_block_stop", index=0) + delta + self._event("message_stop")


class Model:
    def __init__(self, *, api, messages, steps, chunks, gap_ms, stamped=False):
        self._format = Chat() if api == "chat" else Messages()
        self._wanted, self._steps, self._gap = (TOOLS, messages), steps, gap_ms / 1000
        self._pieces = pieces(chunks)
        self._chunks = [self._format.text(piece) for piece in self._pieces]
        self._send_text = self._send_stamped if stamped else self._send_plain

    async def reply(self, body, write):
        found = len(orjson.loads(body).get("tools", ())), body.count(EARLIER.encode())
        if found != self._wanted:
            said = f"tools and earlier messages: expected {self._wanted}, found {found}".encode()
            write(_REFUSAL % (len(said), said))
            return
        if (step := body.count(RESULT.encode())) < self._steps:
            order = re.findall(rb"Refund order (\w+)", body)[-1].decode()
            arguments = orjson.dumps(ARGUMENTS | {"order": order}).decode()
            write(_STREAM + self._format.call(f"call_{order}_{step}", arguments) + _framed(b""))
            return
        write(_STREAM + self._format.begin())
        await self._send_text(write)
        write(self._format.end() + _framed(b""))

    async def _send_plain(self, write):
        for chunk in self._chunks:
            await asyncio.sleep(self._gap)
            write(chunk)

    async def _send_stamped(self, write):
        """It keeps to a timetable, so that the stamps show how far it has fallen behind."""
        began = time.monotonic()
        for number, piece in enumerate(self._pieces):
            await asyncio.sleep(began + number * self._gap - time.monotonic())
            write(self._format.text(f"{piece}<{time.monotonic():.4f}>"))


async def _answer(model, reader, writer):
    with suppress(asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
        while head := await reader.readuntil(b"\r\n\r\n"):
            length = int(re.search(rb"content-length: *(\d+)", head.lower())[1])
            await model.reply(await reader.readexactly(length), writer.write)
    writer.close()


async def _serve(model):
    server = await asyncio.start_server(partial(_answer, model), "127.0.0.1", 0, backlog=1024)
    print(server.sockets[0].getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    asyncio.run(_serve(Model(**orjson.loads(sys.argv[1]))))
