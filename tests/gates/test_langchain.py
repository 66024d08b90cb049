"""LangGraph's own control flow and entry points, through the gate."""

import copy

import pytest
from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import ToolRetryMiddleware, wrap_tool_call
from langchain.tools import ToolRuntime, tool
from langchain_core.caches import InMemoryCache
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import ParentCommand
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt
from pydantic import BaseModel, ValidationError

import actors
from actors.gates.langchain import Gate
from benchmarks.faults.hosts.langchain import CONFIG, Scripted

from .kit import ASK, EDITED, REFUND, decided, first_resumable, refunds, stored_results

PROMPT = {"messages": "Refund order 7"}


class Ledger(AgentState):
    paid: str


def agent_of(refund, *middleware, script=((REFUND,),), **options):
    options = {"checkpointer": InMemorySaver(), "state_schema": Ledger} | options
    return create_agent(Scripted(script=script), [refund], middleware=middleware, **options)


def results(state):
    return [message for message in state["messages"] if isinstance(message, ToolMessage)]


def twice(seen):
    """Middleware that makes each call twice, so that the second is answered from the journal."""

    @wrap_tool_call
    async def repeat(request, handler):
        for _ in range(2):
            try:
                seen.append(await handler(request))
            except ParentCommand as handoff:
                seen.append(handoff)
        if isinstance(seen[-1], ParentCommand):
            raise seen[-1]
        return seen[-1]

    return repeat


def answer(text="refunded", **options):
    return ToolMessage(text, name="refund", tool_call_id="call-1", **options)


@pytest.mark.parametrize(
    "returned",
    [
        answer(),
        answer("no such order", status="error"),
        answer(artifact={"receipt": b"\xff%PDF", "lines": {1, 2}}),
        answer(
            [{"type": "text", "text": "see"}, {"type": "image", "base64": "AAAA", "mime_type": "image/png"}]
        ),
        Command(update={"paid": "8", "messages": [answer()]}, goto="model"),
        [Command(update={"paid": "8"}, goto=[]), answer()],
    ],
    ids=["text", "error", "artifact", "blocks", "command", "several"],
)
@pytest.mark.parametrize("edit", [None, {"order": "8"}], ids=["as_asked", "edited"])
async def test_what_a_tool_returns_passes_through_and_comes_back_from_the_journal(runtime, returned, edit):
    entries, seen = [], []

    async def refund(order: str):
        """Refund an order."""
        entries.append(order)
        return copy.deepcopy(returned)

    agent = agent_of(refund, twice(seen), Gate(runtime, policy=ASK))
    state = await decided(runtime, agent.ainvoke(PROMPT, CONFIG), arguments=edit)
    first, replayed = (without_message_ids(outcome) for outcome in seen)
    assert first == replayed
    assert entries == ["8" if edit else "7"]
    assert (EDITED in results(state)[0].text) is bool(edit)
    assert edit or first == without_message_ids(returned)
    assert state.get("paid") == (None if isinstance(returned, ToolMessage) else "8")
    assert (await stored_results(runtime))[0].is_error is (getattr(returned, "status", None) == "error")


def without_message_ids(outcome):
    """LangGraph gives a message its id in place, as it joins the state."""
    match outcome:
        case ToolMessage():
            return outcome.model_copy(update={"id": None})
        case Command():
            return outcome.goto, {key: without_message_ids(value) for key, value in outcome.update.items()}
        case list():
            return [without_message_ids(item) for item in outcome]
    return outcome


@pytest.mark.parametrize("is_raised", [False, True])
async def test_a_handoff_to_the_parent_graph_comes_back_from_the_journal(runtime, is_raised):
    entries, seen = [], []

    async def refund(order: str):
        """Hand the refund to billing."""
        entries.append(order)
        handoff = Command(graph=Command.PARENT, goto="billing")
        if is_raised:
            raise ParentCommand(handoff)
        return handoff

    desk = agent_of(refund, twice(seen), Gate(runtime, policy=ASK), checkpointer=None)
    graph = StateGraph(MessagesState).add_node("desk", desk).add_edge(START, "desk")
    graph.add_node("billing", lambda state: {"messages": [AIMessage("Billing here.")]})
    state = await decided(runtime, graph.compile(InMemorySaver()).ainvoke(PROMPT, CONFIG))
    assert (state["messages"][-1].text, entries) == ("Billing here.", ["7"])
    assert [isinstance(outcome, ParentCommand) for outcome in seen] == [is_raised] * 2


async def test_a_result_that_cannot_be_stored_passes_through_and_is_not_run_again(runtime):
    artifact, seen = object(), []

    @tool(response_format="content_and_artifact")
    async def refund(order: str):
        """Refund an order."""
        return "refunded", artifact

    await decided(runtime, agent_of(refund, twice(seen), Gate(runtime, policy=ASK)).ainvoke(PROMPT, CONFIG))
    assert seen[0].artifact is artifact
    assert seen[1].text == "The tool ran, but its result could not be stored."


