"""What is sent by default to the vendors' own hosts and to others. A transport in this process stands for them all."""

import contextlib

import anthropic
import httpx2
import openai
import pytest

from actors.messages import Text
from actors.models import Anthropic, OpenAI
from tests.models.asking import REFUND, ask, calls, failure
from tests.models.wire import Fail, rules

OPENAI, ANTHROPIC = "https://api.openai.com/v1", "https://api.anthropic.com"


@pytest.fixture
def model_at(server):
    """Whatever its URL says, the model's requests go to the local server and nowhere else."""

    async def relay(request):
        async with httpx2.AsyncClient(trust_env=False) as local:
            url = server.url.removesuffix("/v1") + request.url.path
            answer = await local.post(url, content=request.content)
        headers = {"content-type": answer.headers["content-type"]}
        return httpx2.Response(answer.status_code, content=answer.content, headers=headers)

    @contextlib.asynccontextmanager
    async def model_at(kind, url, name="m", **options):
        http = httpx2.AsyncClient(transport=httpx2.MockTransport(relay), trust_env=False)
        make = openai.AsyncOpenAI if kind is OpenAI else anthropic.AsyncAnthropic
        async with make(base_url=url, api_key="key", http_client=http) as client:
            yield kind(name, client=client, **options)

    return model_at


@pytest.mark.parametrize(
    ("url", "options", "api"),
    [
        (OPENAI, {}, "responses"),
        ("https://eu.api.openai.com/v1", {}, "responses"),
        (OPENAI, {"api": "chat"}, "chat"),
        (OPENAI, {"settings": {"seed": 1}}, "chat"),
        ("https://api.openai.com.test/v1", {}, "chat"),
        ("https://gateway.test/v1", {"api": "responses"}, "responses"),
    ],
)
async def test_openais_own_host_is_called_through_responses(server, model_at, url, options, api):
    async with model_at(OpenAI, url, **options) as model:
        assert (await ask(model)).content == [Text("Done.")]
    assert server.requests[0].api == api


async def test_a_current_model_calls_tools_with_settings_under_chats_names(server, model_at):
    server.rules.append(rules.openai_chat)
    settings = {"max_tokens": 99, "reasoning_effort": "low", "verbosity": "low", "response_format": None}
    choice = {"tool_choice": {"type": "function", "function": {"name": "refund"}}}
    async with model_at(OpenAI, OPENAI, settings=settings | choice) as model:
        assert calls(await ask(model, tools=[REFUND])) == [("refund", {"order": 7})]
    sent = server.requests[0].body
    assert (sent["max_output_tokens"], sent["reasoning"]) == (99, {"effort": "low"})
    assert sent["text"] == {"verbosity": "low", "format": {"type": "text"}}
    assert sent["tool_choice"] == {"type": "function", "name": "refund"}


async def test_a_host_that_refuses_an_api_gets_an_error_that_names_the_other(server):
    server.rules.append(rules.openai_chat)
    error = await failure(OpenAI("m", base_url=server.url), tools=[REFUND])
    assert 'Pass api="responses"' in str(error) and len(server.rejections) == 1
    server.interject(Fail(400, "The requested model 'm' is not supported with the Responses API."))
    assert 'Pass api="chat"' in str(await failure(server.model("responses")))


@pytest.mark.parametrize(
    ("url", "settings", "cache"),
    [
        (ANTHROPIC, {}, {"type": "ephemeral"}),
        (ANTHROPIC, {"cache_control": None}, None),
        (
            ANTHROPIC,
            {"cache_control": {"type": "ephemeral", "ttl": "1h"}},
            {"type": "ephemeral", "ttl": "1h"},
        ),
        ("https://gateway.test", {}, None),
    ],
)
async def test_the_prompt_cache_is_on_at_anthropics_own_host(server, model_at, url, settings, cache):
    async with model_at(Anthropic, url, settings=settings) as model:
        await ask(model)
    assert server.requests[0].body.get("cache_control") == cache


@pytest.mark.parametrize(
    ("name", "settings", "tokens"),
    [
        ("claude-opus-5-5", {}, 32_000),
        ("claude-opus-5-5", {"max_tokens": 100}, 100),
        ("claude-haiku-4-5", {"thinking": {"type": "enabled", "budget_tokens": 30_000}}, 38_192),
        ("claude-3-5-haiku-latest", {}, 8_192),
        ("local", {}, 8_192),
    ],
)
async def test_claude_has_room_for_a_long_call(server, name, settings, tokens):
    await ask(server.model("anthropic", name, settings=settings))
    assert server.requests[0].body["max_tokens"] == tokens
