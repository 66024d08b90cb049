"""What the OpenAI Agents API says of a turn, as our steps and live text. No I/O."""

from __future__ import annotations

import collections
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import attrs

from .._core.data.messages import ReasoningDelta, TextDelta, ToolCall, Usage
from .._define.model import Emit, ModelError
from .._define.remote import RemoteAction, RemoteStep

if TYPE_CHECKING:
    from openai.types.beta import AgentSession, AgentSessionEvent, AgentSessionItem
    from openai.types.beta.agents.sessions import Turn

ENDED = ("completed", "failed", "cancelled")
_GAP = "\n\n"
_RECENT_EVENTS = 1024


def usage_of(turn: Turn) -> Usage | None:
    """What the turn has spent, if the provider says."""
    if (usage := turn.usage) is None:
        return None
    if turn.status == "completed" and not (usage.input_tokens or usage.output_tokens):
        return None  # An answer takes tokens, so these have not been counted.
    cached = usage.input_tokens_details.cached_tokens if usage.input_tokens_details else 0
    return Usage(usage.input_tokens, usage.output_tokens, cache_read_tokens=cached)


def _actions(session: AgentSession, turn_id: str, names: Mapping[str, str]) -> list[RemoteAction]:
    """What this turn waits for, each thing once."""
    actions: dict[str, RemoteAction] = {}
    for wanted in session.required_actions or ():
        if getattr(wanted, "turn_id", None) != turn_id:
            continue
        if wanted.type == "function_call":
            name = names.get(wanted.name, wanted.name)
            action = RemoteAction(ToolCall(name, wanted.arguments or {}, wanted.call_id))
        elif wanted.type == "mcp_approval_request":
            asked = wanted.request
            name = f"{asked.server_label}.{asked.name or ''}"
            action = RemoteAction(
                ToolCall(name, asked.arguments or {}, wanted.request_id), asked.message or ""
            )
        else:
            raise ModelError(
                f"the turn waits for a {wanted.type}, which OpenAIAgents cannot answer",
                code="unsupported_action",
            )
        actions.setdefault(action.call.id, action)
    return list(actions.values())


def bare_step(
    turn: Turn, session: AgentSession, seen: Collection[str], names: Mapping[str, str]
) -> RemoteStep | None:
    """The step that the host must now take, still without its items. None if there is none yet."""
    usage = usage_of(turn)
    if turn.status == "failed":
        error, code = (
            (turn.error.message, turn.error.code) if turn.error else ("the turn failed", "model_error")
        )
        return RemoteStep(status="failed", usage=usage, error=error, code=code)
    if turn.status == "completed" or turn.status == "cancelled":
        return RemoteStep(status=turn.status, usage=usage)
    if session.status == "failed":
        error = session.error or "the provider's session failed"
        return RemoteStep(status="failed", usage=usage, error=error, code="session_failed")
    if session.status == "budget_reached":
        raise ModelError("the provider's session reached its spending limit", code="session_budget_exceeded")
    actions = tuple(action for action in _actions(session, turn.id, names) if _mark(action) not in seen)
    if not actions:
        return None
    return RemoteStep(status="waiting", actions=actions, marks=tuple(map(_mark, actions)), usage=usage)


def awaited(turn: Turn, session: AgentSession, names: Mapping[str, str]) -> list[RemoteAction]:
    """What the turn stands still for. An action may stay listed for a while after the turn has moved on."""
    is_waiting = (turn.status, session.status) == ("waiting", "requires_action")
    return _actions(session, turn.id, names) if is_waiting else []


def is_read(item: AgentSessionItem, seen: Collection[str]) -> bool:
    """Whether earlier steps covered this item and all before it."""
    return f"through:{item.id}" in seen


def with_items(step: RemoteStep, items: Sequence[AgentSessionItem], seen: Collection[str]) -> RemoteStep:
    """Add the text and hosted calls among `items`, which are oldest first."""
    ended = step.status != "waiting"
    new = [item for item in items if (ended or not _is_open(item)) and f"item:{item.id}" not in seen]
    said = [item for item in new if item.type == "message" and item.role == "assistant"]
    final = [item for item in said if step.status == "completed" and item.phase != "commentary"]
    calls = [item for item in new if _is_hosted(item)]
    hosted, paired = _not_asked_about(calls, [*seen, *step.marks] if calls else ())
    return attrs.evolve(
        step,
        commentary=_GAP.join(item.output_text for item in said if item.output_text and item not in final),
        answer=_GAP.join(item.output_text for item in final if item.output_text),
        hosted_calls=tuple(hosted),
        marks=(*step.marks, *(f"item:{item.id}" for item in (*said, *calls)), *paired, *_through(items)),
    )


