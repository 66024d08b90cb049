"""Running a framework's tool as the body of a guarded call, and giving its outcome back to the framework.

The journal holds only JSON, but a framework's tool may return any object, or raise one as control flow. So the
caller that runs the body is given the tool's own object, and a later one what the adapter rebuilds from the journal.
A result that no tool gave, such as a denial, reaches the framework as words.
"""

from __future__ import annotations

import contextvars
import json
from typing import Any, Generic

import attrs

import actors

from ..messages import ToolResult
from ._call import FrameworkCall, Outcome

#: The runs whose bodies this task is inside. To wait for one of them would be to wait for ever.
ENCLOSING = contextvars.ContextVar[tuple[str, ...]]("actors_enclosing_calls", default=())


class ToolPause(Exception):
    """It carries a tool's own pause through `guard`, which knows a pause only by its class."""

    def __init__(self, error: Exception) -> None:
        self.error = error


@attrs.frozen
class StoredResult:
    """A stored result, with the runtime's note set apart, such as that an approver edited the call."""

    content: Any
    is_error: bool
    note: str | None

    @classmethod
    def of(cls, result: ToolResult) -> StoredResult:
        if not isinstance(result.content, dict) or "note" not in result.content:
            return cls(result.content, result.is_error, None)
        content: dict[str, Any] = dict(result.content)
        note = content.pop("note")
        return cls(content.get("result", content), result.is_error, note)

    @property
    def has_raised(self) -> bool:
        return isinstance(self.content, dict) and "raised" in self.content

    @property
    def words(self) -> str:
        match self.content:
            case str(text) | {"error": str(text)}:
                return text
        return json.dumps(self.content, ensure_ascii=False)


class Body(Generic[Outcome]):
    """The body that `guard` is given. It keeps what the tool gave or raised, for the caller that ran it."""

    def __init__(self, asked: FrameworkCall[Any, Outcome], run_id: str) -> None:
        self._asked = asked
        self._run_id = run_id
        self._outcomes: list[Outcome] = []
        self.error: Exception | None = None

    async def __call__(self, arguments: Any) -> ToolResult:
        outside = ENCLOSING.set((*ENCLOSING.get(), self._run_id))
        try:
            outcome = await self._asked.run(arguments)
        except actors.OutcomeUnknown:
            raise
        except Exception as error:
            if self._asked.is_pause(error):
                raise ToolPause(error) from error
            # The message of an exception may hold secrets, so only its class is stored.
            self.error, kind = error, type(error).__name__
            return ToolResult({"error": f"The tool raised {kind}.", "raised": kind}, is_error=True)
        finally:
            ENCLOSING.reset(outside)
        self._outcomes.append(outcome)
        is_error = self._asked.is_error(outcome)
        try:
            return ToolResult({"outcome": self._asked.store(outcome)}, is_error=is_error)
        except (TypeError, ValueError):
            return ToolResult("The tool ran, but its result could not be stored.", is_error=is_error)

    def outcome_for(self, result: ToolResult) -> Outcome:
        stored = StoredResult.of(result)
        if self._outcomes:
            outcome = self._outcomes[-1]
        elif isinstance(stored.content, dict) and stored.content.keys() == {"outcome"}:
            outcome = self._asked.restore(stored.content["outcome"])
        else:
            outcome = self._asked.in_words(stored.words, is_error=stored.is_error)
        return outcome if stored.note is None else self._asked.with_note(outcome, stored.note)
