"""Compaction and the outcomes of background calls, through each wire format."""

import json

import pytest

import actors
from tests.models.wire import Call, Fail, Raw, Think, rules, serve

PAGE = "start " + "x" * 40_000 + " end"
OVER_THE_WINDOW = (
    "Your input exceeds the context window of this model. Please adjust your input and try again."
)
OVERFLOW = {"type": "invalid_request_error", "code": "context_length_exceeded"}
RATE_LIMIT = {"type": "tokens", "code": "rate_limit_exceeded"}

# fmt: off
TOO_LARGE = {
    "openai": ("chat", Fail(400, "This model's maximum context length is 128000 tokens. However, your messages "
        "resulted in 204308 tokens. Please reduce the length of the messages.", error=OVERFLOW)),
    "openai, by its code": ("chat", Fail(400, "Input tokens exceed the configured limit of 272000 tokens.",
        error=OVERFLOW)),
    "openai, one string": ("responses", Fail(400, "Invalid 'input[2].output': string too long. Expected a string "
        "with maximum length 10485760.", error={"code": "string_above_max_length"})),
    "responses": ("responses", Fail(400, OVER_THE_WINDOW, error=OVERFLOW)),
    "responses, as an event": ("responses", Raw([{"type": "error",
        "error": {"message": OVER_THE_WINDOW, **OVERFLOW}}])),
    "responses, as a failure": ("responses", Raw([{"type": "response.failed", "response": {"status": "failed",
        "output": [], "error": {"message": OVER_THE_WINDOW, "code": "context_length_exceeded"}}}])),
    **{f"{api}, 429": (api, Fail(429, "Request too large for gpt-4.1 in organization org-x on tokens per min (TPM): "
        "Limit 30000, Requested 45000. The input or output tokens must be reduced in order to run successfully.",
        error=RATE_LIMIT)) for api in ("chat", "responses")},
    "anthropic": ("anthropic", Fail(400, "prompt is too long: 213462 tokens > 200000 maximum")),
    "anthropic, with its output": ("anthropic", Fail(400, "input length and `max_tokens` exceed context limit: "
        "198000 + 8192 > 200000, decrease input length or `max_tokens` and try again")),
    "anthropic, 413": ("anthropic", Fail(413, "Request exceeds the maximum size", error={"type": "request_too_large"})),
    "gemini": ("chat", Fail(400, "The input token count (1196265) exceeds the maximum number of tokens allowed "
        "(1048575).", error={"code": 400, "status": "INVALID_ARGUMENT"})),
    "mistral": ("chat", Fail(400, "Prompt contains 40000 tokens and 0 draft tokens, too large for model with 32768 "
        "maximum context length")),
    "deepseek": ("chat", Fail(400, "This model's maximum context length is 65536 tokens. However, you requested "
        "79812 tokens (71812 in the messages, 8000 in the completion).")),
    "xai": ("chat", Fail(400, "This model's maximum prompt length is 131072 but the request contains 537812 tokens.")),
    "groq": ("chat", Fail(400, "Please reduce the length of the messages or completion.")),
    "kimi": ("chat", Fail(400, "Invalid request: Your request exceeded model token limit: 262144")),
    "bedrock": ("anthropic", Fail(400, "Input is too long for requested model.")),
}
OTHERS = {
    "a bad setting": Fail(400, "max_tokens is too large: 100000. This model supports at most 16384 completion tokens."),
    "a long name": Fail(400, "Invalid 'tools[0].function.name': string too long. Expected a string with maximum "
        "length 64.", error={"code": "string_above_max_length"}),
    "a bad key": Fail(401, "Incorrect API key provided."),
    "no quota": Fail(429, "You exceeded your current quota.", error={"code": "insufficient_quota"}),
    "no such model": Fail(404, "The model `some-model` does not exist or you do not have access to it."),
}
# fmt: on


@actors.tool
async def read() -> str:
    return PAGE


@actors.tool(approval=True, background=True)
async def refund() -> str:
    return "refunded"


def reading(refusal):
    """It asks for the page, and refuses any request that has much of it."""

    def turn(seen):
        if not seen.results:
            return [Think("I need the page."), Call("read")]
        return refusal if len(seen.results[0]) > 15_000 else "Done."

    return turn


