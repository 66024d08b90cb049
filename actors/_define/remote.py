"""What the runtime asks of a provider that runs the agent's loop itself."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import Literal

import attrs

from .._core.data.messages import ToolCall, ToolResult, Usage
from .._core.data.values import JsonObject
from .model import Emit, ModelError, Provider, Request


@attrs.frozen(slots=False)
class RemoteAction:
    """Something that a turn waits for. `call.id` is the provider's name for it, unique in the turn.

    If `approval` is None, the host runs `call` and submits its result. Otherwise the tool is the
    provider's own (an MCP server's, named `server.tool`), the host only says whether it may run, and
    `approval` is the provider's question. Such a call's arguments cannot be edited.
    """

    call: ToolCall
    approval: str | None = None


@attrs.frozen(slots=False, kw_only=True)
class RemoteStep:
    """What a turn did since the last step. Only `usage` covers the whole turn."""

    #: `waiting` comes with at least one action. The other three end the turn, and come with none.
    status: Literal["waiting", "completed", "failed", "cancelled"]
    actions: tuple[RemoteAction, ...] = ()
    #: What the model wrote on the way, apart from its answer.
    commentary: str = ""
    #: The final text of a turn that completed.
    answer: str = ""
    #: The ids of calls that the provider ran itself. None was, or will be, reported as an action.
    hosted_calls: tuple[str, ...] = ()
    #: Opaque marks for all of the above. Later calls of `follow` for this turn get them in `seen`.
    marks: tuple[str, ...] = ()
    #: All that the turn has spent so far, or None if the provider does not say.
    usage: Usage | None = None
    #: Why the turn failed, in words and as a code.
    error: str | None = None
    code: str | None = None


class ResultsMissing(ModelError):
    """The provider still asks for the results of `actions`, which were submitted. The runtime submits them again."""

    def __init__(self, actions: Sequence[RemoteAction]) -> None:
        names = ", ".join(action.call.name for action in actions)
        super().__init__(f"the provider has not taken the result of {names}", code="result_not_taken")
        self.actions = tuple(actions)


class RemoteLoop(Provider, ABC):
    """A provider that runs the loop, and asks the host for the results of its tools.

    A turn goes from a user's message to the answer. The runtime commits a key, calls `start`, and
    commits the `turn` that it returns: a small JSON object that only the adapter reads. It then calls
    `follow`, commits the step, submits a result for each of the step's actions, and follows again,
    until a step ends the turn.

    An adapter remembers nothing: any call may be made by a new process. Every method may be cancelled
    or repeated, ends in bounded time, and raises only `ModelError`. The runtime owns the retries.
    An adapter never logs the model's text, nor puts it in an error: a guardrail may withhold it.
    """

    @abstractmethod
    async def start(
        self, request: Request, *, key: str, previous: JsonObject | None = None, new_messages: int = 0
    ) -> JsonObject:
        """Start the turn that answers `request`, which holds the whole history, and return it.

        `key` is unique to this turn among all runs and journals. Repeated with the same arguments, as
        after a crash or a lost reply, `start` returns the same turn and bills nothing more.

        `previous` is the conversation's last turn, of this run or of an earlier one in its session. If
        it never ended it is cancelled first; a failure to do so is logged and stops nothing. A fork
        passes None, for that turn belongs to its source.

        `new_messages` counts the messages at the end of `request.messages` that came after the answer
        to `previous`. Where it can, the adapter sends only those, to the same conversation at the
        provider. With 0 it begins a new one from the whole history: pass that when the provider's copy
        differs from ours, as after a guardrail replaced an answer.
        """

    @abstractmethod
    async def find(self, key: str, *, previous: JsonObject | None = None) -> JsonObject | None:
        """The turn that `start` made with this `key` and `previous`, or None. It starts nothing.

        A run that is stopped between committing a key and committing its turn uses this to cancel and
        bill a turn whose reply it never saw.
        """

    @abstractmethod
    async def follow(self, turn: JsonObject, seen: Collection[str], emit: Emit) -> RemoteStep:
        """Wait until the turn has new actions or has ended, and return what `seen` does not cover.

        `seen` holds the `marks` of this turn's committed steps, all of whose actions must have been
        submitted. A step that was not committed is reported again, so nothing is missed or doubled.
        Actions of other turns, and repeats, are left out.

        The step's text is passed to `emit` once, as it arrives. If `follow` raises, discard that text:
        the next call emits it again. A turn that stays silent for too long raises a retryable
        `ModelError`. One that the provider has forgotten raises a final one, with the code
        `session_expired`. After a final error the turn may still be open: cancel it. A turn that goes on
        waiting for a result that was submitted raises `ResultsMissing`.

        Cancelling `follow` closes the connection and leaves the turn running.
        """

    @abstractmethod
    async def submit(self, turn: JsonObject, action: RemoteAction, result: ToolResult, *, key: str) -> None:
        """Send the result of one action. `key` is made of the run and the call.

        The key changes only after `ResultsMissing`, since a provider ignores a key that it has seen.

        For an approval only `result.is_error` is read: True refuses the call, and False lets it run.
        Returning means submitted, even if the provider already had a result or the turn had ended.
        """

    @abstractmethod
    async def cancel(self, turn: JsonObject) -> None:
        """Stop the turn. It does nothing to one that has ended or expired, and never stops a later one."""

    @abstractmethod
    async def usage(self, turn: JsonObject) -> Usage | None:
        """All that the turn has spent, or None if that is not known, as when it has expired."""
