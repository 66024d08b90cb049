"""A session's conversation, joined from its seed and the messages of its runs.

It has two forms. The *whole* one is all that was said. The one that a model is *sent* begins at the latest
compaction, whose messages stand in place of everything before it.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ..data import wording
from ..data.append_only import EMPTY, AppendOnlyList, Joined
from ..data.messages import (
    BackgroundResult,
    Image,
    Message,
    Part,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
    lone_text,
)
from ..data.values import as_text
from .session import Session
from .state import State, Turn


class History(NamedTuple):
    messages: AppendOnlyList[Message] = EMPTY
    #: The last turn of a remote loop among these, and how many messages came after its answer.
    turn: Turn | None = None
    since_turn: int = 0
    #: The tool of each background call that was made in it, and whose outcome may not have come yet.
    background: Mapping[str, str] = {}
    #: The sum of `size_of` over its messages, once they have been measured.
    size: int = 0


NO_HISTORY = History()
#: An image counts as so many bytes of text.
IMAGE_BYTES = 5_000


def whole(session: Session, runs: Sequence[State]) -> list[Message]:
    return list(itertools.chain(session.seed, *(state.messages for state in runs)))


def seeded(session: Session) -> History:
    return History(AppendOnlyList(list(session.seed if session.sent_seed is None else session.sent_seed)))


def extended(history: History, state: State) -> History:
    """What a model is sent once one more run has ended. It shares its messages with `history`."""
    if state.compacted_at:
        return History(AppendOnlyList(list(conversation(NO_HISTORY, state))))
    messages = history.messages.plus_all(state.messages)
    if state.turn is None:
        return History(messages, history.turn, history.since_turn + len(state.messages))
    return History(messages, state.turn, len(state.messages) - (state.turn.synced or 0))


def conversation(before: History, state: State) -> Sequence[Message]:
    """What is to be sent for a run's next step."""
    if state.compacted_at:
        since = range(state.compacted_at, len(state.messages))
        return Joined(state.compacted, [state.messages[index] for index in since])
    return Joined(before.messages, state.messages) if before.messages else state.messages


def receipts_in(messages: Iterable[Message]) -> dict[str, str]:
    """The tool of each background call that these made, by the id of its run."""
    calls: dict[str, str] = {}
    for message in messages:
        for part in message.content:
            if (
                type(part) is ToolResult
                and type(part.content) is dict
                and wording.RECEIPT_KEY in part.content
            ):
                run_id = str(part.content[wording.RECEIPT_KEY])
                calls |= {run_id: part.name} if part.content == wording.receipt(run_id) else {}
    return calls


def unheard_of(calls: Mapping[str, str], messages: Iterable[Message]) -> dict[str, str]:
    """Those of the background calls whose outcome is not among the messages."""
    left = dict(calls)
    for message in messages if calls else ():
        for part in message.content:
            if type(part) is BackgroundResult:
                left.pop(part.run_id, None)
    return left


def as_sent(message: Message) -> Message:
    """No provider has a place for a result that comes late. So it goes as text that says whose it is."""
    if BackgroundResult not in map(type, message.content):
        return message
    parts: list[Part] = []
    for part in message.content:
        parts += (Text(wording.outcome(part)), *part.images) if type(part) is BackgroundResult else (part,)
    return Message(message.role, parts)


def _text_of(part: Part) -> str:
    match part:
        case Text() | Reasoning():
            return part.text
        case ToolCall():
            return as_text(part.arguments)
        case ToolResult() | BackgroundResult():
            return as_text(part.content)
    return ""


def size_of(message: Message) -> int:
    """Roughly the bytes that a model is sent for it."""
    if (text := lone_text(message)) is not None:
        return len(text.encode(errors="replace"))
    size = 0
    for part in message.content:
        images = 1 if type(part) is Image else len(getattr(part, "images", ()))
        size += len(_text_of(part).encode(errors="replace")) + images * IMAGE_BYTES
    return size
