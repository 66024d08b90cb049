"""A call whose body its caller runs, as the run's actor and its children see it.

The body belongs to another framework, and needs the task and the context variables of whoever called
`runtime.guard`. So the gate and the tool actor work as ever, but where the tool actor would enter a body, it sends
the caller a `CallerTurn` and waits. The caller enters the body in its own task, inside the turn's cancel scope. The
tool actor holds that scope, and cancels it when it is itself cancelled. So a cancel of the run reaches the body,
and the tool actor still ends only after it.

An actor serves one caller, and gives it one turn at most. It takes no slots: the work is in a task that exists
already, and a body may itself be an agent whose calls are guarded, which would then wait for their own caller.
"""

from __future__ import annotations

import enum
import inspect
from collections.abc import Awaitable, Callable
from typing import TypeAlias

import attrs
import trio

from ..._core.data.errors import OutcomeUnknown
from ..._core.data.events import Effect
from ..._core.data.frozen import changed
from ..._core.data.messages import ToolResult
from ..._core.data.values import JsonObject, copied
from ..._core.decide.calls import NeverEntered, Paused, Returned
from ..._core.decide.change import Command
from ..._core.fold.call import Call
from ..._define.schema.shape import Shape
from ..._define.tool import AnyTool, Tool, Tools
from ..channels import tell
from .assignment import Assignment
from .reports import Invocation
from .tool_actor import ToolActor
from .user_code import is_cancelled, leaves

Body: TypeAlias = Callable[[JsonObject], Awaitable[object]]


class CallerTurn:
    """The right to enter the body once. The caller's task calls `take`, and the tool actor's `outcome`."""

    def __init__(self, arguments: JsonObject) -> None:
        self._arguments = arguments
        self._scope = trio.CancelScope()
        #: Set once the body has been left, and once it is known that the caller will say no more.
        self._left, self._settled = trio.Event(), trio.Event()
        self.was_entered = False
        self._value: list[object] = []
        self.error: Exception | None = None

    @trio.lowlevel.enable_ki_protection
    async def take(self, body: Body) -> None:
        """If the caller is cancelled inside the body, it must cancel the run and then call `give_up`."""
        try:
            with self._scope:
                await trio.lowlevel.checkpoint_if_cancelled()
                self.was_entered = True
                try:
                    self._value = [await _unprotected(body, self._arguments)]
                except Exception as error:
                    # If it broke while it was being stopped, the exception says nothing of its effect.
                    await trio.lowlevel.checkpoint_if_cancelled()
                    self.error = error
            self._settled.set()
        finally:
            self._left.set()

    def give_up(self) -> None:
        self._settled.set()

    async def outcome(self) -> object:
        """What the body returned or raised. If cancelled, cancel the body and wait until it has unwound."""
        try:
            await self._settled.wait()
        except trio.Cancelled:
            self._scope.cancel()
            if self.was_entered:
                # The body is waited for as any tool's is: the run's end is stored without it after the grace.
                with trio.CancelScope(shield=True):
                    await self._left.wait()
            if not self._value:
                raise
        if self._value:
            return self._value[0]
        raise self.error or OutcomeUnknown("its caller was stopped")


@trio.lowlevel.disable_ki_protection
async def _unprotected(body: Body, arguments: JsonObject) -> object:
    value = body(arguments)
    return await value if inspect.isawaitable(value) else value


class NoTurn(enum.Enum):
    #: The gate has cleared the call, and the caller has no body to run.
    CLEARED = enum.auto()
    #: The actor has nothing for the caller, who finds out why from the log.
    LET_GO = enum.auto()


@attrs.frozen(kw_only=True)
class GuardCaller:
    """What a run's actor knows of the task that is asking to run its call."""

    address: trio.MemorySendChannel[CallerTurn | NoTurn]
    has_body: bool
    effect: Effect
    shape: Shape
    pauses: tuple[type[Exception], ...]

    def is_pause(self, error: BaseException) -> bool:
        return all(isinstance(one, self.pauses) for one in leaves(error))

    def tools(self, own: Tools, name: str) -> Tools:
        """A tool of the agent that has the call's name lends it its schema and its rules, but never its body."""
        tool: AnyTool | None = own.by_name.get(name)
        if tool is None:
            tool = Tool(function=_run_elsewhere, name="guarded", description="", shape=self.shape)
        guarded = changed(tool, function=_run_elsewhere, effect=self.effect, background=False, agent=None)
        return Tools({**own.by_name, name: guarded}, own.served)


def _run_elsewhere() -> None:
    raise TypeError("the body of a guarded call is run by its caller")


class GuardedAttempt(ToolActor):
    """The tool actor of a guarded call."""

    def __init__(
        self, assignment: Assignment, call: Call, invocation: Invocation, caller: GuardCaller
    ) -> None:
        super().__init__(assignment, call, invocation, None)
        self._caller = caller
        self._turn = CallerTurn(copied(call.arguments))

    async def _attempt(self) -> Command[object] | None:
        call, turn = self._call, self._turn
        try:
            command = await super()._attempt()
        except trio.Cancelled:
            command = None
        if turn.was_entered:
            return command
        if is_cancelled():
            return NeverEntered(call.call_id, call.attempt)
        return Paused(call.call_id, call.attempt, "its caller had left")

    async def _body(self) -> object:
        if not tell(self._caller.address, self._turn):
            self._turn.give_up()
        return await self._turn.outcome()

    async def _returned(self, value: object) -> Command[object]:
        if not isinstance(value, ToolResult):
            return await super()._returned(value)
        command = await super()._returned(value.content)
        if not isinstance(command, Returned) or command.result.is_error:
            return command
        images = command.result.images
        if value.images and isinstance(shown := await super()._returned(list(value.images)), Returned):
            images += shown.result.images
        return Returned(command.attempt, changed(command.result, is_error=value.is_error, images=images))

    def _raised(self, error: BaseException) -> Command[object]:
        if self._caller.is_pause(error):
            why = f"it raised {type(leaves(error)[0]).__name__}"
            return Paused(self._call.call_id, self._call.attempt, why, self._stop_clock())
        return super()._raised(error)
