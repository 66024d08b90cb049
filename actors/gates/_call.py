"""One tool call of another framework, as its adapter describes it, and the id of the run that holds it.

A framework may come to the same call again: after a pause, after a crash or in a second process. It must then find
the same record or the stored outcome. So the run's id is made of digests of the call and of its place in the
conversation. A provider's id for the call is only one of those, since providers repeat them.

The id has three parts, from the widest to the narrowest: the conversation, tool and arguments; the provider's id;
and the model's reply. So whoever knows only the first one or two can still find the run, by how its id begins.
"""

from __future__ import annotations

import hashlib
import json
import secrets
from abc import ABC, abstractmethod
from typing import Any, Generic, TypeVar

import attrs

from ..mcp._schemas import modernised
from ..messages import ToolCall

Context = TypeVar("Context")
Outcome = TypeVar("Outcome")


def _checkable(schema: dict[str, Any] | None) -> dict[str, Any] | None:
    """Frameworks pass on schemas of older drafts, as MCP servers write them, and defaults such as infinity."""
    if schema is None:
        return None
    return modernised(json.loads(json.dumps(schema, default=str), parse_constant=lambda _: None))


@attrs.frozen(kw_only=True)
class FrameworkCall(ABC, Generic[Context, Outcome]):
    """One tool call of a framework. An `Outcome` is what its tool returned, or the control flow that it raised.

    Attributes:
        context: What the framework gives its hook, for the host's `metadata=` and `owner=`.
        conversation: The framework's name for it, if there is one.
        turn: JSON that tells the model's reply from the conversation's others, and is the same after a restart.
        schema: The JSON Schema of the tool's arguments.
    """

    context: Context
    conversation: str | None
    turn: object
    call: ToolCall
    schema: dict[str, Any] | None = attrs.field(converter=_checkable)

    @abstractmethod
    async def run(self, arguments: Any) -> Outcome:
        """Run the tool on the arguments that were reviewed."""

    @abstractmethod
    def store(self, outcome: Outcome) -> dict[str, Any]:
        """The outcome as JSON."""

    @abstractmethod
    def restore(self, stored: dict[str, Any]) -> Outcome:
        """The inverse of `store`."""

    @abstractmethod
    def in_words(self, text: str, *, is_error: bool) -> Outcome:
        """An outcome that tells the model `text`."""

    @abstractmethod
    def with_note(self, outcome: Outcome, note: str) -> Outcome:
        """The outcome, with a sentence added to what the model is told."""

    def is_as_asked(self, arguments: Any) -> bool:
        """Whether these are the model's own arguments. To Python, an edit of `1` to `true` changes nothing."""
        return _digest(arguments) == _digest(self.call.arguments)

    def is_error(self, outcome: Outcome) -> bool:
        return False

    def is_pause(self, error: Exception) -> bool:
        """Whether the tool raised this to pause, and expects to be entered again."""
        return False


def run_id_of(asked: FrameworkCall[Any, Any]) -> str:
    """With no conversation, nothing tells a call that comes again from somebody else's, so each is new."""
    turn = secrets.token_hex() if asked.conversation is None else asked.turn
    return f"{in_any_turn(asked.conversation, asked.call)}-{_digest(turn)}"


def in_any_turn(conversation: str | None, call: ToolCall) -> str:
    """How the id of this call's run begins, whichever reply made it."""
    return f"{under_any_id(conversation, call)}-{_digest(call.id)}"


def under_any_id(conversation: str | None, call: ToolCall) -> str:
    """How the id of a run begins for each of the conversation's calls with this tool and these arguments."""
    return _digest(conversation, call.name, call.arguments)


def _digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()[:20]
