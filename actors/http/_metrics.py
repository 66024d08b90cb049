"""The route that Prometheus scrapes."""

from __future__ import annotations

from starlette.responses import Response

from ._access import Caller
from ._operations import operation
from ._problems import Problem


@operation("GET /metrics", "read", "Text", media_type="text/plain")
async def get_metrics(caller: Caller) -> Response:
    """Get the figures for Prometheus. They cover every run, so the caller must be allowed to read them all."""
    if not await caller.ask_of_any_run("read"):
        detail = "these figures cover every run, so authorize must let you read without looking at the run"
        raise Problem(403, "forbidden", detail)
    # The library registers collectors of its own as it loads, which only a host that is scraped should pay for.
    from . import _prometheus

    return _prometheus.response(await caller.runtime.counts(), caller.request.headers.get("accept", ""))