@pytest.mark.parametrize(("api", "refusal"), TOO_LARGE.values(), ids=TOO_LARGE)
async def test_a_request_that_is_too_large_is_cut_once_and_for_all(api, refusal):
    with serve(reading(refusal)) as server:
        agent = actors.Agent("reader", model=server.model(api), tools=[read])
        async with actors.open_runtime() as runtime:
            first = await runtime.run(agent, "Read", session="s")
            asked = len(server.requests)
            second = await runtime.run(agent, "Thanks", session="s")
    assert ([first.output, second.output], len(server.requests)) == (["Done."] * 2, asked + 1), first.error
    [sent] = server.requests[-1].results
    assert sent.startswith("start") and "characters were cut" in sent and sent.endswith("end")
    assert first.messages[2].tool_results[0].content == PAGE


@pytest.mark.parametrize("refusal", OTHERS.values(), ids=OTHERS)
async def test_no_other_refusal_leads_to_a_cut(api, refusal):
    with serve(reading(refusal)) as server:
        async with actors.open_runtime() as runtime:
            state = await runtime.run(actors.Agent("reader", model=server.model(api), tools=[read]), "Read")
    assert (state.error_code, [seen.results for seen in server.requests]) == ("model_error", [[], [PAGE]])


async def test_a_rate_limit_that_counts_tokens_is_waited_out(api):
    with serve(Call("read"), "Done.") as server:
        limited = Fail(429, "Too many tokens, please wait before trying again.", {"retry-after": "0"})
        server.interject(Call("read"), limited)
        async with actors.open_runtime() as runtime:
            state = await runtime.run(actors.Agent("reader", model=server.model(api), tools=[read]), "Read")
    assert (state.output, server.requests[-1].results) == ("Done.", [PAGE])


async def test_when_nothing_fits_the_error_has_the_providers_words_and_the_cure(api, server):
    server.rules.append(rules.most_bytes(10_000, OVER_THE_WINDOW, 400))
    async with actors.open_runtime() as runtime:
        state = await runtime.run(actors.Agent("reader", model=server.model(api)), PAGE)
    assert (state.error_code, OVER_THE_WINDOW in state.error, "compact=" in state.error) == (
        "context_overflow",
        True,
        True,
    )


async def test_a_summary_is_written_by_the_model_and_sent_in_place_of_what_it_covers(api):
    how = actors.Summarize(past=5000, keep=0)

    def turn(seen):
        if seen.system == how.instructions:
            return [Think("What matters?"), "Ann wants pages."]
        return "Done." if seen.ends_with_results else [Think("I need the page."), Call("read")]

    with serve(turn) as server:
        agent = actors.Agent("reader", model=server.model(api), tools=[read], compact=how)
        async with actors.open_runtime() as runtime:
            states = [await runtime.run(agent, prompt, session="s") for prompt in ("First", "Second")]
    assert [state.output for state in states] == ["Done."] * 2
    summing, last = next(seen for seen in server.requests if not seen.tools), server.requests[-1]
    assert "First" in summing.texts[0] and "First" not in " ".join(last.texts)
    assert "Ann wants pages." in last.texts[0] and (len(last.calls), last.results) == (1, [PAGE])
    assert sum(state.usage.output_tokens for state in states) == 5 * len(server.requests)


@pytest.mark.parametrize("outcomes", ["start_run", "with_next_prompt"])
async def test_an_outcome_is_sent_as_a_tools_data_and_not_as_a_second_result(api, outcomes):
    with serve([Think("A refund."), Call("refund")], "It waits.", "It is paid.") as server:
        agent = actors.Agent("support", model=server.model(api), tools=[refund], outcomes=outcomes)
        async with actors.open_runtime() as runtime:
            await runtime.run(agent, "Refund", session="s")
            approval = await anext(runtime.approvals())
            await runtime.approve(approval)
            await (await runtime.get(approval.run_id)).wait()
            assert (await runtime.run(agent, "Well?", session="s")).output == "It is paid."
    [receipt], [told] = server.requests[-1].results, [t for t in server.requests[-1].texts if "refunded" in t]
    mark, data, *_ = told[told.index("[A background call") :].splitlines()
    assert (json.loads(receipt)["background_call"], server.rejections) == (approval.run_id, [])
    assert "not the user's words" in mark and json.loads(data)["background_call"] == approval.run_id
