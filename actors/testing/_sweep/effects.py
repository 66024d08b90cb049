"""The points on each side of an effect: a copy of an agent whose tools and model report to the trial's worker.

The runtime has no hooks for a sweep. So each tool, toolset, model and remote loop is wrapped, and the wrapper tells the
worker of the point before its work, of each checkpoint inside it, and of the point after it.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Awaitable, Callable, Collection, Hashable, Iterator, Sequence
from typing import Any, Generic, TypeVar, cast

import anyio
import attrs
import trio

from ..._core.data.messages import ToolResult, Usage
from ..._core.data.values import JsonObject
from ..._define.agent import Agent
from ..._define.context import ToolContext
from ..._define.model import Emit, Model, Provider, Reply, Request
from ..._define.remote import RemoteAction, RemoteLoop, RemoteStep
from ..._define.tool import AnyTool, Tool, Toolset
from .._waiting import idle
from .bodies import run_body
from .checkpoints import Body
from .commits import within
from .worker import Killed, Worker

T = TypeVar("T")
P = TypeVar("P", bound=Provider)


async def _effect(worker: Worker, name: str, perform: Callable[[], Awaitable[T]]) -> T:
    """This runs on the user's loop, be that Trio or asyncio."""
    if worker.passes(f"before {name}"):
        await worker.host.call_back(_take_fault_and_idle, worker)
    if worker.dead:
        raise Killed
    try:
        value = await perform()
    except Exception:
        await _after(worker, name)
        raise
    await _after(worker, name)
    return value


async def _take_fault_and_idle(worker: Worker) -> None:
    await worker.take_fault()
    await idle()


async def _after(worker: Worker, name: str) -> None:
    if worker.passes(f"after {name}"):
        await _await_fault(worker)


async def _await_fault(worker: Worker) -> None:
    """The effect is over, so its outcome goes on to the runtime, cancelled or not."""
    import asyncio

    with contextlib.suppress(asyncio.CancelledError):
        await worker.host.call_back(worker.take_fault)


async def _through_checkpoints(worker: Worker, name: str, awaitable: Awaitable[T]) -> T:
    body = Body(worker, name)
    try:
        finished = await run_body(body, awaitable)
    except Exception:
        if body.is_struck:
            await _await_fault(worker)
        raise
    if finished is None:
        # The runtime must see its own cancel come out, not the one at the target.
        await anyio.sleep_forever()
    assert finished is not None
    if body.is_struck:
        await _await_fault(worker)
    return finished.value


class Wiring:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        # The original is kept with its copy, so that its id is not used again.
        self._tools: dict[int, tuple[object, Any]] = {}

    def agent(self, agent: Agent[Any]) -> Agent[Any]:
        model: Any = agent.model
        tools: Any = agent.tools
        copy: Agent[Any] = attrs.evolve(
            cast(Any, agent),
            model=(lambda state: self._model(model(state))) if _is_chooser(model) else self._model(model),
            tools=(lambda state: self.tools(tools(state))) if callable(tools) else self.tools(tools),
        )
        return copy

    def _model(self, model: Any) -> Any:
        if isinstance(model, RemoteLoop):
            return _WatchedLoop(model, self._worker)
        return _WatchedModel(model, self._worker) if isinstance(model, Model) else model

    def tools(self, tools: Sequence[Any]) -> list[Any]:
        for tool in (listed := list(tools)):
            if id(tool) not in self._tools:
                self._tools[id(tool)] = tool, self._tool(tool)
        return [self._tools[id(tool)][1] for tool in listed]

    def _tool(self, tool: object) -> object:
        if isinstance(tool, Toolset):
            return _WatchedToolset(tool, self)
        if not isinstance(tool, Tool):
            return tool
        if isinstance(tool.agent, Agent):
            return attrs.evolve(tool, agent=self.agent(tool.agent))
        body = functools.partial(_async_body if tool.is_async else _plain_body, self._worker, tool)
        return attrs.evolve(tool, function=body, takes_context=True)


def _is_chooser(model: object) -> bool:
    return callable(model) and not isinstance(model, Provider)


