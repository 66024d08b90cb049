"""What the runtime asks of a model."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Literal, TypeAlias

import attrs

from .._core.data.append_only import Copies
from .._core.data.errors import ActorsError
from .._core.data.messages import NO_USAGE, Message, Part, ReasoningDelta, TextDelta, Usage, detached
from .._core.data.values import JsonObject
from .._core.fold.history import as_sent

Emit: TypeAlias = Callable[[TextDelta | ReasoningDelta | Usage], None]
#: What models keep from one step of a run to the next, for as long as the run is awake.
Memo: TypeAlias = dict[type, Any]


@attrs.frozen
class ToolSpec:
    """A tool as a model is told of it. `parameters` is a JSON Schema."""

    name: str
    description: str
    parameters: JsonObject


class MessageCopies(Copies[Message]):
    """A run's messages as they are sent, for a model that may change them.

    One that never does can read `originals` for less, and keep in `memo` what it has made of them for the next step.
    That holds only while they `are_unread`, since a model that wraps another may have changed the copies that it read.
    """

    __slots__ = ("memo", "originals")

    def __init__(self, originals: Sequence[Message], memo: Memo) -> None:
        super().__init__(originals, lambda message: detached(as_sent(message)))
        self.originals = originals
        self.memo = memo

    @property
    def are_unread(self) -> bool:
        return not self._copies


@attrs.frozen(slots=False)
class Request:
    """All that a model is sent. `step` counts the run's earlier replies, from 0."""

    messages: Sequence[Message]
    instructions: str = ""
    tools: Sequence[ToolSpec] = ()
    output_schema: JsonObject | None = None
    run_id: str = ""
    step: int = 0


@attrs.frozen(slots=False)
class Reply:
    """A model's whole answer. A call's `arguments` may be left as the raw text that the model wrote.

    `finish` is `length` for a reply cut at the token limit, and `refusal` if the model declined.
    `usage` is None if the provider did not say what it spent, so that the cost is unknown.
    """

    content: Sequence[Part]
    usage: Usage | None = NO_USAGE
    finish: Literal["stop", "length", "refusal"] = "stop"


class ModelError(ActorsError):
    """A model call failed. The message is stored in the journal, so it must hold no secret.

    The runtime tries again if `retryable` is set. `retry_after` marks a rate limit: every run that
    uses the model's account pauses for that many seconds. `usage` is what the failed call spent, or
    None if the provider may have billed it and did not say how much.
    """

    def __init__(
        self,
        message: str,
        *,
        retryable: bool = False,
        retry_after: float | None = None,
        usage: Usage | None = NO_USAGE,
        code: str = "model_error",
    ) -> None:
        super().__init__(message)
        self.retryable = retryable or retry_after is not None
        self.retry_after = retry_after
        self.usage = usage
        self.code = code


class Provider:
    """What a model and a remote loop have in common: a name, a price and a rate limit."""

    name: str = "model"
    #: Calls a second, shared by all of a runtime's runs. None is no limit.
    rate_limit: float | None = None

    @property
    def account(self) -> Hashable:
        """Providers with equal accounts share one rate limit and one `Retry-After` pause."""
        return id(self)

    def price(self, usage: Usage) -> float | None:
        """What `usage` costs in US dollars, or None if that is not known."""
        return None

    def check(self) -> None:
        """Raise `ModelError` if no call could succeed, as with no API key. Asked before a run starts."""

    async def preload(self) -> None:
        """Do in a thread any slow work, such as an import, on which `price` or a call would hold the event loop.

        A runtime awaits this before it uses either, every time, so it must return at once when the work is done.
        """

    async def aclose(self) -> None:
        """Close idle connections. A runtime calls this as it exits; another may go on using the model."""


class Model(Provider, ABC):
    """A model that answers one request at a time. The runtime owns the loop and the retries."""

    @abstractmethod
    async def respond(self, request: Request, emit: Emit) -> Reply:
        """Make one attempt, passing text to `emit` as it arrives. Raise `ModelError` on failure.

        Pass `emit` a `Usage` too whenever the provider reports what the attempt has spent so far. That is
        what counts if the attempt is cut off; with none, its cost is unknown. Cancelling it must close the
        connection.
        """

    @property
    def candidates(self) -> Sequence[Model]:
        """The models that the runtime tries, in order, until one answers."""
        return (self,)
