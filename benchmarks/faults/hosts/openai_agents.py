"""A session's items and a paused `RunState` are saved to files when a run ends. Its own approval is `needs_approval`.

A held call has no state to save, so to resume it is to send the prompt again.
"""

import json
from contextlib import closing

import agents
from agents.testing import assistant_message, function_call

from actors.gates.openai_agents import Gate

from . import CONVERSATION, PROMPT, save

agents.set_tracing_disabled(True)


class Scripted(agents.Model):
    def __init__(self, script):
        self._script = script

    async def get_response(self, system_instructions, input, *_, **__):
        made = sum(item.get("type") == "function_call" for item in input)
        for calls in self._script:
            if made < len(calls):
                output = [function_call(name, arguments, call_id=id) for name, arguments, id in calls]
                break
            made -= len(calls)
        else:
            output = [assistant_message("Done.")]
        return agents.ModelResponse(output=output, usage=agents.Usage(), response_id=None)

    def stream_response(self, *_, **__):
        raise NotImplementedError("No case streams.")


class Host:
    def __init__(self, folder, tools, script, runtime=None, **options):
        self._items, self._state = folder / "items.json", folder / "state.json"
        self.gate = runtime and Gate(runtime, conversation=lambda ctx: ctx.context["id"], **options)
        tools = [agents.function_tool(tool, needs_approval=not runtime) for tool in tools]
        self._agent = agents.Agent(
            "desk", model=Scripted(script), tools=self.gate.wrap(tools) if runtime else tools
        )

    async def _run(self, input, earlier, **options):
        with closing(agents.SQLiteSession(CONVERSATION)) as session:
            await session.add_items(earlier)
            try:
                result = await agents.Runner.run(self._agent, input, session=session, **options)
            finally:
                save(self._items, json.dumps(await session.get_items()).encode())
        if result.interruptions:
            save(self._state, result.to_state().to_string().encode())
        return bool(result.interruptions)

    async def start(self):
        return await self._run(PROMPT, [], context={"id": CONVERSATION})

    async def resume(self):
        if not self._state.exists():
            return await self.start()
        earlier = json.loads(self._items.read_bytes())
        state = await agents.RunState.from_string(self._agent, self._state.read_text())
        if self.gate:
            await self.gate.release(state, CONVERSATION)
        else:
            for item in state.get_interruptions():
                state.approve(item)
        return await self._run(state, earlier)

    async def results(self):
        items = json.loads(self._items.read_bytes())
        return [item["output"] for item in items if item.get("type") == "function_call_output"]
