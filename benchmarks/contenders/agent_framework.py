"""A scripted chat client, and a tool with `approval_mode="always_require"`, resumed in the live session.

In memory nothing is saved. On SQLite (WAL, synchronous=FULL) the harness saves the session at the pause and
at the end, and never reads it back. Neither the decision, a tool's start nor a cancel is stored.
"""

import json
import uuid
from contextlib import asynccontextmanager
from types import SimpleNamespace

import agent_framework as af

from ..loops import Asyncio
from ..work import ANSWER, ARGUMENTS, PROMPT, TOOL
from .snapshots import open_snapshots

LOOP = Asyncio


class Scripted(af.FunctionInvocationLayer, af.BaseChatClient):
    def __init__(self, work):
        super().__init__(function_invocation_configuration={"max_iterations": work.steps + 1})
        self._work = work

    async def _inner_get_response(self, *, messages, **_):
        step, content = len(messages) // 2, ANSWER
        if step < self._work.steps:
            content = af.Content.from_function_call(f"c{step}", TOOL, arguments=ARGUMENTS)
        return af.ChatResponse(messages=[af.Message("assistant", [content])])


@asynccontextmanager
async def open_driver(store, work):
    @af.tool(name=TOOL, approval_mode="always_require" if work.gated else "never_require")
    async def refund(ctx: af.FunctionInvocationContext, order: str, cents: int) -> str:
        """Refund an order."""
        return await work.tool(ctx.session.session_id)

    agent = af.Agent(Scripted(work), name="support", tools=[refund])

    async def run():
        name = uuid.uuid4().hex
        session = agent.create_session(session_id=name)
        response = await agent.run(PROMPT, session=session)
        while requests := response.user_input_requests:
            if save:
                await save(name, json.dumps(session.to_dict()))
            await work.review(name)
            approval = af.Message("user", [requests[0].to_function_approval_response(True)])
            response = await agent.run(approval, session=session)
        if save:
            await save(name, json.dumps(session.to_dict()))
        work.finished(name, response.text)

    with open_snapshots(store) as save:
        yield SimpleNamespace(run=run)
