"""The two ways to send a notice. Both block, so they are called in a thread.

A receiver's URL is often its password too. So no error here quotes one, and the libraries, which log the addresses
that they call, are muted while they work for us.
"""

from __future__ import annotations

import binascii
import contextlib
import contextvars
import json
import logging
from collections.abc import Iterator
from datetime import UTC, datetime

import apprise
import requests
from standardwebhooks.webhooks import Webhook as Signer

from ._notice import NotDelivered, Notice

#: Seconds to connect, and then to answer.
_TIMEOUTS = (5, 15)
#: The shortest secret that Standard Webhooks allows is 24 bytes, which base64 writes in so many characters.
_MIN_SECRET = 32
MAKE_A_SECRET = "echo whsec_$(openssl rand -base64 32)"

_is_muted = contextvars.ContextVar("is_muted", default=False)
for _name in ("apprise", "urllib3.connection", "urllib3.connectionpool", "urllib3.poolmanager"):
    logging.getLogger(_name).addFilter(lambda record: not _is_muted.get())


@contextlib.contextmanager
def _muted() -> Iterator[None]:
    token = _is_muted.set(True)
    try:
        yield
    finally:
        _is_muted.reset(token)


class WebhookSender:
    def __init__(self, url: str, secret: str) -> None:
        try:
            requests.Request("POST", url).prepare()
        except (requests.RequestException, ValueError):
            raise ValueError("a webhook's URL needs a valid host and port") from None
        try:
            key = secret.strip().removeprefix("whsec_")
            binascii.a2b_base64(key + "=" * (-len(key) % 4), strict_mode=True)
        except ValueError:
            key = ""
        if len(key) < _MIN_SECRET:
            raise ValueError(
                f"a webhook's secret is 24 bytes or more, in base64. To make one: {MAKE_A_SECRET}"
            )
        self._url, self._signer = url, Signer(key)

    def send(self, notice: Notice) -> None:
        body, now = json.dumps(notice.payload), datetime.now(UTC)
        headers = {
            "content-type": "application/json",
            "webhook-id": notice.id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": self._signer.sign(notice.id, now, body),
        }
        try:
            # With `stream`, the answer's body is never read, however long it is.
            with (
                _muted(),
                requests.post(
                    self._url, body, headers=headers, timeout=_TIMEOUTS, allow_redirects=False, stream=True
                ) as answer,
            ):
                status = answer.status_code
        except Exception as error:
            raise NotDelivered(type(error).__name__) from None
        if not 200 <= status < 300:
            raise NotDelivered(f"HTTP {status}")


class AppriseSender:
    def __init__(self, url: str) -> None:
        # With no timeout of its own, Apprise sends in the calling thread. Each service still bounds its requests.
        asset = apprise.AppriseAsset(app_id="actors", app_desc="actors", async_mode=False, service_timeout=0)
        with _muted():
            service = apprise.Apprise.instantiate(url, asset=asset)
        if service is None:
            raise ValueError("Apprise does not take this URL: `apprise --dry-run -vv -b test URL` says why")
        # By default Apprise sends a long text whole. A service that refused it would never get a later notice.
        if "overflow=" not in url and service.overflow_mode is apprise.OverflowMode.UPSTREAM:
            service.overflow_mode = apprise.OverflowMode.SPLIT
        self._service, self._services = service, apprise.Apprise([service], asset=asset)

    def send(self, notice: Notice) -> None:
        with _muted():
            # For a service that reads only Markdown, Apprise would escape plain text, and so break the link.
            form = self._service.resolve_format(apprise.NotifyFormat.TEXT)
            if form is apprise.NotifyFormat.MARKDOWN:
                is_sent = self._services.notify(notice.markdown, notice.title, body_format=form)
            else:
                is_sent = self._services.notify(
                    notice.text, notice.title, body_format=apprise.NotifyFormat.TEXT
                )
        if not is_sent:
            raise NotDelivered("Apprise could not send it: `apprise -vv -b test URL` says why")
