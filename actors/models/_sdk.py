"""An official SDK, and what it reads from the environment.

Left to itself an SDK sends the environment's key, organization, project and custom headers to whatever URL
it is given. They were set for one server, so a fallback on another host would be handed the vendor's key.
Here they go only to the vendor and to the environment's own base URL, and no redirect carries them further.
"""

from __future__ import annotations

import importlib.util
import os
import sys
from types import ModuleType
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import attrs

from .._define.model import ModelError

if TYPE_CHECKING:
    import httpx2

Credentials = tuple[tuple[str, str], ...]

_PORTS = {"http": 80, "https": 443}
_FIRST_URL = "actors.first_url"
#: The headers that only describe a request. Any other may be a credential.
_PUBLIC_HEADERS = frozenset(
    {"host", "accept", "accept-encoding", "connection", "user-agent"}
    | {"content-type", "content-length", "transfer-encoding"}
    | {"anthropic-version", "anthropic-beta", "openai-beta", "idempotency-key"}
)


@attrs.frozen
class Sdk:
    """An official SDK. `package` names its extra too; `key_variables` pairs a variable with its option.

    `ambient_options` are the other attributes that a client fills from the environment and may send.
    """

    package: str
    client_class: str
    default_url: str
    url_variable: str
    key_variables: Credentials
    ambient_options: tuple[str, ...] = ()

    def check_installed(self) -> None:
        """Raise `ModelError` with the cure if the SDK is missing. This does not import it."""
        if not (sys.modules.get(self.package) or importlib.util.find_spec(self.package)):
            raise self._missing()

    def load(self) -> ModuleType:
        """Import the SDK, which takes seconds the first time, or raise `ModelError` with the cure."""
        try:
            return importlib.import_module(self.package)
        except ImportError:
            raise self._missing() from None

    def rehearse_error(self) -> None:
        """Anthropic's SDK builds hundreds of types for its first error, which takes a tenth of a second."""
        sdk = self.load()
        import httpx2

        response = httpx2.Response(400, request=httpx2.Request("POST", self.default_url))
        sdk.APIStatusError("", response=response, body={"error": {"details": {"error_code": ""}}})

    def _missing(self) -> ModelError:
        return ModelError(
            f"the {self.package} package is not installed: pip install 'trio-actors[{self.package}]'"
        )

    def is_vendors_url(self, url: str) -> bool:
        """Whether `url` is the vendor's API over HTTPS, or one of its regions such as eu.api.openai.com."""
        scheme, host, port = _origin(url)
        return (scheme, port) == ("https", 443) and f".{host}".endswith(f".{_origin(self.default_url)[1]}")

    def environment_is_for(self, url: str) -> bool:
        """Whether the environment's credentials may be sent to `url`."""
        own = os.environ.get(self.url_variable)
        # The path counts too, because a gateway may pass each path on to a different provider.
        return self.is_vendors_url(url) or bool(
            own and (_origin(own), _path(own)) == (_origin(url), _path(url))
        )

    def forget_environment(self, client: Any) -> None:
        """Take out of a new client what it read from the environment, which no argument can prevent.

        The client must have been given a key, so that it looked for none in variables or files.
        """
        for option in self.ambient_options:
            setattr(client, option, None)
        client._custom_headers.clear()


OPENAI = Sdk(
    "openai",
    "AsyncOpenAI",
    "https://api.openai.com/v1",
    "OPENAI_BASE_URL",
    (("OPENAI_API_KEY", "api_key"),),
    ("admin_api_key", "organization", "project"),
)
ANTHROPIC = Sdk(
    "anthropic",
    "AsyncAnthropic",
    "https://api.anthropic.com",
    "ANTHROPIC_BASE_URL",
    (("ANTHROPIC_API_KEY", "api_key"), ("ANTHROPIC_AUTH_TOKEN", "auth_token")),
)


async def strip_when_redirected(request: httpx2.Request) -> None:
    """A request hook for a client. By itself the client drops `Authorization`, but no other private header."""
    # A redirected request inherits the extensions of the one before it.
    first = _origin(request.extensions.setdefault(_FIRST_URL, str(request.url)))
    now = _origin(str(request.url))
    upgraded = (first, now) == (("http", now[1], 80), ("https", first[1], 443))
    if now != first and not upgraded:
        for name in set(request.headers) - _PUBLIC_HEADERS:
            del request.headers[name]


def _origin(url: str) -> tuple[str, str, int | None]:
    """The scheme, the host and the port, which are empty for a malformed URL."""
    try:
        parts = urlsplit(url)
        return parts.scheme, parts.hostname or "", parts.port or _PORTS.get(parts.scheme)
    except ValueError:
        return "", "", None


def _path(url: str) -> str:
    """What follows the host. One server's URL is written with `/v1` for OpenAI's SDK and without for Anthropic's."""
    return "".join(url.split("/", 3)[3:]).rstrip("/").removesuffix("v1").rstrip("/")
