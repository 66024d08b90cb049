"""A session's conversation, joined from its seed and the messages of its runs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..data.messages import Message
from .session import Session
from .state import State, Turn


class History(NamedTuple):
    messages: Sequence[Message] = ()
    #: The last turn of a remote loop among these, and how many messages came after its answer.
    turn: Turn | None = None
    since_turn: int = 0


NO_HISTORY = History()


def joined(session: Session, runs: Iterable[State]) -> History:
    messages, turn, synced = list(session.seed), None, 0
    for state in runs:
        if state.turn is not None:
            turn, synced = state.turn, len(messages) + (state.turn.synced or 0)
        messages += state.messages
    return History(messages, turn, len(messages) - synced)
