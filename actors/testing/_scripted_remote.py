"""A provider-run loop that follows a script, in memory."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING, Literal

import attrs

from .._core.data.frozen import changed
from .._core.data.messages import NO_USAGE, Message, Text, TextDelta, ToolCall, ToolResult, Usage
from .._core.data.values import JsonObject, copied
from .._define.model import Emit, ModelError, Reply, Request
from .._define.remote import RemoteAction, RemoteLoop, RemoteStep
from ._scripted import play

if TYPE_CHECKING:
    from ._scripted import Turn


@attrs.define(eq=False)
class RemoteTurn:
    """A turn as the provider has it: from a user's message to the answer."""

    #: What the script is asked next, or was asked last.
    request: Request
    status: Literal["open", "completed", "cancelled"] = "open"
    #: The calls that the host was asked to make.
    calls: list[ToolCall] = attrs.Factory(list)
    #: The result that the provider took for each call, by the call's id.
    results: dict[str, ToolResult] = attrs.Factory(dict)
    #: Every result that was sent, repeats and late ones too.
    submitted: list[ToolResult] = attrs.Factory(list)
    usage: Usage = NO_USAGE
    _steps: list[RemoteStep] = attrs.field(factory=list, init=False, repr=False)

    def _unseen(self, seen: Collection[str]) -> RemoteStep | None:
        last = self._steps[-1] if self._steps else None
        return None if last is None or (last.actions and last.marks[0] in seen) else last

    def _next_request(self) -> Request:
        if not self._steps:
            return self.request
        last = self._steps[-1]
        calls = [action.call for action in last.actions]
        if missing := [call.name for call in calls if call.id not in self.results]:
            raise ModelError(f"the turn still waits for the result of {missing[0]}", retryable=True)
        said = Message("assistant", [Text(last.commentary), *calls] if last.commentary else [*calls])
        told = Message("user", [self.results[call.id] for call in calls])
        return changed(
            self.request, messages=(*self.request.messages, said, told), step=self.request.step + 1
        )

    def _record(self, request: Request, reply: Reply) -> RemoteStep:
        message = Message("assistant", tuple(reply.content))
        # A script may repeat an id or leave it out, but a provider's loop names each call once.
        numbered = enumerate(message.tool_calls, len(self.calls) + 1)
        calls = [ToolCall(call.name, copied(call.arguments), f"call_{number}") for number, call in numbered]
        self.request = request
        self.calls += calls
        self.usage += reply.usage or NO_USAGE
        self.status = "open" if calls else "completed"
        step = RemoteStep(
            status="waiting" if calls else "completed",
            actions=tuple(map(RemoteAction, calls)),
            commentary=message.text if calls else "",
            answer="" if calls else message.text,
            marks=(f"step:{len(self._steps)}",),
            usage=self.usage,
        )
        self._steps.append(step)
        return step


class ScriptedRemote(RemoteLoop):
    """`ScriptedModel`'s turns, played as by a provider that runs the loop. It needs no network.

    The object stands for the provider: keep it across restarts of the runtime. `started` shows what
    the provider saw, and grows with every run. Each step spends `usage`, which costs `cost_usd`.
    """

    name = "scripted-remote"

    def __init__(self, *turns: Turn, usage: Usage = NO_USAGE, cost_usd: float | None = None) -> None:
        if cost_usd and not usage.total_tokens:
            raise ValueError("a turn is billed by its tokens, so cost_usd= needs usage=")
        self._usage = usage
        self._cost = cost_usd
        self._script = turns
        self._turns: dict[str, RemoteTurn] = {}

    @property
    def started(self) -> list[RemoteTurn]:
        """The provider's turns, oldest first. Each has `status`, `calls`, `results`, `submitted`, `usage`."""
        return list(self._turns.values())

    @property
    def cancelled(self) -> list[RemoteTurn]:
        """Those that were stopped before their answer."""
        return [turn for turn in self._turns.values() if turn.status == "cancelled"]

    def price(self, usage: Usage) -> float | None:
        return self._cost and self._cost * usage.total_tokens / self._usage.total_tokens

    async def start(
        self, request: Request, *, key: str, previous: JsonObject | None = None, new_messages: int = 0
    ) -> JsonObject:
        if previous is not None:
            await self.cancel(previous)
        if key not in self._turns:
            self._turns[key] = RemoteTurn(changed(request, messages=tuple(request.messages)))
        return {"scripted": key}

    async def find(self, key: str, *, previous: JsonObject | None = None) -> JsonObject | None:
        return {"scripted": key} if key in self._turns else None

    async def follow(self, turn: JsonObject, seen: Collection[str], emit: Emit) -> RemoteStep:
        state = self._known(turn)
        if state.status == "cancelled":
            return RemoteStep(status="cancelled", usage=state.usage)
        if (step := state._unseen(seen)) is None:
            request = state._next_request()
            step = state._record(request, play(self._script, request, self._usage))
        if text := step.commentary or step.answer:
            emit(TextDelta(text))
        return step

    async def submit(self, turn: JsonObject, action: RemoteAction, result: ToolResult, *, key: str) -> None:
        state = self._known(turn)
        result = changed(result, id=action.call.id)
        state.submitted.append(result)
        if state.status == "open" and any(call.id == action.call.id for call in state.calls):
            state.results.setdefault(action.call.id, result)

    async def cancel(self, turn: JsonObject) -> None:
        if (state := self._get(turn)) is not None and state.status == "open":
            state.status = "cancelled"

    async def usage(self, turn: JsonObject) -> Usage | None:
        state = self._get(turn)
        return None if state is None else state.usage

    def _get(self, turn: JsonObject) -> RemoteTurn | None:
        return self._turns.get(turn.get("scripted", ""))

    def _known(self, turn: JsonObject) -> RemoteTurn:
        if (state := self._get(turn)) is None:
            raise ModelError(
                "this ScriptedRemote did not start the turn: keep one object across restarts",
                code="session_expired",
            )
        return state
