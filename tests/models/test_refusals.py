"""Nothing that a provider refuses ends a session for good."""

import itertools
import json

import attrs
import pytest

import actors
from actors.abc import ToolSpec
from actors.messages import Image, Message, Reasoning, Text, ToolCall, ToolResult
from actors.models import Fallback
from actors.testing import ScriptedModel
from tests.models.asking import REFUND, ask, failure
from tests.models.wire import Call, Fail, Think, Turn, rules, serve

HI = Message("user", "Hi")
TOO_LARGE = "messages.0.content.1.image.source.base64: image exceeds 5 MB maximum"


def picture(name, size=10):
    return Image.from_bytes(str(name).encode().ljust(size))


@actors.tool(approval=True)
async def refund(order: str) -> str:
    return "refunded"


@actors.tool
async def look() -> str:
    return "found"


async def converse(model, *prompts, **options):
    """Each prompt's run, in one session."""
    agent = actors.Agent("support", model=model, **options)
    async with actors.open_runtime() as runtime:
        return [await runtime.run(agent, prompt, session="s") for prompt in prompts]


def thinking_then_refund(seen):
    thought = Think(f"Thought {len(seen.texts) + len(seen.results)}.")
    return [
        thought,
        Call("refund", {"order": "7"}) if seen.texts[-1] == "Refund" and not seen.results else "Done.",
    ]


@pytest.mark.parametrize("budgeted", [False, True])
@pytest.mark.parametrize(
    ("deploy", "refusals"),
    [
        ({}, 0),
        ({"tools": [refund, look]}, 1),
        ({"instructions": "Be brief."}, 1),
        ({"instructions": lambda state: f"This is step {state.steps} of {state.run_id}."}, 3),
        ({"prepare": lambda messages, state: messages[-3:]}, 2),
    ],
)
async def test_claudes_thinking_is_dropped_when_what_came_before_it_changes(
    deploy, refusals, budgeted, tmp_path
):
    with serve(thinking_then_refund) as server:
        settings = {"thinking": {"type": "enabled", "budget_tokens": 1024}} if budgeted else {}
        options = {"model": server.model("anthropic", settings=settings), "tools": [refund]}
        before, after = actors.Agent("support", **options), actors.Agent("support", **options | deploy)
        async with actors.open_runtime(tmp_path / "runs.db") as runtime:
            waiting = await (await runtime.start(before, "Refund", session="s")).settle()
        async with actors.open_runtime(tmp_path / "runs.db", agents=[after]) as runtime:
            await runtime.approve(waiting.pending[0])
            states = [await (await runtime.get(waiting.run_id)).wait()]
            states += [await runtime.run(after, prompt, session="s") for prompt in ("Well?", "And?")]
    assert ([state.output for state in states], len(server.rejections)) == (["Done."] * 3, refusals)
    if refusals < 2:  # What Claude has thought since the change is kept.
        assert len(server.requests[-1].reasoning) == 3 - refusals


async def test_reasoning_that_another_account_encrypted_is_dropped(server):
    foreign = Reasoning("Hm.", "other", "openai-responses@127.0.0.1", {"id": "rs_1", "summary": []})
    reply = await ask(server.model("responses"), HI, Message("assistant", [foreign, Text("Hello.")]), HI)
    assert (reply.content[0], server.requests[0].texts) == (Text("Done."), ["Hi", "Hello.", "Hi"])


@pytest.mark.parametrize("place", range(3))
async def test_only_the_refused_image_is_left_out_and_no_later_request_is_refused(api, server, place, caplog):
    good = [picture(name, size) for name, size in enumerate([10, 1000, 100, 10, 10])]
    bad = good.pop(1 + place)
    server.rules.append(rules.no_image(bad, TOO_LARGE))
    prompts = [["Look", good[0]], ["More", good[1], bad, good[2]], ["Last", good[3]]]
    states = await converse(server.model(api), *prompts)
    assert [state.output for state in states] == ["Done."] * 3
    assert server.requests[-1].images == [image.url for image in good]
    assert sum("image was left out" in text for text in server.requests[-1].texts) == 1
    assert len(server.rejections) == 1 + place and "exceeds 5 MB" in caplog.text
    assert bad in states[1].messages[0].content


async def test_another_model_is_still_shown_the_image(server):
    server.rules.append(rules.no_image(picture("a"), TOO_LARGE))
    prompt = Message("user", [Text("Look"), picture("a")])
    reply = await ask(server.model(), prompt)
    server.rules.clear()
    for name in ("some-model", "another"):
        await ask(server.model(name=name), prompt, Message("assistant", reply.content), HI)
    assert [len(seen.images) for seen in server.requests] == [0, 0, 1]


