"""What one runtime's actors have in common."""

from __future__ import annotations

import contextlib
import contextvars
import logging
import secrets
import threading
import weakref
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, cast

import trio

from .._core.errors import InvalidArguments, NotFound
from .._core.events import Channel
from .._core.limits import Limits
from .._core.messages import ToolCall
from .._core.state import Call, State
from .._core.values import copied
from .._core.view import RunState
from .._define.agent import Agent
from .._define.host import Host, Observer
from .._define.model import Model, Provider
from .._define.remote import RemoteLoop
from .ledger import Ledger
from .live import Live
from .slots import Slots
from .throttle import Throttle
from .toolbox import Toolbox

logger = logging.getLogger("actors")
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
        self.throttle = Throttle()
        self.tool_slots = Slots(limits.concurrent_tools)
        self.model_slots = Slots(limits.concurrent_models)
        #: One provider of each account that was used, to close on exit.
        self.providers: dict[object, Provider] = {}
        self._lives: weakref.WeakValueDictionary[str, Live] = weakref.WeakValueDictionary()
        self._nursery = nursery
        self._context = contextvars.copy_context()

    def spawn(self, function: Callable[..., Awaitable[object]], *args: object) -> None:
        """Start a task that has the context variables of `open_runtime`, whoever asks for it."""
        self._context.run(self._nursery.start_soon, function, *args)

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

    def live(self, run_id: str) -> Live:
        """Kept for as long as the run's actor or one of its streams holds it."""
        live = self._lives.get(run_id)
        if live is None:
            live = self._lives[run_id] = Live(self.limits.stream_buffer)
        return live

    def used(self, provider: Provider) -> None:
        if type(provider).aclose is not Provider.aclose and len(self.providers) < self.limits.awake_runs:
            self.providers.setdefault((type(provider), provider.account), provider)

    def working(self, state: State, work: Call | Provider) -> contextlib.AbstractContextManager[object]:
        return _UNOBSERVED if self.observer is None else _observed(self.observer, state, work)


@contextlib.contextmanager
def observing() -> Iterator[None]:
    """An observer's fault must not reach the run that it watches."""
    try:
        yield
    except Exception:
        logger.exception("the observer failed")


@contextlib.contextmanager
def _observed(observer: Observer, state: State, work: Call | Provider) -> Iterator[None]:
    shown = ToolCall(work.name, copied(work.arguments), work.call_id) if isinstance(work, Call) else work
    stack = contextlib.ExitStack()
    with observing():
        stack.enter_context(observer.working(RunState(state), cast("ToolCall | Model | RemoteLoop", shown)))
    try:
        yield
    except BaseException as error:
        with observing():
            stack.__exit__(type(error), error, error.__traceback__)
        raise
    with observing():
        stack.close()
