"""Asking an agent's guardrails about a text that its model wrote."""

from __future__ import annotations

import logging
from typing import Any

from ..._core.data import events as ev
from ..._core.data.excerpts import cut
from ..._core.data.lifecycle import Status
from ..._core.data.limits import MAX_REMARK
from ..._core.decide.ending import Stop
from ..._core.fold.state import State
from ..._core.fold.view import RunState
from ..._define.agent import Agent
from ..._define.host import Host
from ..._define.verdicts import Halt, Replace
from .user_code import ask, contain

logger = logging.getLogger("actors")


async def guard(agent: Agent[Any], host: Host, text: str, state: State) -> Stop | None:
    """The stop that withholds `text`, if any. A guardrail that breaks withholds it too."""
    for guardrail in agent.guardrails if text else ():
        name = getattr(guardrail, "__name__", type(guardrail).__name__)
        try:
            verdict = await ask(host, guardrail, text, RunState(state))
        except BaseException as error:
            contain(error)
            # The exception's text, and its traceback, may quote what is being withheld.
            logger.error("the guardrail %s raised %s", name, type(error).__name__)
            verdict = Halt(f"the guardrail {name} raised {type(error).__name__}", code="guardrail_error")
        if isinstance(verdict, Replace):
            status, reason, code = Status.COMPLETED, verdict.text, verdict.code
        elif isinstance(verdict, Halt):
            status, reason, code = Status.FAILED, cut(verdict.message, MAX_REMARK), verdict.code
        elif verdict is not None:
            status, reason, code = Status.FAILED, f"the guardrail {name} gave no verdict", "guardrail_error"
        else:
            continue
        return Stop(ev.StopRequested(status=status, reason=reason, code=code, policy=True, guardrail=name))
    return None
