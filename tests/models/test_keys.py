"""Which server is sent the environment's credentials. A mock transport stands for every named host."""

import anthropic
import httpx2
import openai
import pytest

from actors.abc import ModelError, Request
from actors.messages import Message, Text
from actors.models import Anthropic, OpenAI, from_name
from actors.remote import OpenAIAgents
from tests.models.asking import ask, failure
from tests.models.wire import Fail, serve

ENVIRONMENT = {
    "OPENAI_API_KEY": "private-key",
    "OPENAI_ADMIN_KEY": "private-admin",
    "OPENAI_ORG_ID": "private-organization",
    "OPENAI_PROJECT_ID": "private-project",
    "OPENAI_CUSTOM_HEADERS": "X-Team: private-team",
    "ANTHROPIC_API_KEY": "private-key",
    "ANTHROPIC_AUTH_TOKEN": "private-token",
    "ANTHROPIC_CUSTOM_HEADERS": "X-Team: private-team",
}
KINDS = [OpenAI, Anthropic, OpenAIAgents]


@pytest.fixture(autouse=True)
def environment(no_provider_in_the_environment, monkeypatch):
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def sent(monkeypatch):
    """The headers of each request, all of which are refused before they reach a socket."""
    seen = []

    def refuse(request):
        seen.append(dict(request.headers))
        return httpx2.Response(401, json={"error": {"message": "Who are you? " * 100}})

    def client(**options):
        return httpx2.AsyncClient(transport=httpx2.MockTransport(refuse), trust_env=False, **options)

    for sdk in (openai, anthropic):
        monkeypatch.setattr(sdk, "DefaultAsyncHttpxClient", client)
    return seen


async def refusal(model):
    if not isinstance(model, OpenAIAgents):
        return str(await failure(model))
    with pytest.raises(ModelError) as caught:
        await model.start(Request([Message("user", "Hi")]), key="k")
    await model.aclose()
    return str(caught.value)


def vendor(kind):
    return "anthropic" if kind is Anthropic else "openai"


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("url", [None, "https://API.{}.com:443/v1/", "https://eu.api.{}.com/v1"])
async def test_the_vendor_is_sent_what_the_environment_holds(kind, url, sent):
    assert "No key" not in await refusal(kind("m", base_url=url and url.format(vendor(kind))))
    [headers] = sent
    assert "private-key" in str(headers) and headers["x-team"] == "private-team"
    assert kind is Anthropic or headers["openai-project"] == "private-project"


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("url", [None, "https://Gateway.test:443/ours/v1/"])
async def test_so_is_the_environments_own_url(kind, url, sent, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "https://gateway.test/ours/v1")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "https://gateway.test/ours")
    await refusal(kind("m", base_url=url))
    assert "private-key" in str(sent) and "private-team" in str(sent)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "url",
    [
        "https://other.test/ours/v1",
        "https://gateway.test/theirs/v1",
        "https://gateway.test:8443/ours/v1",
        "http://gateway.test/ours/v1",
        "http://api.{}.com/v1",
        "https://api.{}.com.test/v1",
        "https://api.{}.com@other.test/v1",
    ],
)
async def test_any_other_url_is_sent_none_of_it_and_its_401_names_the_cure(kind, url, sent, monkeypatch):
    variable = f"{vendor(kind).upper()}_BASE_URL"
    monkeypatch.setenv(variable, "https://gateway.test/ours/v1")
    error = await refusal(kind("m", base_url=url.format(vendor(kind))))
    assert len(sent) == 1 and "private" not in str(sent)
    assert f"pass api_key=, or set {variable}" in error and len(error) == 1000


@pytest.mark.parametrize("kind", KINDS)
async def test_another_server_is_sent_its_own_key_alone(kind, sent, monkeypatch):
    monkeypatch.setenv(
        f"{vendor(kind).upper()}_CUSTOM_HEADERS", "Authorization: Bearer private\nX-Team: private"
    )
    error = await refusal(kind("m", base_url="https://other.test/v1", api_key="its-own"))
    assert "its-own" in str(sent) and "private" not in str(sent) and "No key" not in error


@pytest.mark.parametrize("name", ["m", "openai:m", "openai-responses:m", "anthropic:m"])
async def test_a_model_named_as_on_the_command_line_keeps_it_from_another_server(name, server):
    await ask(from_name(name, server.url))
    assert "private" not in str(server.requests[0].headers)


def redirect(api, to):
    path = {"chat": "/chat/completions", "responses": "/responses", "anthropic": "/messages"}[api]
    return Fail(307, headers={"location": to.url + path})


async def test_a_redirect_carries_private_headers_only_within_one_server(api, server, monkeypatch):
    for name in ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL"):
        monkeypatch.setenv(name, server.env[name])
    model = server.model(api, api_key=None, settings={"extra_headers": {"X-Api-Key": "private-extra"}})
    with serve() as other:
        server.interject(redirect(api, server), redirect(api, other))
        assert (await ask(model)).content == [Text("Done.")]
    first, second = server.requests
    assert first.headers == second.headers and "private-team" in str(first.headers)
    assert "private" not in str(other.requests[0].headers)


async def test_a_401_after_a_redirect_names_the_cure(api, server):
    with serve(key="test-key") as other:
        server.interject(redirect(api, other))
        assert "No key follows a redirect" in str(await failure(server.model(api)))
