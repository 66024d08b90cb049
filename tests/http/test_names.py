"""A run id or a session that changes hands in the middle of a request lets nobody into another's runs."""

import anyio
import httpx
import pytest

import actors
import actors.http
from actors.testing import ScriptedModel

AGENT = actors.Agent("chat", model=ScriptedModel("Hello."))


def by_starter(request, action, run):
    user = request.headers["x-user"]
    return user if run is None or run.metadata.get("started_by") == user else None


def client(runtime, user):
    transport = httpx.ASGITransport(actors.http.app(runtime, authorize=by_starter))
    return httpx.AsyncClient(transport=transport, base_url="http://localhost", headers={"x-user": user})


async def run_of(runtime, user, prompt="Hi", **names):
    return await runtime.run(AGENT, prompt, metadata={"started_by": user}, **names)


def before(runtime, method, meanwhile):
    """Have something happen once, between the app's checks and its call of one of the runtime's methods."""
    original = getattr(runtime, method)

    async def delayed(*args, **options):
        setattr(runtime, method, original)
        await meanwhile()
        return await original(*args, **options)

    setattr(runtime, method, delayed)


@pytest.mark.parametrize("names", [{"session": "s"}, {"run_id": "s"}, {"session": "s", "if_busy": "replace"}])
@pytest.mark.parametrize("was_bobs", [False, True])
@pytest.mark.parametrize(("taker", "status"), [("ann", 404), ("bob", 201)])
async def test_a_name_that_is_taken_after_the_check_is_checked_again(names, was_bobs, taker, status):
    async with actors.open_runtime() as runtime, client(runtime, "bob") as bob:

        async def take():
            if was_bobs:
                await runtime.delete_session("s")
            await run_of(runtime, taker, **names)

        if was_bobs:
            await run_of(runtime, "bob", **names)
        before(runtime, "start", take)
        assert (
            await bob.post("/runs", json={"agent": "chat", "prompt": "Hi", **names})
        ).status_code == status
        assert {run.metadata["started_by"] for run in await runtime.runs()} == {taker}


async def test_a_session_with_an_owner_takes_starts_only_from_the_caller_of_that_name():
    async with actors.open_runtime() as runtime, client(runtime, "bob") as bob:
        for owner, status in (("bob", 201), ("north", 422)):
            await run_of(runtime, "bob", session=owner, owner=owner)
            reply = await bob.post("/runs", json={"agent": "chat", "prompt": "Hi", "session": owner})
            assert reply.status_code == status


async def test_a_session_that_is_made_again_after_the_check_is_not_shown():
    async with actors.open_runtime() as runtime, client(runtime, "bob") as bob:

        async def take():
            await runtime.delete_session("s")
            await run_of(runtime, "ann", session="s")

        await run_of(runtime, "bob", session="s")
        before(runtime, "session_messages", take)
        assert (await bob.get("/sessions/s/messages")).status_code == 404


async def test_a_slow_reader_of_the_feed_gets_nothing_of_a_run_whose_id_it_has_since_taken():
    async with actors.open_runtime() as runtime:
        await run_of(runtime, "bob")
        await run_of(runtime, "ann", "ann's secret", run_id="r")
        sent = []

        async def send(message):
            sent.append(message.get("body", b""))
            if b"data:" in sent[-1] and b"".join(sent).count(b"data:") == 1:
                await runtime.delete_session("r")
                await run_of(runtime, "bob", "bob's last", run_id="r")
            if b"bob's last" in sent[-1]:
                scope.cancel()

        headers = [(b"host", b"localhost"), (b"x-user", b"bob")]
        request = {
            "type": "http",
            "method": "GET",
            "path": "/events",
            "query_string": b"",
            "headers": headers,
        }
        with anyio.CancelScope() as scope:
            await actors.http.app(runtime, authorize=by_starter)(request, anyio.sleep_forever, send)
    assert b"ann's secret" not in b"".join(sent)
