"""What one runtime's actors have in common."""

from __future__ import annotations

import contextlib
import contextvars
import secrets
import threading
import weakref
from collections.abc import Awaitable, Callable
from typing import Any

import trio

from .._core.errors import InvalidArguments, NotFound
from .._core.events import Channel
from .._core.limits import Limits
from .._core.state import Call, State
from .._define.agent import Agent
from .._define.host import Host, Observer
from .._define.model import Provider
from .alarms import Alarms
from .ledger import Ledger
from .live import Live
from .observing import observed
from .slots import Slots
from .throttle import Throttle
from .toolbox import Toolbox

_UNOBSERVED = contextlib.nullcontext()


class Environment:
    def __init__(
        self,
        ledger: Ledger,
        nursery: trio.Nursery,
        limits: Limits,
        deps: object,
        host: Host,
        observer: Observer | None,
    ) -> None:
        self.ledger = ledger
        self.limits = limits
        self.clock = trio.lowlevel.current_clock().current_time
        self.thread = threading.get_ident()
        self.token = trio.lowlevel.current_trio_token()
        self.deps = deps
        self.host = host
        self.observer = observer
        #: Marks the runs that this runtime starts or resumes by id.
        self.origin = secrets.token_hex(6)
        self.closed_channels: tuple[Channel, ...] = ()
        self.agents: dict[str, Agent[Any]] = {}
        self.toolbox = Toolbox(limits, self.spawn)
        self.alarms = Alarms()
        self.throttle = Throttle()
        self.tool_slots = Slots(limits.concurrent_tools)
        self.model_slots = Slots(limits.concurrent_models)
        #: One provider of each account that was used, to close on exit.
        self.providers: dict[object, Provider] = {}
        self._lives: weakref.WeakValueDictionary[tuple[str, int], Live] = weakref.WeakValueDictionary()
        self.nursery = nursery
        self._context = contextvars.copy_context()

    def spawn(self, function: Callable[..., Awaitable[object]], *args: object) -> None:
        """Start a task that has the context variables of `open_runtime`, whoever asks for it."""
        self._context.run(self.nursery.start_soon, function, *args)

    def register(self, agent: Agent[Any] | str) -> Agent[Any]:
        if isinstance(agent, str):
            if agent not in self.agents:
                raise NotFound(f"this runtime has no agent {agent!r}: pass it in agents=")
            return self.agents[agent]
        if not isinstance(agent, Agent):
            raise TypeError(f"expected an actors.Agent, not {agent!r:.80}")
        known = self.agents.setdefault(agent.name, agent)
        if known is not agent and known != agent:
            raise InvalidArguments(
                f"this runtime has another agent named {agent.name!r}: rename one, or make the model, tools "
                "or instructions of a single agent a function of the run's state"
            )
        return known

    def live(self, run_id: str, identity: int) -> Live:
        """Kept for as long as the run's actor or one of its streams holds it."""
        live = self._lives.get((run_id, identity))
        if live is None:
            live = self._lives[run_id, identity] = Live(self.limits.stream_buffer)
        return live

    def used(self, provider: Provider) -> None:
        if type(provider).aclose is not Provider.aclose and len(self.providers) < self.limits.awake_runs:
            self.providers.setdefault((type(provider), provider.account), provider)

    def working(self, state: State, work: Call | Provider) -> contextlib.AbstractContextManager[object]:
        return _UNOBSERVED if self.observer is None else observed(self.observer, state, work)
