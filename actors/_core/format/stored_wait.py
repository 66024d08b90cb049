"""A waiting record as the journal's index stores it.

Lists of what waits are served from that index, with no run folded. Its JSON is part of the journal's format,
so it has a class of its own: `Wait` may change freely, and the names and defaults here may not.
"""

from __future__ import annotations

import attrs

from ..data.approvers import Approvers, Vote
from ..data.events import Face
from ..data.lifecycle import ResumeMode
from ..data.values import Json, JsonObject
from ..fold.call import Wait


@attrs.frozen(slots=False, kw_only=True)
class StoredWait:
    id: str
    face: Face
    run_id: str
    identity: int = 0
    session_id: str
    agent: str
    call_id: str
    tool: str
    created_at: int
    updated_at: int
    seq: int
    revision: int = 1
    request: Json = None
    arguments: JsonObject | None = None
    given: JsonObject | None = None
    again: bool = False
    schema: JsonObject | None = None
    mode: ResumeMode = ResumeMode.REPLAY_TOOL_CALL
    expires_at: int | None = None
    grant_keys: tuple[str, ...] = ()
    inline: bool = False
    in_doubt: bool = False
    trace: JsonObject | None = None
    amendment: str | None = None
    requested: JsonObject | None = None
    edited_by: str | None = None
    preview: str | None = None
    key: str | None = None
    approvers: tuple[Approvers, ...] = ()
    votes: tuple[Vote, ...] = ()
    sandbox: Json = None
    escalated_after: float | None = None
    escalated_at: int | None = None

    @classmethod
    def of(cls, wait: Wait) -> StoredWait:
        return cls(**{name: getattr(wait, name) for name in _FIELDS})

    def wait(self) -> Wait:
        """All of the wait that its public record shows."""
        return Wait(**vars(self))


_FIELDS = tuple(attrs.fields_dict(StoredWait))
