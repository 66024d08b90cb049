"""Driving the command as a person or a script does."""

import json
import os
import select
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

SHOP = str(Path(__file__).with_name("shop.py"))
CLERK = f"{SHOP}:clerk"
PATIENCE = 60
#: Moves the cursor, sets the title, starts a control sequence, turns text around, and is not seen.
HOSTILE = "\x1b[2K\r\x1b]0;x\x07\x9b\u202e\u2066\u200b\u3164\U000e0041\x7f"


def calls(*pairs):
    """The prompt that makes the shop's agents call these."""
    return json.dumps(pairs)


PAY = calls(("pay", {"cents": 500}))


def effects():
    return Path("effects").read_text().splitlines() if Path("effects").exists() else []


def eventually(holds):
    give_up = time.monotonic() + PATIENCE
    while not holds():
        assert time.monotonic() < give_up
        time.sleep(0.02)


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    def refused(self, *phrases, code=2):
        """Assert that this is one line of error, which holds each phrase."""
        assert (self.code, self.out, self.err.count("\n")) == (code, "", 1), self
        assert self.err.startswith("actors: ")
        assert all(phrase in self.err for phrase in phrases), self.err


class Process:
    """Its stdin stays open. With `terminal`, its three streams are a pty."""

    def __init__(self, words, *, terminal=False):
        self.seen, self._matched = b"", 0
        if terminal:
            self._reading, far = os.openpty()
            self._writing, streams = os.dup(self._reading), (far, os.dup(far))
        else:
            (far, self._writing), (self._reading, output) = os.pipe(), os.pipe()
            streams = (far, output)
        command = [sys.executable, "-m", "actors", *words]
        self.popen = subprocess.Popen(command, stdin=streams[0], stdout=streams[1], stderr=streams[1])
        for descriptor in streams:
            os.close(descriptor)

    def _read(self):
        assert select.select([self._reading], [], [], PATIENCE)[0], self.seen
        try:
            chunk = os.read(self._reading, 65536)
        except OSError:  # how a pty ends
            return False
        self.seen += chunk
        return bool(chunk)

    def expect(self, text):
        """Wait for `text`, after whatever was expected last."""
        while (at := self.seen.find(text.encode(), self._matched)) < 0:
            assert self._read(), f"no {text!r} in {self.seen.decode()}"
        self._matched = at + len(text.encode())

    def type(self, text):
        os.write(self._writing, text.encode())

    def signal(self, number):
        self.popen.send_signal(number)

    def finish(self):
        while self._read():
            pass
        assert b"Traceback" not in self.seen, self.seen.decode()
        return self.popen.wait(PATIENCE)

    def close(self):
        self.popen.kill()
        self.popen.wait()
        os.close(self._reading)
        os.close(self._writing)
