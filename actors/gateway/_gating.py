"""A client's call of a tool, through the gate.

Cancelling `runtime.guard` cancels its run, and a client's timeout must not do that. So `guard` is only ever asked
with `wait=0`, in the task of an exchange, which runs the call if it may run now. The holding is done here, in the
client's request: it watches the run, and asks again when that has moved. A call therefore starts only while a
client is there for it, and once started it finishes.
"""

from __future__ import annotations

import contextlib
import functools
import math
from typing import Any

import mcp_types as types
import trio
from mcp.shared.exceptions import MCPError

import actors
from actors.messages import ToolCall, ToolResult

from ..mcp._connection import NotDelivered
from . import _replies
from ._call_runs import AGENT, CallRun, CallRuns, digest
from ._catalog import Catalog, Offered
from ._exchange import Asking, Exchange, Exchanges
from ._options import Options
from ._replies import StoredReply
from ._request import JsonObject, Request, text_result

#: Seconds between looks at a call that another gateway runs, whose death leaves no event.
_LOOK_AGAIN = 1.0


class _VisitFirst(Exception):
    """The server will not take the call until a person has been to a page, and expects it again after that."""

    def __init__(self, reply: JsonObject) -> None:
        self.reply = reply


def _own_rules(call: ToolCall, state: actors.RunState[Any]) -> actors.Allow | actors.NeedsApproval:
    """What holds beside the policies. The gateway wrote this metadata, and no client has a say in it."""
    if earlier := state.metadata.get("repeats"):
        return actors.NeedsApproval(
            f"This is a repeat: the same call was made a short while ago (run {earlier})."
        )
    return actors.NeedsApproval() if state.metadata.get("asks") else actors.Allow()


class Gate:
    def __init__(
        self, runtime: actors.Runtime, catalog: Catalog, exchanges: Exchanges, options: Options
    ) -> None:
        self._runtime = runtime
        self._catalog = catalog
        self._exchanges = exchanges
        self._options = options
        self._call_runs = CallRuns(runtime, options.repeat_window)
        self._agent = actors.Agent(
            AGENT, policy=[*options.policies, _own_rules], approval_expires_in=options.ask_for
        )

    async def call(self, request: Request) -> JsonObject:
        """The reply, with a `result` or an `error`."""
        held_until = trio.current_time() + self._options.hold
        offered = await self._catalog.tool(request.legacy, request.params["name"])
        try:
            return await self._held(request, offered, held_until)
        except NotDelivered as failure:
            return {"result": text_result(f"{failure}\nSend the call again, unchanged.")}
        except _VisitFirst as refusal:
            return refusal.reply
        except (actors.InvalidArguments, actors.LimitExceeded) as error:
            return {"result": text_result(f"The call did not run: {error}.")}

    async def _held(self, request: Request, offered: Offered, held_until: float) -> JsonObject:
        upstream, tool = offered
        arguments = request.params.get("arguments") or {}
        # A call is known by what its server would get, so `"5"` repeats `5`. The gate answers one that does not fit.
        with contextlib.suppress(actors.InvalidArguments):
            arguments = tool.shape.parse(arguments)
        key = digest(request.caller, upstream.identity, tool.servers_name, arguments)
        asks = tool.approval is True if self._options.policies else tool.asks
        about = {"caller": request.caller, "server": upstream.server.name} | ({"asks": True} if asks else {})
        resumed = self._exchanges.resumed(request, f"mcp-{key}-")
        call_run = await self._call_runs.find(key, tool.effect, about)
        while True:
            work = functools.partial(self._guard, offered, call_run, arguments)
            exchange, resumed = resumed or self._exchanges.join(call_run.run_id, request, work), None
            try:
                outcome: ToolResult | Asking = await exchange.attend(request)
            except actors.StillWaiting as waiting:
                if not await self._moves_on(call_run, waiting, held_until):
                    return _replies.still_waiting(waiting.records)
            except actors.InvalidArguments:
                # Another gateway may have made the run first, and judged otherwise whether it is a repeat.
                tried, call_run = call_run, await self._call_runs.find(key, tool.effect, about)
                if call_run == tried:
                    raise
            else:
                break
        if isinstance(outcome, Asking):
            return {"result": outcome.result}
        if (stored := _replies.stored_in(outcome)) is None or not stored.sent:
            await self._call_runs.mark_sent(call_run)
        return _replies.in_words(outcome, tool) if stored is None else stored.for_client

    async def _moves_on(self, call_run: CallRun, waiting: actors.StillWaiting, held_until: float) -> bool:
        """Wait until the run may have more to say than `waiting` did. False if the hold ends first."""
        with trio.move_on_at(held_until):
            run = await self._runtime.get(call_run.run_id)
            state = await run.state()
            if state.pending or not waiting.records:
                with trio.move_on_after(math.inf if state.pending else _LOOK_AGAIN):
                    await anext(run.events(after=state.next_seq - 1), None)
            return True
        return False

    async def _guard(
        self, offered: Offered, call_run: CallRun, arguments: JsonObject, exchange: Exchange
    ) -> ToolResult:
        return await self._runtime.guard(
            self._agent,
            ToolCall(offered.tool.name, arguments),
            functools.partial(_send, offered, exchange),
            run_id=call_run.run_id,
            owner=exchange.request.caller,
            metadata=call_run.metadata,
            effect=offered.tool.effect,
            schema=offered.tool.shape.schema,
            wait=0,
            take_within=self._options.use_within,
            # After either, nothing has run, so the approval is kept for when the call is sent again.
            pauses=(NotDelivered, _VisitFirst),
        )


async def _send(offered: Offered, exchange: Exchange, arguments: JsonObject) -> ToolResult:
    """The call's body. Of the client's request only the reviewed arguments reach the server."""
    upstream, tool = offered
    try:
        params = {"name": tool.servers_name, "arguments": arguments}
        reply = {"result": await upstream.converse(exchange, params, tool)}
    except MCPError as error:
        reply = {"error": error.error.model_dump(mode="json", exclude_none=True)}
        if error.code == types.URL_ELICITATION_REQUIRED:
            raise _VisitFirst(reply) from None
    except trio.TooSlowError:
        said = f"the MCP server {upstream.server.name} gave no answer in {upstream.server.timeout:g} s"
        if tool.effect == "write":
            raise actors.OutcomeUnknown(said) from None
        raise actors.ToolError(f"The call was stopped: {said}.") from None
    return StoredReply(reply, exchange.is_attended).as_result()