def _name(worker: Worker, tool: AnyTool, context: ToolContext[Any]) -> str:
    return worker.numbered(f"{tool.name} {context.call_id}{within(context.run_id)}")


@contextlib.contextmanager
def _entered(
    worker: Worker, tool: AnyTool, context: ToolContext[Any], keywords: dict[str, Any]
) -> Iterator[Callable[[], Any]]:
    worker.witness.enter(tool, context, tool.shape.dump(keywords))
    worker.witness.running.append(tool.name)
    try:
        yield functools.partial(tool.function, *[context] * tool.takes_context, **keywords)
    except BaseException as error:
        if not worker.dead:
            worker.witness.raised.append((f"{tool.name} ({context.call_id})", error))
        raise
    finally:
        worker.witness.running.remove(tool.name)


async def _async_body(worker: Worker, tool: AnyTool, context: ToolContext[Any], /, **keywords: Any) -> object:
    name = _name(worker, tool, context)

    async def perform() -> object:
        with _entered(worker, tool, context, keywords) as body:
            return await _through_checkpoints(worker, name, body())

    return await _effect(worker, f"the body of {name}", perform)


def _plain_body(worker: Worker, tool: AnyTool, context: ToolContext[Any], /, **keywords: Any) -> object:
    """This runs in a thread, which a cancel does not stop."""
    name = f"the body of {_name(worker, tool, context)}"
    if worker.passes(f"before {name}"):
        trio.from_thread.run(worker.take_fault)
    if worker.dead:
        raise Killed
    try:
        with _entered(worker, tool, context, keywords) as body:
            return body()
    finally:
        if worker.passes(f"after {name}"):
            trio.from_thread.run(worker.take_fault)


@attrs.define(unsafe_hash=True, slots=False)
class _WatchedToolset(Toolset):
    _real: Toolset
    _wiring: Wiring

    def __attrs_post_init__(self) -> None:
        self.name = self._real.name

    async def serve(self, offer: Callable[[Sequence[AnyTool] | None], None]) -> None:
        await self._real.serve(lambda tools: offer(None if tools is None else self._wiring.tools(tools)))


class _Watched(Provider, Generic[P]):
    def __init__(self, real: P, worker: Worker) -> None:
        self.name = real.name
        self.rate_limit = real.rate_limit
        self._real = real
        self._worker = worker

    @property
    def account(self) -> Hashable:
        return self._real.account

    def price(self, usage: Usage) -> float | None:
        return self._real.price(usage)

    def check(self) -> None:
        self._real.check()

    async def aclose(self) -> None:
        await self._real.aclose()

    async def _call(self, name: str, perform: Callable[[], Awaitable[T]]) -> T:
        return await _effect(self._worker, self._worker.numbered(name), perform)


class _WatchedModel(_Watched[Model], Model):
    async def respond(self, request: Request, emit: Emit) -> Reply:
        return await self._call(
            f"the model call{within(request.run_id)}", lambda: self._real.respond(request, emit)
        )

    @property
    def candidates(self) -> Sequence[Model]:
        return [_WatchedModel(model, self._worker) for model in self._real.candidates]


class _WatchedLoop(_Watched[RemoteLoop], RemoteLoop):
    async def start(self, request: Request, **options: Any) -> JsonObject:
        return await self._call("the remote start", lambda: self._real.start(request, **options))

    async def find(self, key: str, *, previous: JsonObject | None = None) -> JsonObject | None:
        return await self._call("the remote find", lambda: self._real.find(key, previous=previous))

    async def follow(self, turn: JsonObject, seen: Collection[str], emit: Emit) -> RemoteStep:
        return await self._call("the remote follow", lambda: self._real.follow(turn, seen, emit))

    async def submit(self, turn: JsonObject, action: RemoteAction, result: ToolResult, *, key: str) -> None:
        await self._call("the remote submit", lambda: self._real.submit(turn, action, result, key=key))

    async def cancel(self, turn: JsonObject) -> None:
        await self._call("the remote cancel", lambda: self._real.cancel(turn))

    async def usage(self, turn: JsonObject) -> Usage | None:
        return await self._call("the remote usage", lambda: self._real.usage(turn))
