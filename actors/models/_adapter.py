"""One streamed attempt through an SDK, whatever the wire format."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._core.data.errors import InvalidArguments
from .._core.data.frozen import changed
from .._core.data.messages import NO_USAGE, Part, Text, ToolCall
from .._core.data.values import JsonObject
from .._define.model import Emit, Model, ModelError, Reply, Request
from ._encoding import Items, body_argument
from ._endpoint import Endpoint
from ._failures import turned_away
from ._history import each_turn, heading, originals, system_texts, wire_name
from ._prices import Price
from ._served import Served
from ._wire import Wire

STREAM_BYTES = 256 * 2**20
# After its last word a server has this long to report usage and end the response.
_LINGER = 5.0

_OURS = frozenset({"model", "messages", "input", "system", "instructions", "stream", "tools"})
_NEED_TOOLS = ("tool_choice", "parallel_tool_calls")
_SDK_OPTIONS = {"extra_headers": "headers", "extra_query": "params", "timeout": "timeout"}


class Adapter(Served, Model):
    """A model that speaks `wire` to `endpoint`."""

    def __init__(
        self,
        name: str,
        endpoint: Endpoint,
        wire: type[Wire],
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
        self._wire = wire
        self._options = {option: given.pop(key) for key, option in _SDK_OPTIONS.items() if key in given}
        extra = given.pop("extra_body", None) or {}
        self._settings = {**given, **extra}
        if taken := sorted(_OURS & self._settings.keys()):
            raise InvalidArguments(f"settings= cannot hold {taken[0]!r}: the agent and the run supply it")

    async def respond(self, request: Request, emit: Emit) -> Reply:
        """Make one attempt. Cancelling it closes the connection, so the server stops writing."""
        endpoint = self._endpoint
        endpoint.check()
        wire = self._wire(self._wire.label + ("" if endpoint.is_vendor else f"@{endpoint.host}"), emit)
        sent = False
        try:
            async with endpoint.connect() as client:
                body = await self._body(wire, request)
                sent = True
                await self._stream(client, wire, body)
            return _reply(wire, request)
        except Exception as error:
            free = not sent or (wire.usage is None and not wire.began and turned_away(error))
            failure = self._failure(error, NO_USAGE if free else wire.usage)
        raise failure

    async def _body(self, wire: Wire, request: Request) -> bytes:
        messages, items = originals(request), Items()
        head = heading(request, await system_texts(messages))
        items.extend(wire.opening(head))
        await each_turn(messages, wire.provider, wire.valid_id, lambda turn: items.extend(wire.turn(turn)))
        return await items.inside(self._fields(wire, head), wire.history_field)

    def _fields(self, wire: Wire, head: Request) -> JsonObject:
        if head.tools and not self._endpoint.is_vendor:
            # Other servers hold every reply to the schema, so that the model could never call a tool.
            head = changed(head, output_schema=None)
        settings = wire.allowed(self._settings)
        fields = {"model": self.name, "stream": True, **wire.fields(head, settings)}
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
            # `post` yields plain JSON. The typed methods would walk the whole history again on every
            # call, and refuse the settings that only other servers know.
            stream = await client.post(
                wire.path,
                **body_argument(body, client),
                options=options,
                cast_to=object,
                stream=True,
                stream_cls=sdk.AsyncStream[object],
            )
            await self._read(stream, wire, scope)
        if wire.failure is not None:
            raise wire.failure
        if wire.finish is None:
            raise self._stalled()

    async def _read(self, stream: Any, wire: Wire, scope: Any) -> None:
        """Feed `wire` until the stream ends or `scope` does."""
        import anyio

        try:
            async for event in stream:
                wire.failure = wire.failure or _feed(wire, event, stream.response)
                scope.deadline = anyio.current_time() + (_LINGER if wire.finish else self._stall_timeout)
                if wire.failure:
                    # Leaving by a cancel unwinds the SDK's nested generators; `break` would strand them.
                    scope.cancel()
            if wire.finish is None:
                raise _ended_early(stream.response)
        except Exception as error:
            if wire.finish is None:  # A whole reply is worth keeping, whatever befalls the connection next.
                wire.failure = wire.failure or _unreadable(error)
        finally:
            with anyio.move_on_after(_LINGER, shield=True):
                await stream.close()


def _feed(wire: Wire, event: Any, response: Any) -> Exception | None:
    if response.num_bytes_downloaded > STREAM_BYTES:
        return ModelError(f"the reply's stream is over the limit of {STREAM_BYTES:,} bytes")
    try:
        wire.read(event)
    except Exception as error:
        return _unreadable(error)
    return None


def _unreadable(error: Exception) -> Exception:
    if isinstance(error, ValueError | LookupError | TypeError | AttributeError):
        return ModelError(f"an event could not be read ({type(error).__name__}: {error})", retryable=True)
    return error


def _ended_early(response: Any) -> ModelError:
    kind = response.headers.get("content-type", "")
    if kind and "stream" not in kind:
        return ModelError(f"the answer is {kind}, not a stream of events: check base_url")
    return ModelError("the stream ended before the reply did", retryable=True)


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
