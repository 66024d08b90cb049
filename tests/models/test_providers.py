"""Making, checking, naming and pricing a model. Only the local server is ever called."""

import subprocess
import sys

import openai
import pytest

from actors import InvalidArguments
from actors.abc import ModelError
from actors.messages import Text, Usage
from actors.models import Anthropic, Fallback, OpenAI, Price, from_name
from tests.models.asking import ask
from tests.models.wire import Fail

LOCAL = "http://127.0.0.1:1/v1"
MILLION_EACH = Usage(1_000_000, 1_000_000)
WITHOUT_EXTRAS = """
import sys, trio
sys.modules.update(dict.fromkeys(["openai", "anthropic", "anyio", "httpx2", "genai_prices"]))
from actors.messages import Usage
from actors.models import Anthropic, OpenAI
for model in OpenAI("gpt-4o"), Anthropic("m"):
    assert model.price(Usage(1, 1)) is None
    trio.run(model.aclose)
    try:
        model.check()
    except Exception as error:
        print(error)
"""


def test_without_the_extras_a_model_can_be_made_and_its_check_names_the_cure():
    done = subprocess.run([sys.executable, "-c", WITHOUT_EXTRAS], capture_output=True, text=True, check=True)
    assert done.stdout.splitlines() == [
        f"the {extra} package is not installed: pip install 'trio-actors[{extra}]'"
        for extra in ("openai", "anthropic")
    ]


@pytest.mark.parametrize(
    ("kind", "variable"),
    [(OpenAI, "OPENAI_API_KEY"), (Anthropic, "ANTHROPIC_API_KEY"), (Anthropic, "ANTHROPIC_AUTH_TOKEN")],
)
def test_a_missing_key_is_named_and_may_be_set_later(kind, variable, monkeypatch):
    model = kind("m")
    with pytest.raises(ModelError, match=f"^no API key: set {kind.__name__.upper()}_API_KEY"):
        model.check()
    monkeypatch.setenv(variable, "key\n")
    model.check()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"base_url": "localhost:8080"}, "must be an http"),
        ({"base_url": "http://localhost:port"}, "must be an http"),
        ({"api_key": "two\nlines"}, "a character that no key has"),
    ],
)
def test_a_malformed_url_or_key_fails_the_check(options, words):
    with pytest.raises(ModelError, match=words):
        OpenAI("m", **options).check()


async def test_a_local_server_needs_no_key(api, server):
    assert (await ask(server.model(api, api_key=None))).content == [Text("Done.")]


@pytest.mark.parametrize("kind", [OpenAI, Anthropic])
async def test_the_url_and_key_come_from_the_environment(kind, server, monkeypatch):
    for name, value in server.env.items():
        monkeypatch.setenv(name, value)
    await ask(kind("m"))
    assert "test-key" in str(server.requests[0].headers)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: OpenAI(""), "name"),
        (lambda: OpenAI("m", api="completions"), "'chat' or 'responses'"),
        (lambda: OpenAI("m", settings={"extra_body": {"tools": []}}), "cannot hold 'tools'"),
        (lambda: OpenAI("m", settings="temperature=0"), "must be a mapping"),
        (lambda: OpenAI("m", rate_limit=0), "rate_limit"),
        (lambda: OpenAI("m", stall_timeout=float("nan")), "stall_timeout"),
        (lambda: OpenAI("m", price=(1, 2)), "Price"),
        (lambda: OpenAI("m", client=openai.OpenAI(api_key="k")), "must be an openai.AsyncOpenAI"),
        (lambda: OpenAI("m", client=openai.AsyncOpenAI(api_key="k"), api_key="k"), "leave out"),
        (lambda: Price(-1, 2), "Price.input"),
        (lambda: Price(1, None), "Price.output"),
        (lambda: Fallback(), "one model or more"),
        (lambda: Fallback([OpenAI("m")]), "one model or more"),
        (lambda: from_name("antropic:m"), "unknown provider 'antropic'"),
        (lambda: from_name("openai:"), "name"),
    ],
)
def test_a_bad_option_is_named_at_once(make, words):
    with pytest.raises(InvalidArguments, match=words):
        make()


def test_an_account_is_a_url_a_key_and_a_name():
    account = OpenAI("m", base_url=LOCAL, api_key="a").account
    assert OpenAI("m", base_url=LOCAL + "/", api_key="a", api="responses").account == account
    assert OpenAI("m", client=openai.AsyncOpenAI(base_url=LOCAL, api_key="a")).account == account
    others = [("n", LOCAL, "a"), ("m", LOCAL + "2", "a"), ("m", LOCAL, "b")]
    assert account not in [OpenAI(name, base_url=url, api_key=key).account for name, url, key in others]


@pytest.mark.parametrize(
    ("text", "api", "name"),
    [
        ("openai:ft:a:b", "chat", "ft:a:b"),
        ("openai-chat:m", "chat", "m"),
        ("openai-responses:m", "responses", "m"),
        ("anthropic:m", "anthropic", "m"),
        ("m", "chat", "m"),
        ("qwen3:8b", "chat", "qwen3:8b"),
    ],
)
async def test_a_name_picks_the_api(server, text, api, name):
    await ask(from_name(text, server.url))
    assert (server.requests[0].api, server.requests[0].body["model"]) == (api, name)


def test_a_vendors_model_has_its_listed_price_and_cached_tokens_cost_less():
    assert OpenAI("gpt-4o-2024-08-06").price(MILLION_EACH) == 12.5
    model = Anthropic("claude-haiku-4-5")
    assert model.price(Usage(1000, cache_read_tokens=1000)) < model.price(Usage(1000))
    assert model.price(Usage(1000, cache_write_tokens=1000)) > model.price(Usage(1000))
    assert model.price(Usage()) == 0


@pytest.mark.parametrize(
    ("name", "url"),
    [("no-such-model", None), ("gpt-4o", LOCAL), ("gpt-4o", "https://api.openai.com.test/v1")],
)
def test_an_unknown_price_is_none_and_a_name_alone_finds_none(name, url):
    assert OpenAI(name, base_url=url).price(MILLION_EACH) is None
    assert OpenAI(name, base_url=url).price(Usage()) is None


def test_a_url_from_the_environment_is_not_priced_as_the_vendor(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", LOCAL)
    assert OpenAI("gpt-4o").price(MILLION_EACH) is None


def test_a_given_price_wins():
    usage = Usage(6_000_000, 1_000_000, 2_000_000, 3_000_000)
    assert OpenAI("gpt-4o", price=Price(1, 10)).price(usage) == 16
    assert OpenAI("gpt-4o", price=Price(1, 10, cache_read=0, cache_write=2)).price(usage) == 17


def test_a_fallback_is_flat_and_is_priced_and_checked_as_a_whole():
    cheap, dear = (OpenAI("m", base_url=LOCAL, price=Price(each, each)) for each in (1, 5))
    keyless = Anthropic("unlisted")
    nested = Fallback(cheap, Fallback(dear, keyless))
    assert nested.candidates == (cheap, dear, keyless)
    assert (Fallback(cheap, dear).price(MILLION_EACH), nested.price(MILLION_EACH)) == (10, None)
    with pytest.raises(ModelError, match="ANTHROPIC_API_KEY"):
        nested.check()


async def test_a_fallback_answers_outside_a_runtime(server):
    server.interject(Fail(500))
    assert (await ask(Fallback(server.model(), server.model("anthropic")))).content == [Text("Done.")]
    assert [seen.api for seen in server.requests] == ["chat", "anthropic"]
