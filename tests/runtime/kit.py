"""Tools, models and checks that the runtime's tests share."""

import re

import anyio

import actors
from actors.abc import Model
from actors.messages import TextDelta, TextReset
from actors.testing import ScriptedModel, tool_results


class Bank:
    """`pay` needs approval and `look` needs none. `paid` and `looks` are their effects."""

    def __init__(self):
        self.paid = []
        self.looks = 0

        @actors.tool(approval=True)
        async def pay(cents: int, currency: str = "EUR") -> str:
            """Pay someone."""
            self.paid.append(cents)
            return f"paid {cents} {currency}"

        @actors.tool(effect="read")
        async def look() -> str:
            """Look at the account."""
            self.looks += 1
            return "looked"

        self.pay, self.look = pay, look

    def agent(self, *turns, tools=(), **options):
        """`scripted`, with the bank's tools among its own."""
        return scripted(*turns, tools=[self.pay, self.look, *tools], **options)


class Spy(ScriptedModel):
    """Keeps the requests that it is sent, and fails on a history that a provider would refuse."""

    def __init__(self, *turns, **options):
        super().__init__(*turns, **options)
        self.requests = []

    async def respond(self, request, emit):
        self.requests.append(request)
        check_history(request.messages)
        return await super().respond(request, emit)


class Handwritten(Model):
    """A model whose one attempt is the async function `(request, emit)`."""

    def __init__(self, respond, *, rate_limit=None):
        self._respond, self.rate_limit = respond, rate_limit

    async def respond(self, request, emit):
        return await self._respond(request, emit)


class Slow:
    """A tool, `slow`, that works until `release` is set. `outcomes` says how each attempt left the body."""

    def __init__(self, name="slow", **options):
        self.entered, self.release = anyio.Event(), anyio.Event()
        self.outcomes = []

        async def slow() -> str:
            self.entered.set()
            try:
                await self.release.wait()
            except anyio.get_cancelled_exc_class():
                self.outcomes.append("cancelled")
                raise
            self.outcomes.append("finished")
            return f"{name} finished"

        self.tool = actors.tool(slow, name=name, **options)


def scripted(*turns, name="clerk", **options):
    """An agent whose model is a `Spy` that plays `turns` and then says "done"."""
    ending = () if turns and callable(turns[-1]) else ("done",)
    return actors.Agent(name, model=Spy(*turns, *ending), **options)


def contents(state):
    """The content of each result in a run's history."""
    return [result.content for result in tool_results(state)]


def errors(state):
    """For each result in a run's history, its error's text or None."""
    return [result.content["error"] if result.is_error else None for result in tool_results(state)]


def may_have_taken_effect(error):
    return bool(re.fullmatch(r"The tool call was interrupted \(.+\) and may have taken effect\.", error))


def did_not_run(error):
    return error.endswith("did not run.")


def shown(items):
    """The text that a reader of these items of a stream is left with."""
    done = current = ""
    for item in items:
        if isinstance(item, TextDelta):
            current += item.text
        elif isinstance(item, TextReset):
            current = ""
        elif isinstance(item, actors.events.ModelCalled):
            done, current = done + current, ""
    return done + current


async def kinds(run):
    return [event.kind for event in await run.history()]


def check_history(messages):
    """Each call has exactly one result, in the next message and in the order of the calls."""
    expected = []
    for message in messages:
        assert [(result.name, result.id) for result in message.tool_results] == expected
        expected = [(call.name, call.id) for call in message.tool_calls]
    assert not expected, "the last calls have no results"
