"""The latest fold of one log that this process knows, so that a log is not folded again for each use."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from typing import Any

from ..._core.data.errors import DamagedLog, JournalError
from ..._core.data.log_names import is_session_log
from ..._core.fold.run import apply
from ..._core.fold.session import apply_to_session
from ..._core.format.rows import EventRow
from ..signal import Signal

logger = logging.getLogger("actors")


class CachedFold:
    """It is only a cache: the store fills it, and keeps it for as long as someone has it pinned."""

    __slots__ = ("commit_id", "committed", "fault", "is_stale", "log", "news", "pins", "state", "watchers")

    def __init__(self, log: str) -> None:
        self.log = log
        #: A `State` or a `Session`, or None if the log does not exist.
        self.state: Any = None
        #: The id of the commit that held the last event folded. It shows whether the log is still that log.
        self.commit_id = 0
        self.pins = 0
        #: Whether the log must be read before `state` is used, and how often it was said to have changed.
        self.is_stale = True
        self.news = 0
        #: While a commit to the log is on its way, the signal that its outcome is known.
        self.committed: Signal | None = None
        #: Why the run cannot go on here. Those who wait for it are told.
        self.fault: JournalError | None = None
        #: Called whenever any of the above has changed.
        self.watchers: list[Callable[[], None]] = []

    def notify(self) -> None:
        for watcher in self.watchers:
            watcher()

    def report(self, fault: JournalError) -> None:
        """Tell those who wait for the run that it cannot go on for now."""
        if self.fault is None:
            logger.error("run %s cannot go on: %s", self.log, fault)
        self.fault = fault
        self.notify()

    def raise_fault(self) -> None:
        if self.fault is not None:
            raise type(self.fault)(*self.fault.args)

    def fold(self, rows: Sequence[EventRow]) -> None:
        """Fold those of the rows that are new."""
        step: Any = apply_to_session if is_session_log(self.log) else apply
        state = self.state
        done = 0 if state is None else state.next_seq
        for row in rows:
            try:
                state = step(state, row.event()) if row.seq >= done else state
            except DamagedLog:
                raise
            except Exception as error:
                raise DamagedLog(
                    f"run {row.log}: event {row.seq} cannot be folded: {error!r:.200}"
                ) from error
        if state is not self.state:
            self.state, self.commit_id = state, rows[-1].commit_id
