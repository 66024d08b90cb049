"""Where a provider is, the key that opens it, and the SDK client that reaches it.

Connections belong to an event loop, not to a model: every model on a loop shares one pool for each SDK.
So a model is cheap to make, and can be used on one loop after another.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import importlib
import inspect
import os
from collections.abc import AsyncIterator, Hashable, Iterator
from types import ModuleType
from typing import Any
from urllib.parse import urlsplit

import attrs

from .._core.errors import InvalidArguments
from .._define.model import ModelError
from ._request_log import logging_bare_urls
from ._secrets import Setting, suspect_settings, url_settings

CACHED_CLIENTS = 256
_CLOSE_SECONDS = 5.0
_SENT_KEY = "_actors_sent_key"
# The SDKs insist on a key, and a local server wants none.
_NO_KEY = (("api_key", "not-needed"),)

Credentials = tuple[tuple[str, str], ...]


@attrs.frozen
class Sdk:
    """An official SDK. `package` names its extra too; `key_variables` pairs a variable with its option."""

    package: str
    client_class: str
    default_url: str
    url_variable: str
    key_variables: Credentials

    def load(self) -> ModuleType:
        """Import the SDK, or raise `ModelError` with the cure."""
        try:
            return importlib.import_module(self.package)
        except ImportError:
            raise ModelError(
                f"the {self.package} package is not installed: pip install 'trio-actors[{self.package}]'"
            ) from None


OPENAI = Sdk(
    "openai", "AsyncOpenAI", "https://api.openai.com/v1", "OPENAI_BASE_URL", (("OPENAI_API_KEY", "api_key"),)
)
ANTHROPIC = Sdk(
    "anthropic",
    "AsyncAnthropic",
    "https://api.anthropic.com",
    "ANTHROPIC_BASE_URL",
    (("ANTHROPIC_API_KEY", "api_key"), ("ANTHROPIC_AUTH_TOKEN", "auth_token")),
)


@attrs.frozen(repr=False, eq=False, kw_only=True)
class Endpoint:
    """A URL and a key, or the user's own client. The environment is read on use, not on construction."""

    sdk: Sdk
    base_url: str | None = None
    api_key: str | None = None
    client: Any = None

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.api_key, str | None):
            raise InvalidArguments("api_key= must be a string; for any other credential, pass client=")
        if self.client is None:
            return
        if self.base_url is not None or self.api_key is not None:
            raise InvalidArguments("client= has its own URL and key: leave out base_url= and api_key=")
        if not inspect.iscoroutinefunction(getattr(self.client, "post", None)):
            wanted = f"{self.sdk.package}.{self.sdk.client_class}"
            raise InvalidArguments(f"client= must be an {wanted}, not {type(self.client).__name__}")

    @property
    def url(self) -> str:
        """The base URL in force. It may hold a password: show `host` instead."""
        given = self.base_url if self.client is None else self.client.base_url
        return str(given or os.environ.get(self.sdk.url_variable) or self.sdk.default_url).rstrip("/")

    @property
    def host(self) -> str:
        """The URL's host name, or nothing if it is not an HTTP URL."""
        with contextlib.suppress(ValueError):
            parts = urlsplit(self.url)
            if parts.scheme in ("http", "https") and parts.port != 0:
                return parts.hostname or ""
        return ""

    @property
    def is_vendor(self) -> bool:
        """Whether this is the SDK's maker's own service."""
        return self.host == urlsplit(self.sdk.default_url).hostname

    def account(self, name: str) -> Hashable:
        """Equal for the same URL, key and model, and safe to log."""
        return hashlib.sha256(ascii((self.url, self._credentials(), name)).encode()).hexdigest()

    def check(self) -> None:
        """Raise `ModelError` if the SDK or the key is missing, or the URL or the key is malformed."""
        self.sdk.load()
        if self.client is not None:
            return
        if not self.host:
            raise ModelError(f"base_url (or {self.sdk.url_variable}) must be an http:// or https:// URL")
        variable, credentials = self.sdk.key_variables[0][0], self._credentials()
        if not credentials and self.is_vendor:
            raise ModelError(
                f"no API key: set {variable}, or pass api_key= (or base_url= for a local server)"
            )
        if not all(key.isascii() and key.isprintable() for _, key in credentials):
            raise ModelError(f"the API key holds a character that no key has: check {variable} or api_key=")

    @contextlib.asynccontextmanager
    async def connect(self) -> AsyncIterator[Any]:
        """An SDK client that never retries, which stays open for the block whoever calls `aclose`."""
        self.check()
        if self.client is not None:
            client = self.client.with_options(max_retries=0)
            try:
                yield client
            except Exception as error:
                # A client may fetch its token as it goes, and then only this copy knows what was sent.
                vars(error)[_SENT_KEY] = getattr(client, "api_key", None)
                raise
            return
        pools = _pools()
        pool = pools.get(self.sdk) or pools.setdefault(self.sdk, _Pool(self.sdk))
        pool.calls += 1
        try:
            with logging_bare_urls(path=True):
                yield pool.client(self.url, self._credentials() or _NO_KEY)
        finally:
            pool.calls -= 1
            await pool.close_if_done()

    async def aclose(self) -> None:
        """Close this loop's connections once the calls in flight end. A user's own client is left open."""
        if self.client is not None or not _pools_by_loop.cache_info().currsize:
            return
        if pool := _pools().pop(self.sdk, None):
            pool.retired = True
            await pool.close_if_done()

    def settings(self, error: Exception | None = None) -> Iterator[Setting]:
        """Whatever was sent that may be a secret, including what only the request behind `error` knows."""
        keys = [key for _, key in (*self._credentials(), *url_settings(self.url))]
        yield from (("key", key) for key in keys)
        yield from suspect_settings(getattr(self.client, "default_headers", {}))
        if error is not None:
            yield "key", vars(error).pop(_SENT_KEY, None) or ""
            with contextlib.suppress(AttributeError, RuntimeError):
                yield from suspect_settings(error.request.headers)  # type: ignore[attr-defined]

    def _credentials(self) -> Credentials:
        if self.client is not None:
            found = [(option, getattr(self.client, option, None)) for _, option in self.sdk.key_variables]
        elif self.api_key is not None:
            found = [("api_key", self.api_key)]
        else:
            found = [(option, os.environ.get(variable)) for variable, option in self.sdk.key_variables]
        return tuple((option, key.strip()) for option, key in found if key and key.strip())[:1]


