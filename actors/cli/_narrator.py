"""A run as it happens: its text on stdout, and what its tools do on stderr."""

from __future__ import annotations

import contextlib
import datetime
from collections import deque
from collections.abc import Iterator

from actors import events
from actors.messages import Progress, TextDelta, TextReset

from ._display import brief, brief_result, when
from ._terminal import note, note_lines, out_prose

_MAX_HELD = 1000


class Narrator:
    def __init__(self, *, text: bool) -> None:
        self._text = text
        self._mid_line = False
        self._held: deque[str] | None = None

    def tell(self, item: object, tool: str, depth: int) -> None:
        """`tool` names the call that `item` is about. A sub-agent's text is left to its result."""
        if isinstance(item, TextDelta):
            if self._text and not depth and item.text:
                out_prose(item.text)
                self._mid_line = not item.text.endswith("\n")
            return
        if isinstance(item, events.ModelCalled | events.RunEnded | TextReset):
            self.end_line()
        if (line := _line(item, tool)) is not None and (self._text or not isinstance(item, TextReset)):
            self.end_line()
            (note if self._held is None else self._held.append)("  " * depth + line)

    def end_line(self) -> None:
        if self._mid_line:
            self._mid_line = False
            out_prose("\n")

    @contextlib.contextmanager
    def holding(self) -> Iterator[None]:
        """Keep lines back, so that nothing comes between a prompt and its reply."""
        self.end_line()
        held = self._held = deque(maxlen=_MAX_HELD)
        try:
            yield
        finally:
            self._held = None
            note_lines(held)


def _line(item: object, tool: str) -> str | None:
    match item:
        case events.RunStarted(queued=queued):
            return f"run {item.run_id}: {'queued until its session is free' if queued else 'started'}"
        case events.ToolStarted():
            return f"> {tool} {brief(item.arguments)}"
        case events.ToolCompleted():
            return f"< {tool} {brief_result(item)}"
        case events.ToolDenied():
            return f"< {tool} was denied: {item.reason}"
        case events.TimerSet(expires_at=int(due)):
            return f". {tool} sleeps until {when(datetime.datetime.fromtimestamp(due / 1000, datetime.UTC))}"
        case events.ModelFailed():
            return f"! the model call failed: {item.error}"
        case events.FinishRejected():
            return f"! that answer was rejected: {item.reason}"
        case TextReset():
            return "! disregard the unfinished text above"
        case Progress():
            amount = "/".join(f"{number:g}" for number in (item.done, item.total) if number is not None)
            return " ".join(filter(None, (f". {tool}", amount, item.message)))
    return None
