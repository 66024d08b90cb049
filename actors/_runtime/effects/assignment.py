"""What a run's actor gives each of its children."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

import attrs
import trio

from ..._core.data.limits import Limits
from ..._core.fold.call import Call
from ..._core.fold.state import State
from ..._define.agent import Agent
from ..._define.host import Host, Observer
from ..._define.model import Provider
from .large_values import LargeValues
from .live import LiveItem
from .observing import observed
from .reports import Report
from .throttle import Throttle
from .tool_thread import AbandonedThreads
from .toolbox import Toolbox

_UNOBSERVED = contextlib.nullcontext()


@attrs.frozen(kw_only=True, eq=False)
class Services:
    """What one runtime offers to the children of all its runs. None of it holds any run's state."""

    limits: Limits
    deps: object
    host: Host
    observer: Observer | None
    toolbox: Toolbox
    tool_slots: trio.CapacityLimiter
    model_slots: trio.CapacityLimiter
    #: Starts a task that belongs to the runtime.
    spawn: Callable[..., None]
    throttle: Throttle = attrs.Factory(Throttle)
    abandoned: AbandonedThreads = attrs.Factory(AbandonedThreads)
    large: LargeValues = attrs.Factory(LargeValues)
    #: Held while a piece of a large result is copied.
    copying: trio.Lock = attrs.Factory(trio.Lock)
    #: One provider of each account that was used, to close on exit.
    providers: dict[object, Provider] = attrs.Factory(dict)

    def used(self, provider: Provider) -> None:
        if type(provider).aclose is not Provider.aclose and len(self.providers) < self.limits.awake_runs:
            self.providers.setdefault((type(provider), provider.account), provider)

    def working(self, state: State, work: Call | Provider) -> contextlib.AbstractContextManager[object]:
        return _UNOBSERVED if self.observer is None else observed(self.observer, state, work)


class Assignment(NamedTuple):
    services: Services
    agent: Agent[Any]
    #: The run as it was committed when the child was started. It never changes.
    state: State
    #: The run's mailbox, which always has room.
    reports: trio.MemorySendChannel[Report]
    #: Shows text or progress to those who watch the run. It takes the offset of a delta in its reply too.
    say: Callable[[int, LiveItem], None]