@pytest.mark.parametrize("resume", ["none", "value", "by_id"])
async def test_a_tools_interrupts_get_their_own_answers_on_one_approval(runtime, resume):
    async def refund(order: str) -> str:
        """Refund an order."""
        return " ".join(str(interrupt(f"question {number}")) for number in range(7))

    agent = agent_of(refund, Gate(runtime, policy=ASK, pause=True))
    [pause] = (await agent.ainvoke(PROMPT, CONFIG))["__interrupt__"]
    [record] = await runtime.pending()
    assert pause.value == {"actors": [record.id]}
    await runtime.approve(record)
    command = {"none": None, "value": Command(resume=True), "by_id": Command(resume={pause.id: True})}[resume]
    for number in range(7):
        [question] = (await agent.ainvoke(command, CONFIG))["__interrupt__"]
        assert question.value == f"question {number}"
        command = Command(resume=f"a{number}")
    assert results(await agent.ainvoke(command, CONFIG))[0].text == "a0 a1 a2 a3 a4 a5 a6"


async def test_an_interrupt_can_be_answered_again_after_an_answer_that_does_not_fit(runtime):
    class Amount(BaseModel):
        cents: int

    async def refund(order: str) -> int:
        """Refund an order."""
        return interrupt("How much?", response_schema=Amount).cents

    agent = agent_of(refund, Gate(runtime, policy=ASK))
    await decided(runtime, agent.ainvoke(PROMPT, CONFIG))
    with pytest.raises(ValidationError):
        await agent.ainvoke(Command(resume={"cents": "lots"}), CONFIG)
    assert results(await agent.ainvoke(Command(resume={"cents": 5}), CONFIG))[0].text == "5"


async def test_an_approval_outlasts_an_update_of_the_state(runtime):
    refund, orders = refunds()
    agent = agent_of(refund, Gate(runtime, policy=ASK, pause=True))
    await agent.ainvoke(PROMPT, CONFIG)
    await runtime.approve(await anext(runtime.approvals()))
    await agent.aupdate_state(CONFIG, {"paid": "nothing"}, as_node="model")
    assert "__interrupt__" not in await agent.ainvoke(None, CONFIG)
    assert orders == ["7"]


async def test_parallel_calls_that_share_an_id_stay_apart(runtime):
    refund, orders = refunds()
    script = [[("refund", {"order": order}, "same") for order in "78"]]
    await agent_of(refund, Gate(runtime, policy=actors.Policy()), script=script).ainvoke(PROMPT, CONFIG)
    assert sorted(orders) == ["7", "8"]


async def test_an_exception_comes_out_as_itself_and_a_write_is_not_run_again(runtime):
    async def refund(order: str) -> str:
        """Refund an order."""
        raise ConnectionError("password=hunter2")

    agent = agent_of(refund, Gate(runtime, policy=ASK))
    with pytest.raises(ConnectionError, match="hunter2"):
        await decided(runtime, agent.ainvoke(PROMPT, CONFIG))
    [result] = results(await agent.ainvoke(None, CONFIG))
    assert (result.text, result.status) == ("The tool raised ConnectionError.", "error")
    assert "hunter2" not in (await stored_results(runtime))[0].text


@pytest.mark.parametrize(("effect", "entries"), [("write", 1), ("idempotent", 3), ("read", 3)])
async def test_retries_repeat_only_a_tool_that_is_safe_to_repeat(runtime, effect, entries):
    orders = []

    async def refund(order: str) -> str:
        """Refund an order."""
        orders.append(order)
        raise ConnectionError

    gate = Gate(runtime, policy=actors.Policy(), effects={"refund": effect})
    await agent_of(refund, ToolRetryMiddleware(max_retries=2, initial_delay=0), gate).ainvoke(PROMPT, CONFIG)
    assert len(orders) == entries


async def test_a_tool_that_does_not_know_its_outcome_pauses_until_a_person_has_it_retried(runtime):
    orders = []

    async def refund(order: str) -> str:
        """Refund an order."""
        orders.append(order)
        if len(orders) == 1:
            raise actors.OutcomeUnknown("the bank hung up")
        return "refunded"

    gate = Gate(runtime, policy=actors.Policy(), pause=True)
    agent = agent_of(refund, gate)
    assert "__interrupt__" in await agent.ainvoke(PROMPT, CONFIG)
    await runtime.retry(await anext(runtime.in_doubt()))
    assert (await first_resumable(gate)).record.kind == "in_doubt"
    assert results(await agent.ainvoke(None, CONFIG))[0].text == "refunded"