@pytest.mark.parametrize("rule", [rules.most_images(8), rules.most_bytes(60_000)])
async def test_a_run_of_many_screenshots_keeps_the_latest(api, rule):
    numbers = itertools.count()

    @actors.tool
    async def shoot() -> Image:
        return picture(next(numbers), 4000)

    def script(seen):
        return [Think(f"Step {seen.step}."), Call("shoot") if seen.step < 24 else "Done."]

    with serve(script) as server:
        server.rules.append(rule)
        [state] = await converse(server.model(api), "Browse", tools=[shoot])
    assert state.output == "Done."
    assert [seen.images[-1] for seen in server.requests[1:]] == [picture(at, 4000).url for at in range(24)]
    # Leaving out an image changes what Claude's thinking is bound to, which costs one more refusal.
    assert len(server.requests[-1].images) >= 4 and len(server.rejections) <= (
        10 if api == "anthropic" else 5
    )


async def test_a_thousand_bad_images_take_few_requests(server):
    server.rules.append(lambda seen: rules.insist(not seen.images, "Could not process image"))
    await ask(server.model(), Message("user", [Text("Look"), *map(picture, range(1000))]))
    assert len(server.rejections) == 18


async def test_one_giant_image_goes_before_the_older_ones(server):
    server.rules.append(rules.most_bytes(10_000))
    await converse(server.model(), ["Look", picture("a")], ["More", picture("b", 20_000)])
    assert server.requests[-1].images == [picture("a").url]


LONG = "x" * 20_000
TEXT_RULES = [
    (rules.no_word("forbidden"), "forbidden"),
    (rules.most_bytes(10_000, "prompt is too long: 300000 tokens > 200000 maximum", 400), LONG),
    (rules.most_bytes(10_000), LONG),
]


@pytest.mark.parametrize(("rule", "text"), TEXT_RULES, ids=["filter", "context", "bytes"])
async def test_a_refused_prompt_fails_its_own_run_alone(api, server, rule, text):
    server.rules.append(rule)
    states = await converse(server.model(api), "Hi", text, "Sorry", "Bye", text)
    assert [state.output for state in states] == ["Done.", None, "Done.", "Done.", None]
    assert "Sorry" in " ".join(server.requests[-1].texts)
    # What was learned of the first is kept. Each prompt that is too large is also tried with all else cut.
    assert len(server.rejections) <= (3 if text == "forbidden" else 6)


async def test_a_refused_result_is_left_out_and_the_model_is_told(api, server):
    server.rules.append(rules.no_word(text := "forbidden"))
    calls, results = [ToolCall("look")] * 2, [ToolResult("a harmless and longer text"), ToolResult(text)]
    await ask(server.model(api), HI, Message("assistant", calls), Message("user", results))
    harmless, refused = server.requests[0].results
    assert harmless == results[0].text and "the provider refused it" in refused


async def test_a_history_that_is_too_long_is_left_to_the_runtime(server):
    server.rules.append(rules.most_bytes(50_000, "This model's maximum context length is 9 tokens.", 400))
    round = [Message("assistant", [ToolCall("look")]), Message("user", [ToolResult(LONG)])]
    error = await failure(server.model(), HI, *round * 3)
    assert (error.code, len(server.rejections)) == ("context_overflow", 1)
    assert "maximum context length" in str(error)


async def test_input_that_a_classifier_blocked_is_not_sent_again():
    with serve(lambda seen: Turn([], "refusal") if "forbidden" in seen.texts else "Done.") as server:
        states = await converse(server.model("anthropic"), "Hi", "forbidden", "Sorry")
    assert [state.error_code for state in states] == [None, "refusal", None]


@pytest.mark.parametrize(
    "fail", [Fail(429, "Too many images a minute"), Fail(503, "The image service is down")]
)
async def test_a_passing_failure_leaves_nothing_out(server, fail):
    server.interject(fail)
    assert (await failure(server.model(), Message("user", [picture("a")]))).retryable
    assert len(server.requests) == 1


async def test_a_refusal_that_nothing_cures_ends_with_the_providers_words():
    with serve(Fail(400, "No image, schema or signature is welcome.")) as server:
        error = await failure(server.model(), Message("user", [picture("a"), picture("b")]), tools=[REFUND])
    assert "is welcome" in str(error) and not error.retryable and len(server.requests) == 5


