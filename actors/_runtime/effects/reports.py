"""What a run's children send to its actor. A child has no other way to affect its run.

Each child's last message says that it has ended, and what came of its work.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeAlias

import attrs

from ..._core.decide.calls import AskAbandoned, Asked
from ..._core.decide.change import Command
from ..._core.decide.plan import Ruling
from ..._core.decide.steps import CutOff
from ..._core.fold.call import Wait
from ..._core.fold.state import State
from ..._define.tool import AnyTool
from ..channels import ReplyChannel


@attrs.frozen
class Invocation:
    """The function that a cleared call runs. Its `keywords` are for one tool actor, which owns them from then on."""

    tool: AnyTool
    keywords: dict[str, Any]
    #: Whether the tool came from a toolset, and so runs under Trio whatever the host's loop.
    is_served: bool
    #: Whether there is a pydantic model in `keywords`.
    has_model: bool


@attrs.frozen
class GateEnded:
    """The rulings and invocations by call, or else a command that fails the run."""

    command: Command[object] | None = None
    rulings: Mapping[str, Ruling] = attrs.Factory(dict)
    invocations: Mapping[str, Invocation] = attrs.Factory(dict)


@attrs.frozen
class ModelEnded:
    command: Command[object] | None
    cut_off: CutOff


@attrs.frozen
class ToolEnded:
    """With no command, nobody knows what the attempt did."""

    command: Command[object] | None
    call_id: str


@attrs.frozen
class ToCommit:
    """Commit this, and reply with the state if the run still goes on here. If not, the child is cancelled."""

    command: Command[object] | None
    reply: ReplyChannel[State]


@attrs.frozen
class Ask:
    """A running tool asks a question. The reply is its wait once that has ended, or None if the run stops."""

    command: Asked
    reply: ReplyChannel[Wait | None]


@attrs.frozen
class GiveUpAsking:
    command: AskAbandoned


Report: TypeAlias = GateEnded | ModelEnded | ToolEnded | ToCommit | Ask | GiveUpAsking
