"""Someone who is to be told, and how."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterable

from ._notice import KINDS, Notice

SECRET_VARIABLE = "ACTORS_WEBHOOK_SECRET"

# These services give out https addresses, and take their own JSON there.
_CHAT_ADDRESS = re.compile(r"https://(hooks\.slack\.com|discord(app)?\.com|chat\.googleapis\.com)/", re.I)
_PASSWORD = re.compile(r"(?<=://)([^/:?@]*):[^/?]*(?=@)|\bpass(?:word)?=[^&]*")


class Receiver:
    """Where notices go. Raises `ValueError` for a bad URL or secret, and `ImportError` without the extra.

    Args:
        url: `http` or `https` for a signed webhook, or any URL of Apprise's, such as `slack://...` or
            `mailtos://...`. It is never stored or logged.
        secret: What a webhook is signed with, as `whsec_` and base64. By default `$ACTORS_WEBHOOK_SECRET`.
        arguments: Whether to send a call's arguments, and a question's text.
        kinds: The kinds of record to tell of. By default `approval`, `input`, `deferred` and `in_doubt`.
        name: What the journal keeps its place under, and logs call it. By default it is made from a hash of the URL,
            so name a receiver whose URL may change.
    """

    def __init__(
        self,
        url: str,
        *,
        secret: str | None = None,
        arguments: bool = False,
        kinds: Iterable[str] = KINDS,
        name: str | None = None,
    ) -> None:
        try:
            from . import _senders as senders
        except ImportError:
            raise ImportError("notifications need an extra: pip install 'trio-actors[notify]'") from None
        if not isinstance(url, str) or not (found := re.match(r"(\w{1,20})://\S", url := url.strip())):
            raise ValueError("a receiver is a URL, such as https://..., slack://... or mailtos://...")
        self.arguments = arguments
        self.kinds = frozenset([kinds] if isinstance(kinds, str) else kinds)
        if not self.kinds or not self.kinds <= set(KINDS):
            raise ValueError(f"kinds= takes some of {', '.join(KINDS)}")
        scheme = found[1].lower()
        # A weak password could be guessed from a hash, and a new one makes no new receiver.
        identity = " ".join([_PASSWORD.sub(r"\1", url), *sorted(set(KINDS) - self.kinds)])
        self.name = f"{scheme}-{hashlib.sha256(identity.encode()).hexdigest()[:16]}" if name is None else name
        self._sender: senders.WebhookSender | senders.AppriseSender
        if scheme not in ("http", "https") or _CHAT_ADDRESS.match(url):
            self._sender = senders.AppriseSender(url)
        elif secret := secret or os.environ.get(SECRET_VARIABLE):
            self._sender = senders.WebhookSender(url, secret)
        else:
            raise ValueError(
                f"a webhook is signed, so it needs a secret: set {SECRET_VARIABLE}, and give its receiver the "
                f"same. To make one: {senders.MAKE_A_SECRET}"
            )

    def __repr__(self) -> str:
        return f"<Receiver {self.name}>"

    def _send(self, notice: Notice) -> None:
        self._sender.send(notice)
