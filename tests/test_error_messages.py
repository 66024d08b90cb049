"""An error speaks of the public API: it shows neither a private module nor a library's own objects."""

import re

import pytest

import actors
from actors.testing import ScriptedModel

PRIVATE = re.compile(r"actors(\.\w+)*\._|Attribute\(|<class ")


@pytest.mark.parametrize(
    ("verdict", "field"),
    [
        (actors.Deny, "reason"),
        (actors.Halt, "message"),
        (actors.Replace, "text"),
        (actors.NeedsApproval, "reason"),
        (actors.NeedsInput, "question"),
    ],
)
def test_a_verdict_that_is_given_no_text_says_so(verdict, field):
    with pytest.raises(TypeError) as caught:
        verdict(["a list"])
    assert str(caught.value) == f"the {field} of {verdict.__name__} is text, not a value of type list"


async def test_an_object_of_ours_in_the_wrong_place_is_quoted_by_its_public_name():
    agent = actors.Agent("a", model=ScriptedModel("Hi"), tools=[actors.ask_user])
    async with actors.open_runtime() as runtime:
        run = await runtime.start(agent, "Hello")
        state = await run.wait()
        made = [actors.Policy(), actors.Limits(), actors.mcp.stdio("server"), actors.models.OpenAI("m")]
        for wrong in (agent, runtime, run, state, state.messages, run.stream(), runtime.events(), *made):
            with pytest.raises(actors.NotFound, match="there is no run") as caught:
                await runtime.get(wrong)
            assert not PRIVATE.search(str(caught.value))
            with pytest.raises(actors.InvalidArguments, match="takes an event, not a value of type"):
                actors.events.dump(wrong)


async def test_a_field_that_an_event_does_not_have_is_named():
    async with actors.open_runtime() as runtime:
        run = await runtime.start(actors.Agent("a", model=ScriptedModel("Hi")), "Hello")
        started = actors.events.dump((await run.history())[0])
    for wrong in (started | {"colour": 1}, started | {"prompt": started["prompt"] | {"colour": 1}}):
        with pytest.raises(actors.InvalidArguments, match="colour") as caught:
            actors.events.load(wrong)
        assert not PRIVATE.search(str(caught.value))


async def test_a_wrong_call_of_any_method_of_the_runtime_names_the_runtime():
    async with actors.open_runtime() as runtime:
        for name in [name for name in dir(runtime) if not name.startswith("_")]:
            with pytest.raises(TypeError, match=rf"^Runtime\.{name}\(\) got an unexpected keyword"):
                getattr(runtime, name)(colour=1)
