"""A FastAPI service under uvicorn that starts runs from its own route, and mounts the inbox at /agents.

    pip install fastapi uvicorn
    python fastapi_host.py [PORT]

It prints the inbox's link, and serves until it is stopped. With the token from that link:

    curl -X POST -H "Authorization: Bearer TOKEN" localhost:8000/refunds/7
"""

import asyncio
import contextlib
import secrets
import socket
import sys

import fastapi
import uvicorn

import actors
import actors.aio
import actors.http
from actors.testing import ScriptedModel, call


@actors.tool(approval=True)
async def refund(order: int) -> str:
    """Refund an order."""
    await asyncio.sleep(0.01)  # tools run on the host's loop, so its connection pools work here
    return f"Refunded order {order}."


model = ScriptedModel(
    lambda request: call("refund", order=int(request.messages[-1].text.split()[-1])), "Done."
)
support = actors.Agent("support", model=model, tools=[refund])

# A service with accounts passes its own function (request, action, run) instead.
authorize = actors.http.Token(secrets.token_urlsafe(24))


@contextlib.asynccontextmanager
async def lifespan(api: fastapi.FastAPI):
    async with actors.aio.open_runtime("runs.db", agents=[support]) as runtime:
        api.mount("/agents", actors.http.app(runtime, authorize=authorize))
        yield {"runtime": runtime}


api = fastapi.FastAPI(lifespan=lifespan)


@api.post("/refunds/{order}", status_code=202)
async def ask_for_refund(order: int, request: fastapi.Request):
    if not authorize(request, "start", None):
        raise fastapi.HTTPException(401)
    run = await request.state.runtime.start(support, f"Refund order {order}")
    return {"run_id": run.id}


if __name__ == "__main__":
    with socket.create_server(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8000)) as listener:
        port = listener.getsockname()[1]
        print(f"The inbox is at http://127.0.0.1:{port}/agents/?token={authorize.secret}", flush=True)
        # An open inbox holds a stream, which uvicorn would wait on for ever. Its access log would hold the token.
        config = uvicorn.Config(api, timeout_graceful_shutdown=2, access_log=False)
        uvicorn.Server(config).run([listener])