def _mark(action: RemoteAction) -> str:
    call = action.call
    return f"call:{call.id}" if action.approval is None else f"asked:{call.name}:{call.id}"


def _is_hosted(item: AgentSessionItem) -> bool:
    return item.type == "command_execution" or (item.type.endswith("_call") and item.type != "function_call")


def _is_open(item: AgentSessionItem) -> bool:
    return (item.type == "message" or _is_hosted(item)) and getattr(item, "status", None) == "in_progress"


def _through(items: Iterable[AgentSessionItem]) -> list[str]:
    """A mark at which the next step may stop reading, so that its work does not grow with the turn."""
    marks = []
    for item in items:
        if _is_open(item):
            break
        if item.id:
            marks = [f"through:{item.id}"]
    return marks


def _not_asked_about(calls: Sequence[AgentSessionItem], marks: Sequence[str]) -> tuple[list[str], list[str]]:
    """The ids of the calls that were not actions, and marks for the rest.

    An approval request and the MCP call that it lets through share no id, so they are paired by the
    tool's name, or by its server alone if the request named no tool.
    """
    hosted: list[str] = []
    paired: list[str] = []
    for call in calls:
        names = (
            [f"{call.server_label}.{call.name}", f"{call.server_label}."] if call.type == "mcp_call" else []
        )
        for name in names:
            if _count(marks, f"asked:{name}:") > _count([*marks, *paired], f"paired:{name}:"):
                paired.append(f"paired:{name}:{call.id}")
                break
        else:
            hosted.append(str(call.id))
    return hosted, paired


def _count(marks: Iterable[str], prefix: str) -> int:
    return sum(mark.startswith(prefix) for mark in marks)


class LiveText:
    """Emits each character of a turn's messages once, over any number of connections.

    The stream has no replay and its deltas no offsets. So deltas count only for a message whose start
    this connection saw; the rest of any other is emitted when it is whole.
    """

    def __init__(self, turn_id: str, seen: Collection[str], emit: Emit) -> None:
        self._turn_id = turn_id
        self._seen = seen
        self._emit = emit
        self._emitted: dict[str, int] = {}
        self._heard: dict[str, int] = {}
        self._recent: collections.OrderedDict[str, None] = collections.OrderedDict()

    def reconnect(self) -> None:
        """Deltas may have been missed."""
        self._heard.clear()

    def hear(self, event: AgentSessionEvent) -> bool:
        """Take one event, and say whether it is a new one."""
        if event.event_id in self._recent:
            return False
        self._recent[event.event_id] = None
        if len(self._recent) > _RECENT_EVENTS:
            self._recent.popitem(last=False)
        if event.type == "agent.session.turn.item.added" and self._is_ours(event.item):
            self._heard[str(event.item.id)] = 0
            self._extend(str(event.item.id), _text(event.item))
        elif event.type == "agent.session.turn.output_text.delta" and event.item_id in self._heard:
            self._extend(event.item_id, event.delta)
        elif event.type == "agent.session.turn.item.done":
            self.catch_up([event.item], ended=True)
        elif (
            event.type == "agent.session.turn.reasoning_summary_text.delta" and event.turn_id == self._turn_id
        ):
            self._emit(ReasoningDelta(event.delta))
        return True

    def catch_up(self, items: Iterable[Any], *, ended: bool) -> None:
        """Emit what the stream did not bring of the messages that are whole."""
        for item in items:
            if self._is_ours(item) and (ended or not _is_open(item)):
                self._say(item.id, 0, _text(item))

    def _is_ours(self, item: Any) -> bool:
        is_reply = item.type == "message" and item.role == "assistant"
        return is_reply and item.turn_id == self._turn_id and f"item:{item.id}" not in self._seen

    def _extend(self, item_id: str, text: str) -> None:
        self._say(item_id, self._heard[item_id], text)
        self._heard[item_id] += len(text)

    def _say(self, item_id: str, offset: int, text: str) -> None:
        if new := text[self._emitted.get(item_id, 0) - offset :]:
            gap = _GAP if self._emitted and item_id not in self._emitted else ""
            self._emitted[item_id] = offset + len(text)
            self._emit(TextDelta(gap + new))


def _text(message: Any) -> str:
    return "".join(part.text for part in message.content or () if part.type == "output_text")