def graph_of(tools):
    async def model(state):
        return {
            "messages": [AIMessage("", tool_calls=[{"name": "refund", "args": {"order": "7"}, "id": "a"}])]
        }

    graph = StateGraph(MessagesState).add_node(model).add_node("tools", tools)
    return graph.add_edge(START, "model").add_edge("model", "tools").compile(InMemorySaver())


async def test_a_tool_node_gates_a_plain_tool_and_injects_its_arguments(runtime):
    def refund(order: str, runtime: ToolRuntime) -> str:
        """Refund an order."""
        return f"refunded {order} for {runtime.state['messages'][0].text!r}"

    graph = graph_of(Gate(runtime, policy=ASK, pause=True).tool_node([refund]))
    assert "__interrupt__" in await graph.ainvoke(PROMPT, CONFIG)
    await runtime.approve(await anext(runtime.approvals()))
    assert results(await graph.ainvoke(None, CONFIG))[0].text == "refunded 7 for 'Refund order 7'"


async def test_the_sync_entry_points_are_refused_by_name(runtime):
    def refund(order: str) -> str:
        """Refund an order."""
        raise AssertionError("it ran")

    gate = Gate(runtime, policy=actors.Policy())
    graph = StateGraph(MessagesState).add_node("tools", gate.tool_node([refund])).add_edge(START, "tools")
    asking = {"messages": [AIMessage("", tool_calls=[{"name": "refund", "args": {"order": "7"}, "id": "a"}])]}
    with pytest.raises(RuntimeError, match=r"refund did not run.* invoke\(\).*ainvoke"):
        graph.compile().invoke(asking)
    with pytest.raises(RuntimeError, match=r"stream\(\)"):
        list(agent_of(refund, gate).stream(PROMPT, CONFIG))


async def test_with_no_checkpointer_calls_are_held_and_stay_apart_but_cannot_pause(runtime):
    refund, orders = refunds()
    agent = agent_of(refund, Gate(runtime, policy=ASK), checkpointer=None)
    for _ in range(2):
        await decided(runtime, agent.ainvoke(PROMPT))
    with pytest.raises(RuntimeError, match="pause=True needs a checkpointer"):
        await agent_of(refund, Gate(runtime, policy=ASK, pause=True), checkpointer=None).ainvoke(
            PROMPT, CONFIG
        )
    assert orders == ["7", "7"]


async def test_a_call_of_a_tool_that_does_not_exist_gets_langgraphs_own_error(runtime):
    agent = agent_of(refunds()[0], Gate(runtime, policy=ASK), script=[[("steal", {}, "a")]])
    assert "steal is not a valid tool" in results(await agent.ainvoke(PROMPT, CONFIG))[0].text


async def test_a_cached_reply_to_a_new_prompt_makes_a_new_call(runtime):
    refund, orders = refunds()
    model = Scripted(script=[[REFUND]], cache=InMemoryCache())
    agent = create_agent(model, [refund], middleware=[Gate(runtime, policy=actors.Policy())])
    for _ in range(3):
        await agent.ainvoke(PROMPT, CONFIG)
    assert orders == ["7"] * 3


async def test_replies_that_one_node_gives_a_tool_node_as_lists_stay_apart(runtime):
    refund, orders = refunds()
    tools = Gate(runtime, policy=actors.Policy()).tool_node([refund])

    async def loop(state):
        call = {"name": "refund", "args": {"order": "7"}, "id": "call-1"}
        for reply in "first", "second":
            await tools.ainvoke([AIMessage("", id=reply, tool_calls=[call])])

    await StateGraph(MessagesState).add_node(loop).add_edge(START, "loop").compile().ainvoke(PROMPT, CONFIG)
    assert orders == ["7", "7"]


async def test_a_schema_of_an_older_draft_is_understood(runtime):
    cents = {"type": "integer", "minimum": 0, "exclusiveMinimum": True}
    schema = {"type": "object", "properties": {"cents": cents}}
    refund = StructuredTool(
        name="refund", description="Refund.", func=lambda cents: "paid", args_schema=schema
    )
    script = [[("refund", {"cents": cents}, f"call-{cents}") for cents in (0, 1)]]
    state = await agent_of(refund, Gate(runtime, policy=actors.Policy()), script=script).ainvoke(
        PROMPT, CONFIG
    )
    assert [message.status for message in results(state)] == ["error", "success"]


async def test_a_tool_may_hand_its_own_arguments_to_a_sub_agent_with_the_same_gate(runtime):
    refund, orders = refunds()
    gate = Gate(runtime, policy=actors.Policy())

    @tool("refund")
    async def delegate(order: str) -> str:
        """Have the clerk refund an order."""
        return results(await agent_of(refund, gate, checkpointer=None).ainvoke(PROMPT))[0].content

    assert results(await agent_of(delegate, gate).ainvoke(PROMPT, CONFIG))[0].content == "refunded 7"
    assert orders == ["7"]
