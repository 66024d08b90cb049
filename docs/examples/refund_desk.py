"""A refund desk on FastAPI. Who must approve which refund is in refund_desk.toml, and all state is in the journal.

    pip install 'trio-actors[http,notify,policy]' fastapi uvicorn
    actors users add finance-lead --role finance --users users.json  # prints a token; add a few more people
    export ACTORS_NOTIFY=slack://...  # or a webhook's URL, with ACTORS_WEBHOOK_SECRET
    python refund_desk.py [PORT]

Anyone in users.json asks for a refund, and approvers decide in the inbox, at /desk/:

    curl -H "Authorization: Bearer TOKEN" --json '{"amount": 1500}' localhost:8000/refunds/A7
    curl -H "Authorization: Bearer TOKEN" localhost:8000/refunds/A7
    curl -H "Authorization: Bearer TOKEN" localhost:8000/last-week
"""

import contextlib
import datetime
import os
import socket
import sys
from pathlib import Path
from typing import Annotated

import fastapi
import uvicorn

import actors
import actors.aio
import actors.http
import actors.notify
from actors.messages import ToolCall


@actors.tool
async def refund(order: str, amount: float) -> str:
    """Pay a customer back."""
    print(f"paid {order} ${amount:,.2f}", flush=True)  # the call to your payment provider
    return f"Refunded ${amount:,.2f}."


# Here a route makes the call. With model=, the same rules hold for the calls that a model makes.
desk = actors.Agent(
    "desk", tools=[refund], policy=actors.Policy.from_file(Path(__file__).with_suffix(".toml"))
)
people = actors.http.Users("users.json")


@contextlib.asynccontextmanager
async def lifespan(api: fastapi.FastAPI):
    receivers = os.environ.get("ACTORS_NOTIFY", "").split()
    async with (
        actors.aio.open_runtime("desk.db", agents=[desk]) as runtime,
        actors.notify.announcing(runtime, receivers, base_url=api.state.inbox),
    ):
        api.mount("/desk", actors.http.app(runtime, authorize=people))
        yield {"runtime": runtime}


api = fastapi.FastAPI(lifespan=lifespan)


@api.exception_handler(actors.InvalidArguments)
async def refuse(request: fastapi.Request, error: actors.InvalidArguments):
    return fastapi.responses.JSONResponse({"detail": str(error)}, 422)


async def signed_in(request: fastapi.Request) -> actors.Approver:
    if not (person := people(request, "read" if request.method == "GET" else "start", None)):
        raise fastapi.HTTPException(401)
    return person


@api.post("/refunds/{order}", status_code=202)
async def ask_for_refund(
    order: Annotated[str, fastapi.Path(pattern=r"^\w{1,40}$")],
    amount: Annotated[float, fastapi.Body(embed=True, gt=0, allow_inf_nan=False)],
    person: Annotated[actors.Approver, fastapi.Depends(signed_in)],
    request: fastapi.Request,
):
    """The order names the run, so a request that is sent twice pays once."""
    try:
        run = await request.state.runtime.start_tools(
            desk,
            [ToolCall("refund", {"order": order, "amount": amount})],
            run_id=f"refund-{order}",
            metadata={"started_by": person.name},
        )
    except actors.InvalidArguments:
        raise fastapi.HTTPException(409, "this order has another refund") from None
    return describe(await run.settle())


@api.get("/refunds/{order}", dependencies=[fastapi.Depends(signed_in)])
async def look_up_refund(order: str, request: fastapi.Request):
    try:
        return describe(await (await request.state.runtime.get(f"refund-{order}")).settle())
    except actors.NotFound:
        raise fastapi.HTTPException(404) from None


def describe(state: actors.RunState) -> dict:
    return {
        "waits_for": [record.id for record in state.pending],
        "result": state.results[0].content if state.results else None,
    }


@api.get("/last-week", dependencies=[fastapi.Depends(signed_in)])
async def last_week(request: fastapi.Request, after: str | None = None):
    """Who decided which refund in the last seven days, a page at a time."""
    since = datetime.datetime.now(datetime.UTC) - datetime.timedelta(weeks=1)
    page = await request.state.runtime.audit(since=since, tool="refund", after=after)
    fields = ("at", "arguments", "outcome", "by", "via", "result")
    return {
        "decisions": [{name: getattr(one, name) for name in fields} for one in page],
        "after": page.cursor,
    }


if __name__ == "__main__":
    with socket.create_server(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8000)) as listener:
        api.state.inbox = f"http://127.0.0.1:{listener.getsockname()[1]}/desk"
        print(f"The inbox is at {api.state.inbox}/", flush=True)
        # An open inbox holds a stream, which uvicorn would wait on for ever.
        uvicorn.Server(uvicorn.Config(api, timeout_graceful_shutdown=2, access_log=False)).run([listener])
