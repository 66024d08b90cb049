"""A value of very many parts is parsed and copied while other runs go on. A small one takes no thread."""

import contextvars
import dataclasses
import json
import threading

import pytest
import trio

import actors
from actors._core.data import inputs
from actors._core.data.values import PlainCopy
from actors.abc import Reply
from actors.messages import Message, ToolCall
from actors.testing import call
from tests.runtime.kit import Handwritten, contents, errors, scripted

tenant = contextvars.ContextVar("tenant")
MANY = 6_000


def rows(count):
    return [{"number": number} for number in range(count)]


def is_off_the_loop():
    return threading.current_thread() is not threading.main_thread()


@pytest.fixture
def seen():
    """Where, and for which tenant, the validator of `Row` ran."""
    Row.seen = set()
    return Row.seen


@dataclasses.dataclass
class Row:
    number: int
    note: str = ""

    def __post_init__(self):
        self.seen.add((is_off_the_loop(), tenant.get()))
        if self.number < 0:
            raise ValueError("it is negative")


async def total(rows: list[Row]) -> int:
    return sum(row.number for row in rows)


@pytest.mark.parametrize("count", [3, MANY])
@pytest.mark.parametrize("is_quoted", [False, True])
async def test_only_large_arguments_are_parsed_in_a_thread_and_validators_work_there(seen, count, is_quoted):
    tenant.set("acme")
    good, bad = rows(count), [*rows(count), {"number": -1}]
    calls = [call("total", rows=json.dumps(one) if is_quoted else one) for one in (good, bad)]
    async with actors.open_runtime() as runtime:
        state = await runtime.run(scripted(calls, tools=[actors.tool(total)]), "Go")
    assert contents(state)[0] == sum(range(count))
    assert f"rows[{count}]: it is negative" in errors(state)[1]
    assert seen == {(count == MANY, "acme")}


@pytest.mark.parametrize("count", [3, MANY])
async def test_only_a_large_typed_answer_is_parsed_in_a_thread(seen, count):
    tenant.set("acme")
    async with actors.open_runtime() as runtime:
        state = await runtime.run(scripted(json.dumps(rows(count)), output=list[Row]), "Go")
    assert [row.number for row in state.structured_output] == list(range(count))
    assert seen == {(count == MANY, "acme")}


async def test_an_edit_of_one_row_among_many_runs_as_it_was_reviewed(seen):
    tenant.set("acme")
    agent = scripted(call("total", rows=rows(MANY)), tools=[actors.tool(total, approval=True)])
    async with actors.open_runtime() as runtime:
        run = await runtime.start(agent, "Go")
        [record] = (await run.settle()).pending
        record.reviewed_arguments["rows"][100]["number"] += 7
        await runtime.approve(record, arguments=record.reviewed_arguments)
        assert contents(await run.wait())[0]["result"] == sum(range(MANY)) + 7
    assert seen == {(True, "acme")}


async def test_a_long_parse_holds_up_neither_another_run_nor_its_own_cancel():
    entered, release = threading.Event(), threading.Event()

    @dataclasses.dataclass
    class Table:
        cells: list[int]

        def __post_init__(self):
            if self.cells[0]:
                entered.set()
                assert release.wait(30)

    async def size(table: Table) -> int:
        return len(table.cells)

    agent = actors.Agent("a", tools=[actors.tool(size)])
    slow, quick = ([ToolCall("size", {"table": {"cells": [cell] * MANY}})] for cell in (1, 0))
    async with actors.open_runtime() as runtime:
        run = await runtime.start_tools(agent, slow)
        assert await trio.to_thread.run_sync(entered.wait, 30)
        assert (await runtime.call_tools(agent, quick))[0].content == MANY
        state = await run.cancel()
        release.set()
    assert state.status == "cancelled" and state.results[0].content["error"].endswith("did not run.")


@pytest.mark.parametrize("count", [3, MANY])
async def test_the_calls_in_a_reply_a_batch_and_a_history_are_copied_in_a_thread_only_if_large(
    count, monkeypatch
):
    places, copy = [], inputs.tool_call
    monkeypatch.setattr(inputs, "tool_call", lambda *args: places.append(is_off_the_loop()) or copy(*args))
    made = ToolCall("missing", {"rows": rows(count)})

    async def respond(request, emit):
        return Reply([made], finish="length")

    agent = actors.Agent("a", model=Handwritten(respond))
    async with actors.open_runtime() as runtime:
        await runtime.call_tools(agent, iter([made]))
        await runtime.run(agent, "Go", history=[Message("user", "Hi"), Message("assistant", [made])])
    assert places == [count == MANY] * 3


async def test_a_tools_request_and_a_filter_are_copied_in_pieces(monkeypatch):
    pieces, advance, large = [], PlainCopy.advance, [0] * 100_000

    def advance_and_note(copy, *steps):
        before = copy.counted
        advance(copy, *steps)
        pieces.append(copy.counted - before)

    async def render() -> object:
        return actors.NeedsResult(large)

    monkeypatch.setattr(PlainCopy, "advance", advance_and_note)
    async with actors.open_runtime() as runtime:
        run = await runtime.start(scripted(call("render"), tools=[actors.tool(render)]), "Go")
        assert (await run.settle()).pending[0].request == large
        for listing in (runtime.runs, runtime.pending):
            assert not await listing(metadata={"key": large})
    assert sum(pieces) >= 600_000 and max(pieces) < 50_000
