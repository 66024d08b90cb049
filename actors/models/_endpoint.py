"""Where a provider is, the key that opens it, and the SDK client that reaches it.

Connections belong to an event loop, not to a model: every model on a loop shares one pool for each SDK.
So a model is cheap to make, and can be used on one loop after another.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import inspect
import os
from collections.abc import AsyncIterator, Hashable, Iterator
from typing import Any
from urllib.parse import urlsplit

import attrs

from .._core.data.errors import InvalidArguments
from .._define.model import ModelError
from .._pacing import in_thread
from ._loading import is_loaded, once
from ._per_loop import this_loop
from ._request_log import logging_bare_urls
from ._sdk import Credentials, Sdk, strip_when_redirected
from ._secrets import Setting, suspect_settings, url_settings

CACHED_CLIENTS = 256
_CLOSE_SECONDS = 5.0
_SENT_KEY = "_actors_sent_key"
# The SDKs insist on a key, and a local server wants none.
_NO_KEY = (("api_key", "not-needed"),)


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
        """Whether this is the SDK's maker's own service, or one of its regions."""
        return f".{self.host}".endswith(f".{urlsplit(self.sdk.default_url).hostname}")

    def account(self, name: str) -> Hashable:
        """Equal for the same URL, key and model, and safe to log."""
        return hashlib.sha256(ascii((self.url, self._credentials(), name)).encode()).hexdigest()

    def check(self) -> None:
        """Raise `ModelError` if the SDK or the key is missing, or the URL or the key is malformed."""
        self.sdk.check_installed()
        if self.client is not None:
            return
        if not self.host:
            raise ModelError(f"base_url (or {self.sdk.url_variable}) must be an http:// or https:// URL")
        variable, credentials = self.sdk.key_variables[0][0], self._credentials()
        if not credentials and self.sdk.is_vendors_url(self.url):
            raise ModelError(
                f"no API key: set {variable}, or pass api_key= (or base_url= for a local server)"
            )
        if not all(key.isascii() and key.isprintable() for _, key in credentials):
            raise ModelError(f"the API key holds a character that no key has: check {variable} or api_key=")

    @contextlib.asynccontextmanager
    async def connect(self) -> AsyncIterator[Any]:
        """An SDK client that never retries, which stays open for the block whoever calls `aclose`."""
        self.check()
        await once(self.sdk.load)
        if self.client is not None:
            client = self.client.with_options(max_retries=0)
            try:
                yield client
            except Exception as error:
                # A client may fetch its token as it goes, and then only this copy knows what was sent.
                vars(error)[_SENT_KEY] = getattr(client, "api_key", None)
                raise
            return
        pools = this_loop(_Pools)
        if (pool := pools.get(self.sdk)) is None:
            # Making one reads the system's certificates.
            async with pools.making:
                pool = pools[self.sdk] = pools.get(self.sdk) or await in_thread(lambda: _Pool(self.sdk))
        pool.calls += 1
        try:
            with logging_bare_urls(path=True):
                yield pool.client(self.url, self._credentials() or _NO_KEY, self._uses_environment)
        finally:
            pool.calls -= 1
            await pool.close_if_done()

    async def aclose(self) -> None:
        """Close this loop's connections once the calls in flight end. A user's own client is left open."""
        if self.client is not None or not is_loaded(self.sdk.load):
            return
        if pool := this_loop(_Pools).pop(self.sdk, None):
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

    def cure(self, error: Any) -> str:
        """What to do about `error`, if it is a refusal by a server that was not sent the credentials."""
        if self.client is not None or getattr(error, "status_code", None) not in (401, 403):
            return ""
        if error.response.history and "authorization" not in error.response.request.headers:
            host = error.response.url.host
            return f"No key follows a redirect to another server: if you trust {host}, make it the base URL."
        if self._uses_environment or self._credentials():
            return ""
        return (
            f"No key was sent, because {self.sdk.key_variables[0][0]} is not for this server: "
            f"pass api_key=, or set {self.sdk.url_variable} to this server's URL."
        )

    @property
    def _uses_environment(self) -> bool:
        return self.sdk.environment_is_for(self.url)

    def _credentials(self) -> Credentials:
        if self.client is not None:
            found = [(option, getattr(self.client, option, None)) for _, option in self.sdk.key_variables]
        elif self.api_key is not None:
            found = [("api_key", self.api_key)]
        elif self._uses_environment:
            found = [(option, os.environ.get(variable)) for variable, option in self.sdk.key_variables]
        else:
            found = []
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
        hooks = {"request": [strip_when_redirected], "response": [unwind_on_close]}
        http = module.DefaultAsyncHttpxClient(cookies=cookies, event_hooks=hooks)
        make = functools.partial(getattr(module, sdk.client_class), http_client=http, max_retries=0)

        @functools.lru_cache(CACHED_CLIENTS)
        def client(url: str, credentials: Credentials, uses_environment: bool) -> Any:
            made = make(base_url=url, **dict(credentials))
            if not uses_environment:
                sdk.forget_environment(made)
            return made

        self.client = client
        self._http = http

    async def close_if_done(self) -> None:
        import anyio

        if self.retired and not self.calls:
            with anyio.move_on_after(_CLOSE_SECONDS, shield=True):
                await self._http.aclose()


class _Pools(dict[Sdk, _Pool]):
    def __init__(self) -> None:
        import anyio

        self.making = anyio.Lock()
