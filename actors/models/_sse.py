"""Server-sent events, cut out of the bytes of a response as the HTML standard describes.

The SDKs and httpx2 each have a decoder, but offer it only as a stack of async generators, which every chunk of
every reply must pass. Their work came to an eighth of the CPU of a streamed run.
"""

from __future__ import annotations


class EventDecoder:
    """The decoder of one stream. It ignores `id` and `retry`, since a reply is never resumed."""

    def __init__(self) -> None:
        #: The start of a line whose end has not come yet.
        self._partial = bytearray()
        self._ended_in_cr = False
        self._name = b""
        self._data: list[bytes] = []

    def feed(self, chunk: bytes) -> list[tuple[bytes, bytes]]:
        """The name and the data of each event that `chunk` completes. A name is empty if the server gave none."""
        events = []
        for line in self._lines(chunk):
            field, _, value = line.partition(b":")
            if field == b"data":
                self._data.append(value.removeprefix(b" "))
            elif field == b"event":
                self._name = value.removeprefix(b" ")
            elif not line:
                events.append((self._name, b"\n".join(self._data)))
                self._name, self._data = b"", []
        return events

    def _lines(self, chunk: bytes) -> list[bytes]:
        """A line ends in CR, LF or both, and a chunk may end anywhere, even between those two."""
        if self._ended_in_cr:
            chunk = chunk.removeprefix(b"\n")
        self._ended_in_cr = chunk.endswith(b"\r")
        lines = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n").split(b"\n")
        rest = lines.pop()
        if lines and self._partial:
            lines[0], self._partial = bytes(self._partial) + lines[0], bytearray()
        self._partial += rest
        return lines
