"""Questions on stdio before protocol 2026-07-28, where nothing says which call one belongs to."""

import json

import actors
from actors.testing import call
from tests.mcp_servers.helping import agent_of, until


async def told(run):
    return json.loads((await run.wait()).results[0].content)


async def test_a_question_can_be_answered_confirmed_declined_or_dismissed(plain):
    agent, empty = agent_of(plain()), {"type": "object", "properties": {}}
    async with actors.open_runtime() as runtime:
        questions = runtime.questions()
        run = await runtime.start_tools(agent, [call("ask", question="Who?")])
        question = await anext(questions)
        assert (question.question, question.schema["required"]) == ("Who?", ["name"])
        await runtime.answer(question, {"name": "Ada", "other": {}})
        assert await told(run) == {"action": "accept", "content": {"name": "Ada"}}
        for answer, action in [(True, "accept"), (False, "decline")]:
            run = await runtime.start_tools(agent, [call("ask", question="Sure?", schema=empty)])
            await runtime.answer(await anext(questions), answer)
            assert (await told(run))["action"] == action
        run = await runtime.start_tools(agent, [call("ask", question="Who?")])
        await runtime.dismiss(await anext(questions))
        assert await told(run) == {"action": "cancel"}


async def test_fields_that_the_person_leaves_out_are_sent_with_their_defaults(plain):
    fields = {
        "name": {"type": "string", "default": "Ada"},
        "age": {"type": "integer", "default": 30},
        "sure": {"type": "boolean", "default": False},
        "note": {"type": "string", "default": None},
    }
    schema = {"type": "object", "properties": fields, "required": ["name"]}
    async with actors.open_runtime() as runtime:
        run = await runtime.start_tools(agent_of(plain()), [call("ask", question="Who?", schema=schema)])
        await runtime.answer(await anext(runtime.questions()), {"age": 0})
        assert (await told(run))["content"] == {"name": "Ada", "age": 0, "sure": False}


async def test_runs_that_ask_at_once_each_get_their_own_question(plain):
    agent = agent_of(plain())
    async with actors.open_runtime() as runtime:
        runs = [await runtime.start_tools(agent, [call("ask", question=id)], run_id=id) for id in "abcd"]
        questions = runtime.questions()
        for _ in runs:
            question = await anext(questions)
            assert question.question == question.run_id
            await runtime.answer(question, {"name": question.run_id})
        assert [(await told(run))["content"]["name"] for run in runs] == list("abcd")


async def test_a_question_waits_for_another_runs_call_to_end(plain, tmp_path):
    agent = agent_of(plain())
    async with actors.open_runtime() as runtime:
        await runtime.start_tools(agent, [call("read", after=str(tmp_path / "go"))])
        await until(plain.calls)
        run = await runtime.start_tools(agent, [call("ask", question="Who?")])
        await until(lambda: plain.heard("asked"))
        assert not await runtime.pending()
        (tmp_path / "go").touch()
        assert (await anext(runtime.questions())).run_id == run.id
        await run.cancel()


async def test_of_two_questions_that_cannot_be_told_apart_one_is_refused(plain, tmp_path):
    agent, go = agent_of(plain()), tmp_path / "go"
    async with actors.open_runtime() as runtime:
        runs = {
            tool: await runtime.start_tools(agent, [call(tool, question=tool, after=str(go))], run_id=tool)
            for tool in ("ask", "ask_too")
        }
        await until(lambda: len(plain.calls()) == 2)
        go.touch()
        question = await anext(runtime.questions())
        assert question.question == question.run_id
        await runs.pop(question.run_id).cancel()
        assert "cannot tell which" in (await told(*runs.values()))["message"]


async def test_a_cancelled_calls_late_question_goes_to_no_other_run(plain, tmp_path):
    agent, late, end = agent_of(plain()), tmp_path / "late", tmp_path / "end"
    async with actors.open_runtime() as runtime:
        cancelled = await runtime.start_tools(agent, [call("ask", question="Private?", after=str(late))])
        await until(plain.calls)
        await cancelled.cancel()
        other = await runtime.start_tools(agent, [call("read", after=str(end))])
        await until(lambda: len(plain.calls()) == 2)
        late.touch()
        await until(lambda: plain.heard("error"))
        end.touch()
        assert (await other.wait()).results[0].content == "read"
        run = await runtime.start_tools(agent, [call("ask", question="Who?")])
        assert (await anext(runtime.questions())).question == "Who?"
        await run.cancel()


async def test_after_a_cancel_at_a_question_the_next_run_can_be_asked(plain):
    agent = agent_of(plain())
    async with actors.open_runtime() as runtime:
        questions = runtime.questions()
        for _ in range(2):
            run = await runtime.start_tools(agent, [call("ask", question="Who?")])
            assert (await anext(questions)).run_id == run.id
            assert (await run.cancel()).pending == []


async def test_a_death_during_a_question_closes_it_and_leaves_the_call_in_doubt(plain):
    agent = agent_of(plain())
    async with actors.open_runtime() as runtime:
        run = await runtime.start_tools(agent, [call("ask", question="Who?")])
        question = await anext(runtime.questions())
        await runtime.start_tools(agent, [call("die")])
        doubts = runtime.in_doubt()
        assert run.id in {(await anext(doubts)).run_id for _ in range(2)}
        assert (await runtime.record(question.id)).status == "cancelled"
