"""What one runtime's actors and handles have in common."""

from __future__ import annotations

import secrets
import weakref
from typing import Any

import trio

from ..._core.data.errors import InvalidArguments, NotFound
from ..._core.data.events import Channel
from ..._define.agent import Agent
from ..effects.assignment import Services
from ..effects.live import Live
from ..store.store import Store


class Environment:
    def __init__(self, store: Store, services: Services) -> None:
        self.store = store
        self.services = services
        self.limits = services.limits
        self.run_slots = trio.CapacityLimiter(self.limits.awake_runs)
        #: Marks the runs that this runtime starts or resumes by id.
        self.origin = secrets.token_hex(6)
        self.closed_channels: tuple[Channel, ...] = ()
        self.agents: dict[str, Agent[Any]] = {}
        self._lives: weakref.WeakValueDictionary[tuple[str, int], Live] = weakref.WeakValueDictionary()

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
