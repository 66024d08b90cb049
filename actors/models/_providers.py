"""The models that users name."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

from .._core.data.errors import InvalidArguments
from .._define.model import Model
from ._adapter import Adapter
from ._chat import Chat
from ._endpoint import Endpoint
from ._failures import refusal
from ._messages import Messages, default_settings
from ._prices import Price
from ._responses import CHAT_ONLY, Responses, from_chat_settings
from ._sdk import ANTHROPIC, OPENAI
from ._served import STALL_TIMEOUT
from ._wire import Wire

if TYPE_CHECKING:
    import anthropic
    import openai


class OpenAI(Adapter):
    """A model at OpenAI, or at any server that speaks its API: llama.cpp, vLLM, Ollama, a gateway.

    `base_url` and `api_key` default to `OPENAI_BASE_URL` and `OPENAI_API_KEY`. The environment's key goes
    only to OpenAI or to `OPENAI_BASE_URL`: any other server gets `api_key`, or no key. `client` replaces
    both options, and stays yours to close. `settings` go into every request as they are.
    `rate_limit` is in calls a second. A call fails, to be tried again, after `stall_timeout` seconds with
    nothing from the server.

    With no `api`, OpenAI's own host is called through Responses, where alone its newer models take tools, and
    any other through chat completions. Settings may then have the names of either API.
    """

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        api: Literal["chat", "responses"] | None = None,
        client: openai.AsyncOpenAI | None = None,
        settings: Mapping[str, Any] | None = None,
        price: Price | None = None,
        rate_limit: float | None = None,
        stall_timeout: float | None = STALL_TIMEOUT,
    ) -> None:
        if api not in (None, "chat", "responses"):
            raise InvalidArguments(f"api= must be 'chat' or 'responses', not {api!r}")
        super().__init__(
            name,
            Endpoint(sdk=OPENAI, base_url=base_url, api_key=api_key, client=client),
            settings=settings,
            price=price,
            rate_limit=rate_limit,
            stall_timeout=stall_timeout,
        )
        self._api = api

    def _format(self) -> tuple[type[Wire], Mapping[str, Any]]:
        settings = self._settings
        needs_chat = any(settings.get(key) is not None for key in CHAT_ONLY)
        if self._api is None and self._endpoint.is_vendor and not needs_chat:
            return Responses, from_chat_settings(settings)
        return Responses if self._api == "responses" else Chat, settings

    def _cure(self, error: Exception) -> str:
        said, is_chat = refusal(error), self._format()[0] is Chat
        if is_chat and re.search("v1/responses|Responses API|Function tools with reasoning_effort", said):
            return 'Pass api="responses", or on the command line name the model openai-responses:NAME.'
        if not is_chat and re.search("not supported with the Responses API", said):
            return 'Pass api="chat", or on the command line name the model openai-chat:NAME.'
        return super()._cure(error)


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
            settings=settings,
            price=price,
            rate_limit=rate_limit,
            stall_timeout=stall_timeout,
        )

    def _format(self) -> tuple[type[Wire], Mapping[str, Any]]:
        defaults = default_settings(self.name, self._settings, is_vendor=self._endpoint.is_vendor)
        return Messages, defaults | self._settings


def from_name(name: str, base_url: str | None = None) -> Model:
    """The model for `openai:NAME`, `openai-chat:NAME`, `openai-responses:NAME` or `anthropic:NAME`.

    Any other name is read as `openai:NAME`. It may hold a colon, as Ollama's do, only with `base_url`.
    """
    provider, colon, rest = name.partition(":")
    match provider if colon else None:
        case "openai":
            return OpenAI(rest, base_url=base_url)
        case "openai-chat":
            return OpenAI(rest, base_url=base_url, api="chat")
        case "openai-responses":
            return OpenAI(rest, base_url=base_url, api="responses")
        case "anthropic":
            return Anthropic(rest, base_url=base_url)
    if colon and base_url is None:
        raise InvalidArguments(
            f"unknown provider {provider!r}: use openai:NAME, openai-chat:NAME, openai-responses:NAME or "
            "anthropic:NAME, or give the server's base URL"
        )
    return OpenAI(name, base_url=base_url)
