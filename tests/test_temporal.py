"""The Temporal example, against Temporal's development server."""

import asyncio
import functools
import importlib
import importlib.util
import shutil
import subprocess
import sys
import uuid

import pytest

import actors.aio
from actors.testing import call
from tests.outside import CACHE, ROOT, require
from tests.runtime.kit import Bank

EXAMPLE = ROOT / "docs/examples/temporal_workflow.py"


@pytest.fixture(scope="module")
def address():
    require(importlib.util.find_spec("temporalio"), "temporalio is not installed: pip install '.[test]'")
    found = shutil.which(CACHE / "temporal/bin/temporal") or shutil.which("temporal")
    program = require(found, "Temporal is not installed: run .ci/install-temporal")
    from temporalio.testing import WorkflowEnvironment

    with asyncio.Runner() as runner:
        offline = ["--dynamic-config-value", "frontend.enableServerVersionCheck=false"]
        server = runner.run(
            WorkflowEnvironment.start_local(
                dev_server_existing_path=str(program), dev_server_extra_args=offline
            )
        )
        yield server.client.service_client.config.target_host
        runner.run(server.shutdown())


class Site:
    """One workflow, and the bank that its agent pays from."""

    def __init__(self, example, client, journal):
        self.example, self.client, self.journal, self.bank = example, client, journal, Bank()
        self.agent = self.bank.agent(call("pay", cents=5))

    def runtime(self):
        return actors.aio.open_runtime(self.journal, agents=[self.agent])

    def worker(self, runtime):
        return self.example.make_worker(self.client, runtime, self.agent)

    async def start(self):
        options = {"id": str(uuid.uuid4()), "task_queue": self.example.QUEUE}
        return await self.client.start_workflow(self.example.Support.run, "Pay", **options)


@pytest.fixture
def play(address, tmp_path, monkeypatch):
    from temporalio.client import Client

    monkeypatch.syspath_prepend(EXAMPLE.parent)
    example = importlib.import_module(EXAMPLE.stem)
    monkeypatch.setattr(example, "QUEUE", tmp_path.name)

    async def play(test):
        async with asyncio.timeout(90):
            await test(Site(example, await Client.connect(address), tmp_path / "runs.db"))

    return lambda test: asyncio.run(play(test))


async def failure_of(handle):
    from temporalio.client import WorkflowFailureError

    with pytest.raises(WorkflowFailureError) as caught:
        await handle.result()
    return caught.value.cause


def test_the_example_runs(address, tmp_path):
    output = subprocess.check_output([sys.executable, EXAMPLE, address], cwd=tmp_path, text=True, timeout=90)
    assert output == "A1 is refunded.\n"


def test_an_activity_that_is_retried_on_a_new_worker_joins_the_same_run(play):
    async def test(site):
        async with site.runtime() as runtime, site.worker(runtime):
            handle = await site.start()
            approval = await anext(runtime.approvals())
        async with site.runtime() as runtime, site.worker(runtime):
            await runtime.approve(approval)
            assert await handle.result() == "done"
            assert [run.run_id for run in await runtime.runs()] == [approval.run_id]
        events = (await handle.fetch_history()).events
        assert max(event.activity_task_started_event_attributes.attempt for event in events) >= 2
        assert site.bank.paid == [5]

    play(test)


@pytest.mark.parametrize("when", ["during an attempt", "while no worker runs"])
def test_cancelling_the_workflow_cancels_the_run(play, when):
    async def check(site, runtime, handle, approval):
        await failure_of(handle)
        assert (await handle.describe()).status.name == "CANCELED"
        assert (await (await runtime.get(approval.run_id)).state()).status == "cancelled"
        assert (await runtime.pending(), site.bank.paid) == ([], [])

    async def test(site):
        async with site.runtime() as runtime:
            async with site.worker(runtime):
                handle = await site.start()
                cancelled = functools.partial(check, site, runtime, handle, await anext(runtime.approvals()))
                if when == "during an attempt":
                    await handle.cancel()
                    return await cancelled()
            await handle.cancel()
            async with site.worker(runtime):
                return await cancelled()

    play(test)


def test_a_run_that_is_cancelled_elsewhere_fails_the_workflow(play):
    async def test(site):
        async with site.runtime() as runtime, site.worker(runtime):
            handle = await site.start()
            run = await runtime.get((await anext(runtime.approvals())).run_id)
            await run.cancel("no longer wanted")
            error = (await failure_of(handle)).cause
        assert (error.type, error.message) == ("cancelled", "no longer wanted")

    play(test)