class _Pool:
    """One loop's connections for one SDK, and the light SDK clients that share them."""

    def __init__(self, sdk: Sdk) -> None:
        from http.cookiejar import CookieJar, DefaultCookiePolicy

        from ._body import unwind_on_close

        self.calls = 0
        self.retired = False
        module = sdk.load()
        # Tenants with different keys share the pool, so it must not remember cookies.
        cookies = CookieJar(DefaultCookiePolicy(allowed_domains=[]))
        http = module.DefaultAsyncHttpxClient(cookies=cookies, event_hooks={"response": [unwind_on_close]})
        make = functools.partial(getattr(module, sdk.client_class), http_client=http, max_retries=0)

        @functools.lru_cache(CACHED_CLIENTS)
        def client(url: str, credentials: Credentials) -> Any:
            return make(base_url=url, **dict(credentials))

        self.client = client
        self._http = http

    async def close_if_done(self) -> None:
        import anyio

        if self.retired and not self.calls:
            with anyio.move_on_after(_CLOSE_SECONDS, shield=True):
                await self._http.aclose()


@functools.cache
def _pools_by_loop() -> Any:
    from anyio.lowlevel import RunVar

    return RunVar[dict[Sdk, _Pool]]("actors.models.pools")


def _pools() -> dict[Sdk, _Pool]:
    variable = _pools_by_loop()
    pools: dict[Sdk, _Pool] | None = variable.get(None)
    if pools is None:
        variable.set(pools := {})
    return pools
