"""`create_agent` with checkpoints in SQLite and `durability="sync"`. Its own approval is `HumanInTheLoopMiddleware`."""

from contextlib import asynccontextmanager

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.types import Command

from actors.gates.langchain import Gate

from . import CONVERSATION, PROMPT

CONFIG = {"configurable": {"thread_id": CONVERSATION}}


class Scripted(BaseChatModel):
    script: list

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *_, **__):
        turn = sum(isinstance(message, AIMessage) for message in messages)
        calls = self.script[turn] if turn < len(self.script) else []
        tool_calls = [{"name": name, "args": arguments, "id": id} for name, arguments, id in calls]
        reply = AIMessage("" if calls else "Done.", tool_calls=tool_calls)
        return ChatResult(generations=[ChatGeneration(message=reply)])


class Host:
    def __init__(self, folder, tools, script, runtime=None, **options):
        self._path, self._tools, self._model = folder / "checkpoints.db", tools, Scripted(script=script)
        self.gate = runtime and Gate(runtime, **options)

    @asynccontextmanager
    async def _open_agent(self):
        approval = self.gate or HumanInTheLoopMiddleware({tool.__name__: True for tool in self._tools})
        async with AsyncSqliteSaver.from_conn_string(str(self._path)) as saver:
            yield create_agent(self._model, self._tools, middleware=[approval], checkpointer=saver)

    async def start(self):
        async with self._open_agent() as agent:
            return "__interrupt__" in await agent.ainvoke({"messages": PROMPT}, CONFIG, durability="sync")

    async def resume(self):
        async with self._open_agent() as agent:
            yes = {"decisions": [{"type": "approve"}]}
            answers = {pause.id: yes for pause in (await agent.aget_state(CONFIG)).interrupts}
            command = Command(resume=answers) if answers else None
            return "__interrupt__" in await agent.ainvoke(command, CONFIG, durability="sync")

    async def results(self):
        async with self._open_agent() as agent:
            messages = (await agent.aget_state(CONFIG)).values["messages"]
        return [message.text for message in messages if isinstance(message, ToolMessage)]