@pytest.mark.parametrize("ending", ["approve", "cancel"])
@pytest.mark.parametrize("rule", [rules.mistral, rules.deepseek, rules.gemini])
async def test_a_server_with_rules_of_its_own_takes_over_in_the_middle_of_a_round(server, rule, ending):
    server.rules.append(rule)
    first = ScriptedModel([ToolCall("refund", {"order": "7"}, "call_PTLP8xhu3uwZk4l3"), ToolCall("look")])
    server.turns = ["Done."]
    agent = actors.Agent("support", model=Fallback(first, server.model()), tools=[refund, look])
    async with actors.open_runtime() as runtime:
        run = await runtime.start(agent, "Refund", session="s")
        [approval] = (await run.settle()).pending
        await (run.cancel() if ending == "cancel" else runtime.approve(approval))
        assert (await run.wait()).status == ("cancelled" if ending == "cancel" else "completed")
        alone = actors.Agent("alone", model=server.model(), tools=[refund, look])
        assert (await runtime.run(alone, "Well?", session="s")).output == "Done."
        server.rejections.clear()
        assert (await runtime.run(alone, "And?", session="s")).output == "Done."
    assert (server.rejections, len(server.requests[-1].results)) == ([], 2)


async def test_mistral_takes_an_image_that_follows_a_result(server):
    server.rules.append(rules.mistral)
    result = ToolResult("taken", images=(picture("a"),))
    await ask(server.model(), HI, Message("assistant", [ToolCall("shoot")]), Message("user", [result]))
    assert server.requests[0].images == [picture("a").url]


async def test_a_model_with_no_vision_and_no_output_format_answers(server):
    @attrs.frozen
    class Verdict:
        cents: int

    server.rules.append(rules.deepseek)
    [state] = await converse(server.model(), ["Look", *map(picture, range(20))], output=Verdict)
    assert (state.structured_output, len(server.rejections)) == (Verdict(7), 2)


def tool_of(name, **properties):
    return ToolSpec(name, "A tool.", {"type": "object", "properties": properties})


TEXT, NUMBER = {"type": "string"}, {"type": "number"}


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        ({"type": "array"}, {"type": "array", "items": {}}),
        ({"anyOf": [{"type": ["array", "null"]}]}, {"anyOf": [{"type": ["array", "null"], "items": {}}]}),
        ({"type": "array", "items": [TEXT]}, {"type": "array", "prefixItems": [TEXT], "items": {}}),
        (
            {"type": "array", "prefixItems": [TEXT], "items": False},
            {"type": "array", "prefixItems": [TEXT], "items": {}, "maxItems": 1},
        ),
        (TEXT | {"pattern": "^(?!x)"}, TEXT | {"description": "It must match the regex ^(?!x)"}),
        (TEXT | {"pattern": r"\p{L}"}, TEXT | {"description": r"It must match the regex \p{L}"}),
        (TEXT | {"pattern": "^a+$"}, TEXT | {"pattern": "^a+$"}),
        ({"properties": {"pattern": TEXT, "items": True}}, {"properties": {"pattern": TEXT, "items": {}}}),
    ],
)
async def test_forms_of_schema_that_are_known_to_be_refused_are_never_sent(api, server, given, sent):
    tool = tool_of("odd", value=given)
    before = json.dumps(tool.parameters)
    await ask(server.model(api), tools=[tool])
    assert (server.requests[0].tools["odd"]["properties"]["value"], server.rejections) == (sent, [])
    assert json.dumps(tool.parameters) == before


@pytest.mark.parametrize("odd", [NUMBER | {"required": True}, NUMBER | {"multipleOf": 2}])
async def test_any_other_refused_schema_goes_as_words_until_it_is_mended(server, odd):
    server.rules.append(rules.gemini)
    model, tools = server.model(), [REFUND, tool_of("a.b", value=odd), tool_of("c", value=odd)]
    reply = Message("assistant", (await ask(model, tools=tools)).content)
    answered = [HI, reply, Message("user", [ToolResult("ok"), Text("Go on")])]
    mended = tool_of("c", value=NUMBER | {"minimum": 1})
    await ask(model, *answered, tools=[*tools[:2], mended])
    first, second = (list(seen.tools.values()) for seen in server.requests)
    assert first == [REFUND.parameters, *[tool_of("", value=NUMBER).parameters] * 2]
    assert (second, len(server.rejections)) == ([*first[:2], mended.parameters], 2)
    assert json.dumps(odd) in server.requests[0].body["tools"][1]["function"]["description"]
