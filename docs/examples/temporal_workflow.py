"""A Temporal workflow hands a request to an agent, and waits for it through however many approvals.

Start `temporal server start-dev`, then run this with the server's address, as in `localhost:7233`.
"""

import asyncio
import contextlib
import sys
import uuid
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.exceptions import ActivityError, ApplicationError
from temporalio.worker import Worker

with workflow.unsafe.imports_passed_through():
    import actors.aio
    from actors.testing import ScriptedModel, call

QUEUE = "support"


class AgentActivities:
    def __init__(self, runtime, agent):
        self.runtime, self.agent = runtime, agent

    @activity.defn
    async def await_run(self, run_id: str, prompt: str) -> str:
        """Start the run, or join it. An attempt that times out or loses its worker leaves it running."""
        run = await self.runtime.start(self.agent, prompt, run_id=run_id)
        state = None
        while state is None:
            activity.heartbeat()
            with contextlib.suppress(TimeoutError):
                state = await asyncio.wait_for(run.wait(), 1)
        if state.status != "completed":
            raise ApplicationError(state.error or "", type=state.status.value, non_retryable=True)
        return state.output

    @activity.defn
    async def cancel_run(self, run_id: str, prompt: str) -> None:
        # Starting it too means that an attempt of `await_run` which is still on its way finds it cancelled.
        run = await self.runtime.start(self.agent, prompt, run_id=run_id)
        await run.cancel("its workflow was cancelled")


@workflow.defn
class Support:
    @workflow.run
    async def run(self, prompt: str) -> str:
        args = [f"{workflow.info().workflow_id}-{workflow.uuid4()}", prompt]
        try:
            return await workflow.execute_activity_method(
                AgentActivities.await_run,
                args=args,
                start_to_close_timeout=timedelta(days=1),
                heartbeat_timeout=timedelta(seconds=10),
            )
        except (ActivityError, asyncio.CancelledError):
            if workflow.cancellation_reason() is not None:
                await workflow.execute_activity_method(
                    AgentActivities.cancel_run, args=args, start_to_close_timeout=timedelta(minutes=1)
                )
            raise


def make_worker(client, runtime, agent, **options):
    ours = AgentActivities(runtime, agent)
    activities = [ours.await_run, ours.cancel_run]
    return Worker(client, task_queue=QUEUE, workflows=[Support], activities=activities, **options)


async def main(address):
    @actors.tool(approval=True)
    async def refund(order: str) -> str:
        """Refund an order."""
        return f"refunded {order}"

    model = ScriptedModel(call("refund", order="A1"), "A1 is refunded.")
    agent = actors.Agent("support", model=model, tools=[refund])
    client = await Client.connect(address)
    async with (
        actors.aio.open_runtime("runs.db", agents=[agent]) as runtime,
        make_worker(client, runtime, agent),
    ):
        handle = await client.start_workflow(Support.run, "Refund A1", id=str(uuid.uuid4()), task_queue=QUEUE)
        await runtime.approve(await anext(runtime.approvals()))
        print(await handle.result())


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
