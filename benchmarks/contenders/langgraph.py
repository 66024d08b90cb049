"""A graph of two nodes over plain dicts with a list reducer, in place of the prebuilt `ToolNode`.

The approval is `interrupt` and `Command(resume=)`. In memory an approved run is saved only at the pause
and the end (`durability="exit"`), and a run with no approval has no saver and stores nothing. On SQLite
(WAL, synchronous=FULL) and PostgreSQL it saves a checkpoint after each node (`durability="sync"`), and a
long run's messages go in a `DeltaChannel`. PostgreSQL has a pool, and a saver for each connection: a
saver runs one statement at a time. It validates no arguments, and stores neither a tool's start nor a
cancel: a crash inside a tool runs it again.
"""

import itertools
import operator
import uuid
from contextlib import asynccontextmanager
from types import SimpleNamespace
from typing import Annotated, TypedDict

from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, interrupt

from ..loops import Asyncio
from ..work import ANSWER, ARGUMENTS, PROMPT, TOOL

LOOP = Asyncio
POOL = 10


def _extend(messages, writes):
    return messages + [message for write in writes for message in write]


class State(TypedDict):
    messages: Annotated[list, operator.add]


class LongState(TypedDict):
    messages: Annotated[list, DeltaChannel(_extend)]


def _build(work, state):
    # With a "role" key, a DeltaChannel would turn each dict into a LangChain message.
    async def model(state):
        step = len(state["messages"]) // 2
        if step == work.steps:
            return {"messages": [{"from": "assistant", "content": ANSWER}]}
        call = {"id": f"c{step}", "name": TOOL, "args": ARGUMENTS}
        return {"messages": [{"from": "assistant", "tool_calls": [call]}]}

    async def tool(state, config):
        [call] = state["messages"][-1]["tool_calls"]
        allowed = interrupt(call) if work.gated else True
        result = await work.tool(config["configurable"]["thread_id"]) if allowed else "denied"
        return {"messages": [{"from": "tool", "tool_call_id": call["id"], "content": result}]}

    # A plain function here would be sent to a thread.
    async def route(state):
        return "tool" if "tool_calls" in state["messages"][-1] else END

    graph = StateGraph(state).add_node(model).add_node(tool).add_edge(START, "model")
    return graph.add_conditional_edges("model", route, ["tool", END]).add_edge("tool", "model")


@asynccontextmanager
async def _open_savers(store, work):
    if store.kind == "memory":
        yield [InMemorySaver() if work.gated else None]
    elif store.kind == "sqlite":
        from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

        async with AsyncSqliteSaver.from_conn_string(store.address) as saver:
            await saver.setup()
            await saver.conn.execute("PRAGMA synchronous=FULL")
            yield [saver]
    else:
        from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
        from psycopg_pool import AsyncConnectionPool

        options = {"autocommit": True, "prepare_threshold": 0}
        async with AsyncConnectionPool(store.address, min_size=POOL, kwargs=options, open=False) as pool:
            await pool.wait()
            await AsyncPostgresSaver(pool).setup()
            yield [AsyncPostgresSaver(pool) for _ in range(POOL)]


@asynccontextmanager
async def open_driver(store, work):
    durable = store.kind != "memory"
    builder = _build(work, LongState if durable and work.steps > 1 else State)
    durability = "sync" if durable else "exit" if work.gated else None

    async def run():
        graph, thread = next(graphs), uuid.uuid4().hex
        config = {"configurable": {"thread_id": thread}, "recursion_limit": 2 * work.steps + 5}
        prompt = {"messages": [{"from": "user", "content": PROMPT}]}
        state = await graph.ainvoke(prompt, config, durability=durability)
        while "__interrupt__" in state:
            await work.review(thread)
            state = await graph.ainvoke(Command(resume=True), config, durability=durability)
        work.finished(thread, state["messages"][-1]["content"])

    async with _open_savers(store, work) as savers:
        graphs = itertools.cycle([builder.compile(checkpointer=saver) for saver in savers])
        yield SimpleNamespace(run=run)
