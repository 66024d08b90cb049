"""The models that users name."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

from .._core.data.errors import InvalidArguments
from .._define.model import Model
from ._adapter import Adapter
from ._chat import Chat
from ._endpoint import Endpoint
from ._messages import Messages
from ._prices import Price
from ._responses import Responses
from ._sdk import ANTHROPIC, OPENAI
from ._served import STALL_TIMEOUT

if TYPE_CHECKING:
    import anthropic
    import openai


class OpenAI(Adapter):
    """A model at OpenAI, or at any server that speaks its API: llama.cpp, vLLM, Ollama, a gateway.

    `base_url` and `api_key` default to `OPENAI_BASE_URL` and `OPENAI_API_KEY`. The environment's key goes
    only to OpenAI or to `OPENAI_BASE_URL`: any other server gets `api_key`, or no key. `client` replaces
    both options, and stays yours to close. `settings` go into every request as they are.
    `rate_limit` is in calls a second. A call fails, to be tried again, after `stall_timeout` seconds with
    no event.
    """

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        api: Literal["chat", "responses"] = "chat",
        client: openai.AsyncOpenAI | None = None,
        settings: Mapping[str, Any] | None = None,
        price: Price | None = None,
        rate_limit: float | None = None,
        stall_timeout: float | None = STALL_TIMEOUT,
    ) -> None:
        if api not in ("chat", "responses"):
            raise InvalidArguments(f"api= must be 'chat' or 'responses', not {api!r}")
        super().__init__(
            name,
            Endpoint(sdk=OPENAI, base_url=base_url, api_key=api_key, client=client),
            Chat if api == "chat" else Responses,
            settings=settings,
            price=price,
            rate_limit=rate_limit,
            stall_timeout=stall_timeout,
        )


class Anthropic(Adapter):
    """A model at Anthropic, or at any server that speaks its Messages API.

    The options are those of `OpenAI`. The environment's are `ANTHROPIC_BASE_URL`, and `ANTHROPIC_API_KEY`
    or `ANTHROPIC_AUTH_TOKEN`.
    """

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        client: anthropic.AsyncAnthropic | None = None,
        settings: Mapping[str, Any] | None = None,
        price: Price | None = None,
        rate_limit: float | None = None,
        stall_timeout: float | None = STALL_TIMEOUT,
    ) -> None:
        # The SDK adds /v1 itself, and one server's URL should serve for either class.
        base_url = base_url and str(base_url).rstrip("/").removesuffix("/v1")
        super().__init__(
            name,
            Endpoint(sdk=ANTHROPIC, base_url=base_url, api_key=api_key, client=client),
            Messages,
            settings=settings,
            price=price,
            rate_limit=rate_limit,
            stall_timeout=stall_timeout,
        )


def from_name(name: str, base_url: str | None = None) -> Model:
    """The model for `openai:NAME`, `openai-responses:NAME` or `anthropic:NAME`.

    Any other name is an OpenAI chat model's. It may hold a colon, as Ollama's do, only with `base_url`.
    """
    provider, colon, rest = name.partition(":")
    match provider if colon else None:
        case "openai":
            return OpenAI(rest, base_url=base_url)
        case "openai-responses":
            return OpenAI(rest, base_url=base_url, api="responses")
        case "anthropic":
            return Anthropic(rest, base_url=base_url)
    if colon and base_url is None:
        raise InvalidArguments(
            f"unknown provider {provider!r}: use openai:NAME, openai-responses:NAME or anthropic:NAME, "
            "or give the server's base URL"
        )
    return OpenAI(name, base_url=base_url)
