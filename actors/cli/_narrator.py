"""A run as it happens: its text on stdout, and what its tools do on stderr."""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Iterator

from actors import events
from actors.messages import BackgroundResult, Message, Progress, TextDelta, TextReset

from ._display import brief, brief_result, compaction, when_ms
from ._terminal import note, note_lines, out_prose

_MAX_HELD = 1000


class Narrator:
    def __init__(self, *, text: bool) -> None:
        self._text = text
        self._mid_line = False
        self._held: deque[str] | None = None
        self._held_text: list[str] = []
        self._dropped = 0

    def tell(self, item: object, tool: str, depth: int) -> None:
        """`tool` names the call that `item` is about. A sub-agent's text is left to its result."""
        if isinstance(item, TextDelta):
            if self._text and not depth and item.text:
                self._write(item.text)
                self._mid_line = not item.text.endswith("\n")
            return
        if not depth and isinstance(item, events.ModelCalled | events.RunEnded | TextReset):
            self.end_line()
        if (line := _line(item, tool)) is not None and (self._text or not isinstance(item, TextReset)):
            self.end_line()
            self._dropped += self._held is not None and len(self._held) == _MAX_HELD
            (note if self._held is None else self._held.append)("  " * depth + line)

    def end_line(self) -> None:
        if self._mid_line:
            self._mid_line = False
            self._write("\n")

    def _write(self, text: str) -> None:
        (out_prose if self._held is None else self._held_text.append)(text)

    @contextlib.contextmanager
    def holding(self) -> Iterator[None]:
        """Keep lines and text back, so that nothing comes between a prompt and its reply."""
        self.end_line()
        held = self._held = deque(maxlen=_MAX_HELD)
        try:
            yield
        finally:
            self._held = None
            if self._dropped:
                note(f". ({self._dropped:,} earlier lines are left out: `actors show` has them)")
                self._dropped = 0
            note_lines(held)
            out_prose("".join(self._held_text))
            self._held_text.clear()


def _line(item: object, tool: str) -> str | None:
    match item:
        case events.RunStarted(parent=parent) if parent is not None and parent.in_background:
            return f"run {item.run_id}: started in the background"
        case events.RunStarted(prompt=Message(content=[BackgroundResult(), *_] as parts)):
            names = ", ".join(part.name for part in parts if isinstance(part, BackgroundResult))
            return f"run {item.run_id}: started by the outcome of {names}"
        case events.OutcomeArrived(result=result):
            return f". the outcome of {result.name} has arrived"
        case events.HistoryCompacted():
            return f". the conversation was shortened for the model: {compaction(item)}"
        case Progress(dropped=True):
            return f". {tool} (some of its progress was missed)"
        case events.RunStarted(queued=queued):
            return f"run {item.run_id}: {'queued until its session is free' if queued else 'started'}"
        case events.ToolStarted():
            return f"> {tool} {brief(item.arguments)}"
        case events.ToolCompleted():
            return f"< {tool} {brief_result(item)}"
        case events.VoteCast():
            return f". {item.by} voted for {item.record_id}"
        case events.ToolDenied():
            return f"< {tool} was denied: {item.reason}"
        case events.TimerSet(expires_at=int(due)):
            return f". {tool} sleeps until {when_ms(due)}"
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
