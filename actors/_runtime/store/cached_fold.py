"""The latest fold of one log that this process knows, so that a log is not folded again for each use."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import Any

import trio

from ..._core.data.errors import DamagedLog, JournalError
from ..._core.fold.history import History
from ..signal import Signal

logger = logging.getLogger("actors")


class CachedFold:
    """It is only a cache: the store fills it, and keeps it for as long as someone has it pinned."""

    #: A `State`, a `Session` or a `StopLog`, or None if the log does not exist.
    state: Any = None
    #: The id of the commit that held the last event folded. It shows whether the log is still that log.
    commit_id = 0
    #: Roughly the bytes of memory that `state` takes.
    weight = 0
    #: For a session: what a model is sent of its first so many runs, so that the next need not read them again.
    history: History | None = None
    runs_joined = 0
    #: How often the log was found to have been made or deleted. A read that began before that is of no use.
    epoch = 0
    pins = 0
    #: Whether the log must be read before `state` is used, and how often it was said to have changed.
    is_stale = True
    news = 0
    #: Why the log cannot be folded past `state`.
    damage: DamagedLog | None = None
    #: While a commit to the log is on its way, the signal that its outcome is known.
    committed: Signal | None = None
    #: The queue of the decisions that have found such a commit in their way.
    turn: trio.Lock | None = None
    #: Why the run cannot go on here. Those who wait for it are told.
    fault: JournalError | None = None

    def __init__(self, log: str) -> None:
        self.log = log
        #: Called whenever any of the above has changed.
        self.watchers: list[Callable[[], None]] = []
        #: Held by whoever reads a long log, so that the others can go on from its fold. Brief ones have their own.
        self.reading: dict[bool, trio.Lock] = {}

    @property
    def is_brief(self) -> bool:
        return getattr(self.state, "is_brief", False)

    def notify(self) -> None:
        for watcher in self.watchers:
            watcher()

    def mark_stale(self) -> None:
        self.is_stale, self.news = True, self.news + 1

    def start_over(self) -> None:
        self.state, self.damage, self.weight, self.epoch = None, None, 0, self.epoch + 1
        self.history = None

    def report(self, fault: JournalError) -> None:
        """Tell those who wait for the run that it cannot go on for now."""
        if self.fault is None:
            logger.error("run %s cannot go on: %s", self.log, fault)
        self.fault = fault
        self.notify()

    def raise_fault(self) -> None:
        if self.fault is not None:
            raise type(self.fault)(*self.fault.args)

    def sound_state(self) -> Any:
        if self.damage is not None:
            error = DamagedLog(*self.damage.args)
            error.identity = self.damage.identity
            raise error
        return self.state
