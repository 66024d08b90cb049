"""The file of an export: a header, an event a line, and a last line that counts them."""

from __future__ import annotations

import io
import json
from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO

from .._core.data.errors import ActorsError, InvalidArguments, LimitExceeded
from .._core.data.events import Event
from .._core.data.limits import MAX_NESTING
from .._core.data.values import JsonObject, plain
from .._core.format.codec import dump, load
from ._sql import FORMAT_VERSION

_FORMAT = "actors-export"


def _line(value: JsonObject) -> bytes:
    # ASCII survives any editor, terminal and pipe.
    return json.dumps(value, separators=(",", ":")).encode() + b"\n"


def header() -> bytes:
    return _line({"format": _FORMAT, "version": FORMAT_VERSION})


def body(events: Iterable[Event]) -> bytes:
    return b"".join(_line(dump(event)) for event in events)


def footer(events: int) -> bytes:
    return _line({"end": _FORMAT, "events": events})


def read_events(file: BinaryIO, max_bytes: int, tick: Callable[[int, int], None]) -> Iterator[Event]:
    """Raises `InvalidArguments`, naming the line, unless the file is one whole export."""
    lines = _objects(_text(file, max_bytes), tick)
    _check_header(next(lines, (1, {}))[1])
    for count, (number, fields) in enumerate(lines):
        if "end" in fields:
            if fields.get("events") != count:
                raise InvalidArguments(
                    f"line {number} counts {fields.get('events')!r:.20} events, and there are {count}: export it again"
                )
            if (extra := next(lines, None)) is not None:
                raise InvalidArguments(f"line {extra[0]} comes after the export's end: import one at a time")
            return
        try:
            event = load(plain(fields, MAX_NESTING))
        except ActorsError as error:
            raise InvalidArguments(
                f"line {number} was changed or damaged ({error}): export it again"
            ) from None
        yield event
    raise InvalidArguments("the export is cut short, as its last line is missing: export or copy it again")


def _text(file: BinaryIO, max_bytes: int) -> str:
    data = bytearray()
    while chunk := file.read(1 << 20):
        data += chunk
        if len(data) > max_bytes:
            raise LimitExceeded(
                f"the export is over the limit of {max_bytes:,} bytes: raise that, or export fewer sessions at a time"
            )
    try:
        # PowerShell's `>` writes UTF-16, and Notepad may add a byte order mark.
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise InvalidArguments(f"this is not an export: byte {error.start} is not UTF-8 text") from None


def _objects(text: str, tick: Callable[[int, int], None]) -> Iterator[tuple[int, JsonObject]]:
    done = 0
    for number, line in enumerate(io.StringIO(text, newline=""), 1):
        tick(done := done + len(line), len(text))
        if line.strip():
            try:
                fields = json.loads(line)
            except (ValueError, RecursionError) as error:
                why = getattr(error, "msg", "it is too deep or too long")
                raise InvalidArguments(
                    f"line {number} is not JSON ({why}): this is not an export, or it was cut short"
                ) from None
            if not isinstance(fields, dict):
                raise InvalidArguments(f"line {number} is not a JSON object: an export has one on each line")
            yield number, fields


def _check_header(fields: JsonObject) -> None:
    if fields.get("format") != _FORMAT or not isinstance(fields.get("version"), int):
        raise InvalidArguments(
            "this is not an export, as it lacks the first line that `actors export` writes"
        )
    # Events have only gained optional fields, so those of an earlier format are read as they are.
    if (version := fields.get("version")) not in range(1, FORMAT_VERSION + 1):
        raise InvalidArguments(
            f"the export has format {version!r:.20}, and this release reads format {FORMAT_VERSION}: "
            "upgrade trio-actors"
        )
