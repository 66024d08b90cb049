"""The messages are saved to a file after each reply and when a run ends. Its own approval is `requires_approval`."""

from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, Tool, capture_run_messages
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.messages import (
    ModelMessagesTypeAdapter,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
)
from pydantic_ai.models.function import FunctionModel

from actors.gates.pydantic_ai import Gate

from . import CONVERSATION, PROMPT, save


def scripted(script):
    async def reply(messages, info):
        turn = sum(isinstance(message, ModelResponse) for message in messages)
        calls = script[turn] if turn < len(script) else []
        return ModelResponse([ToolCallPart(*call) for call in calls] or [TextPart("Done.")])

    return FunctionModel(reply)


class _SaveReplies(AbstractCapability):
    def __init__(self, path):
        self._path = path

    async def before_node_run(self, ctx, *, node):
        if Agent.is_call_tools_node(node):
            save(self._path, ModelMessagesTypeAdapter.dump_json(ctx.messages))
        return node


class Host:
    def __init__(self, folder, tools, script, runtime=None, **options):
        self._path = folder / "messages.json"
        self.gate = runtime and Gate(runtime, **options)
        self._pauses = not runtime or options.get("pause")
        self._agent = Agent(
            scripted(script),
            tools=[Tool(tool, requires_approval=not runtime) for tool in tools],
            output_type=[str, DeferredToolRequests],
            capabilities=[_SaveReplies(self._path), *([self.gate] if runtime else [])],
        )

    async def _run(self, prompt=None, **options):
        with capture_run_messages() as messages:
            try:
                result = await self._agent.run(prompt, conversation_id=CONVERSATION, **options)
            finally:
                save(self._path, ModelMessagesTypeAdapter.dump_json(messages))
        return isinstance(result.output, DeferredToolRequests)

    def messages(self):
        return ModelMessagesTypeAdapter.validate_json(self._path.read_bytes())

    async def start(self):
        return await self._run(PROMPT)

    async def resume(self):
        messages = self.messages()
        last = max(at for at, message in enumerate(messages) if isinstance(message, ModelResponse))
        answered = {
            getattr(part, "tool_call_id", None) for later in messages[last + 1 :] for part in later.parts
        }
        yes = {
            call.tool_call_id: True for call in messages[last].tool_calls if call.tool_call_id not in answered
        }
        results = DeferredToolResults(approvals=yes) if self._pauses and yes else None
        return await self._run(message_history=messages, deferred_tool_results=results)

    async def results(self):
        parts = (part for message in self.messages() for part in message.parts)
        return [str(part.content) for part in parts if isinstance(part, ToolReturnPart)]
