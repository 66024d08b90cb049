"""Models behind the providers' official SDKs. An SDK is imported when a model is first used."""

from ._fallback import Fallback
from ._prices import Price
from ._providers import Anthropic, OpenAI, from_name

__all__ = ["Anthropic", "Fallback", "OpenAI", "Price", "from_name"]
