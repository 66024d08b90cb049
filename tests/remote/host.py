"""The least that a host of a `RemoteLoop` does."""

import json

from actors.abc import Request, ToolSpec
from actors.messages import Message, TextDelta, ToolResult

REFUND = ToolSpec(
    "refund", "Refund an order.", {"type": "object", "properties": {"order": {"type": "string"}}}
)


def asking(*texts, **fields):
    """A request whose messages take turns, the user's first."""
    messages = [Message("assistant" if index % 2 else "user", text) for index, text in enumerate(texts)]
    return Request(messages, **{"tools": [REFUND], **fields})


class Host:
    """Keeps what a journal would, as JSON, and the deltas of the last `follow`."""

    def __init__(self, remote):
        self.remote = remote
        self.turn = None
        self.seen = set()
        self.deltas = []

    @property
    def streamed(self):
        return "".join(delta.text for delta in self.deltas if isinstance(delta, TextDelta))

    async def start(self, request=None, *, key="key-1", **options):
        turn = await self.remote.start(request or asking("Refund order 7"), key=key, **options)
        self.turn, self.seen = json.loads(json.dumps(turn)), set()
        return self.turn

    async def follow(self, *, commit=True):
        self.deltas = []
        step = await self.remote.follow(self.turn, frozenset(self.seen), self.deltas.append)
        assert self.streamed == "\n\n".join(filter(None, [step.commentary, step.answer]))
        if commit:
            self.seen.update(step.marks)
        return step

    async def submit(self, action, content="done", *, key=None, **fields):
        result = ToolResult(content, **fields)
        await self.remote.submit(self.turn, action, result, key=key or f"run/{action.call.id}")

    async def finish(self):
        """Answer every action until the turn ends, and return the steps."""
        steps = [await self.follow()]
        while steps[-1].status == "waiting":
            for action in steps[-1].actions:
                await self.submit(action)
            steps.append(await self.follow())
        return steps
