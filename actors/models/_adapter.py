"""One call through an SDK, whatever the wire format.

The SDK knows the URL, the key and the errors of its provider, so it sends the request. All else is ours: a `Wire`
writes the body and understands the events, and a `ReplyReader` takes those out of the response's bytes. Retries
belong to the runtime, which records each one, so the SDK makes none.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

from .._core.data.errors import InvalidArguments
from .._core.data.frozen import changed
from .._core.data.messages import NO_USAGE, Message, Part, Text, ToolCall
from .._core.data.values import JsonObject
from .._define.model import Emit, Model, Reply, Request
from ._adjustments import Quirk
from ._encoding import Items, body_argument
from ._endpoint import Endpoint
from ._failures import refusal, turned_away
from ._history import heading, wire_name
from ._prices import Price
from ._reading import ReplyReader
from ._refusals import RemedySearch, log_retry
from ._served import Served
from ._transcript import Transcript
from ._walks import walked
from ._wire import Wire

STREAM_BYTES = 256 * 2**20

_OURS = frozenset({"model", "messages", "input", "system", "instructions", "stream", "tools"})
_NEED_TOOLS = ("tool_choice", "parallel_tool_calls")
_SDK_OPTIONS = {"extra_headers": "headers", "extra_query": "params", "timeout": "timeout"}


class Adapter(Served, Model):
    """A model that speaks one of the wire formats to `endpoint`."""

    def __init__(
        self,
        name: str,
        endpoint: Endpoint,
        *,
        settings: Mapping[str, Any] | None,
        price: Price | None,
        rate_limit: float | None,
        stall_timeout: float | None,
    ) -> None:
        super().__init__(
            name, endpoint, settings=settings, price=price, rate_limit=rate_limit, stall_timeout=stall_timeout
        )
        given = dict(settings or {})
        self._options = {option: given.pop(key) for key, option in _SDK_OPTIONS.items() if key in given}
        extra = given.pop("extra_body", None) or {}
        self._settings = {**given, **extra}
        if taken := sorted(_OURS & self._settings.keys()):
            raise InvalidArguments(f"settings= cannot hold {taken[0]!r}: the agent and the run supply it")

    @abstractmethod
    def _format(self) -> tuple[type[Wire], Mapping[str, Any]]:
        """The format and the settings for a call made now. They depend on the URL, which the environment may give."""

    async def respond(self, request: Request, emit: Emit) -> Reply:
        """Get one reply. Cancelling this closes the connection, so the server stops writing.

        Only a request that was refused for what it holds, and so was free, is sent again, with that adjusted.
        """
        endpoint, (kind, settings) = self._endpoint, self._format()
        endpoint.check()
        provider = kind.label + ("" if endpoint.is_vendor else f"@{endpoint.host}")
        search = await RemedySearch.begin(request, f"{provider}/{self.name}")
        while True:
            wire, sent = kind(provider, emit, search.current.rules), False
            try:
                async with endpoint.connect() as client:
                    body = await self._body(wire, search, settings)
                    sent = True
                    await self._stream(client, wire, body)
                reply = _reply(wire, request)
                was_blocked = reply.finish == "refusal" and not Message("assistant", list(reply.content)).text
                return changed(reply, content=[*reply.content, *await search.notes(was_blocked=was_blocked)])
            except Exception as error:
                free = not sent or (wire.usage is None and not wire.began and turned_away(error))
                failure = self._failure(error, NO_USAGE if free else wire.usage)
                refused = refusal(error) if free else ""
            if not await search.advance(refused):
                raise failure
            log_retry(request, failure)

    async def _body(self, wire: Wire, search: RemedySearch, settings: Mapping[str, Any]) -> bytes:
        head = await heading(search.request, search.current.tools_sent_as_text)
        form = type(wire), wire.provider, wire.rules
        transcript = await walked(await search.adjusted() or search.request.messages, Transcript(*form), form)
        items = Items(wire.opening(head))
        allowed = (await transcript.write(items)).allowed(settings)
        return await items.inside(self._fields(wire, head, allowed), wire.history_field)

    def _fields(self, wire: Wire, head: Request, settings: Mapping[str, Any]) -> JsonObject:
        # Other servers hold every reply to the schema, so that the model could never call a tool.
        if (head.tools and not self._endpoint.is_vendor) or Quirk.NO_OUTPUT_FORMAT in wire.rules:
            head = changed(head, output_schema=None)
        fields = {"model": self.name, "stream": True, **wire.fields(head)}
        for key, value in settings.items():
            if head.tools or key not in _NEED_TOOLS:
                ours = fields.get(key) or {}
                shared = key in ("text", "output_config") and ours and value
                fields[key] = {**ours, **value} if shared else value
        return {key: value for key, value in fields.items() if value is not None}

    async def _stream(self, client: Any, wire: Wire, body: bytes) -> None:
        import anyio

        sdk = self._endpoint.sdk.load()
        options = dict(self._options)
        if self._endpoint.client is None:  # The SDK's own read timeout must not undercut the stall timeout.
            options.setdefault("timeout", sdk.Timeout(None, connect=30.0))
        with anyio.move_on_after(self._stall_timeout) as scope:
            # The typed methods would walk the whole history again on every call, and refuse the settings that
            # only other servers know.
            stream = await client.post(
                wire.path,
                **body_argument(body, client),
                options=options,
                cast_to=object,
                stream=True,
                stream_cls=sdk.AsyncStream[object],
            )
        if not scope.cancelled_caught:
            await ReplyReader(stream, wire, self._stall_timeout, STREAM_BYTES).read()
        if wire.failure is not None:
            raise wire.failure
        if wire.finish is None:
            raise self._stalled()


def _reply(wire: Wire, request: Request) -> Reply:
    parts = [part for part in wire.parts() if part != Text("")]
    # A call cut off before its arguments began must not pass for a call that has none.
    if wire.finish != "stop" and parts and isinstance(parts[-1], ToolCall) and not parts[-1].arguments:
        parts.pop()
    names = {wire_name(tool.name): tool.name for tool in request.tools}
    return Reply([_named(part, names) for part in parts], wire.usage, wire.finish or "stop")


def _named(part: Part, names: Mapping[str, str]) -> Part:
    if not isinstance(part, ToolCall):
        return part
    return changed(part, name=names.get(part.name, part.name), arguments=part.arguments or {})
