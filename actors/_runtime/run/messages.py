"""What a run's actor receives, besides the reports of its children."""

from __future__ import annotations

from typing import TypeAlias

import attrs

from ..effects.reports import Report
from ..effects.slot import Slot


@attrs.frozen
class Decided:
    """From the approval or input actor: a decision on this record has been committed."""

    record_id: str


@attrs.frozen
class LogMoved:
    """From the supervisor: someone else has appended to the run's log, or may have."""


@attrs.frozen
class Leave:
    """From the supervisor: give the run up as soon as it only waits. With `by`, start nothing more either.

    `by` is the time of Trio's clock at which its tools are cancelled.
    """

    by: float | None


@attrs.frozen
class SlotTaken:
    """From the child that queued for a slot."""

    slot: Slot
    is_for_tool: bool


Message: TypeAlias = Report | Decided | LogMoved | Leave | SlotTaken
