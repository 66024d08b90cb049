"""The two providers that runs are tested against, behind one face, and the tools that their scripts call."""

import contextlib

import actors
from actors.abc import Reply
from actors.messages import Text, Usage
from actors.models import Price
from actors.remote import OpenAIAgents
from actors.testing import ScriptedRemote, call

from .provider import CACHED_TOKENS, INPUT_TOKENS, OUTPUT_TOKENS
from .server import AgentsServer

STEP = INPUT_TOKENS + OUTPUT_TOKENS
REFUND, LOOK, FETCH = call("refund", order="7"), call("look"), call("fetch")


@actors.tool(approval=True)
async def refund(ctx: actors.ToolContext, order: str) -> str:
    ctx.deps.append(f"refund {order}")
    return "refunded"


@actors.tool
async def look(ctx: actors.ToolContext) -> str:
    ctx.deps.append("look")
    return "found"


@actors.tool
async def fetch() -> actors.NeedsResult:
    return actors.NeedsResult({"job": 1})


def no_secrets(text, state):
    return actors.Replace("I cannot say.", code="secret") if "swordfish" in text else None


class Provider:
    def agent(self, **options):
        return actors.Agent("shop", model=self.model, **{"tools": [refund, look, fetch], **options})

    @property
    def statuses(self):
        """For each turn: `open`, `completed` or `cancelled`."""
        return [turn.status if turn.status in ("completed", "cancelled") else "open" for turn in self.turns]


class Scripted(Provider, contextlib.nullcontext):
    def __init__(self, *script):
        super().__init__(self)
        usage = Usage(INPUT_TOKENS, OUTPUT_TOKENS, cache_read_tokens=CACHED_TOKENS)
        steps = (step if isinstance(step, list) else [step] for step in script)
        replies = (Reply([Text(m) if isinstance(m, str) else m for m in moves], usage) for moves in steps)
        self.model = ScriptedRemote(*replies)

    @property
    def turns(self):
        return self.model.started

    @property
    def told(self):
        """For each call, the texts of the results that the provider took."""
        results = (turn.results.get(call.id) for turn in self.turns for call in turn.calls)
        return [[] if result is None else [result.text] for result in results]

    @property
    def billed_tokens(self):
        return sum(turn.usage.total_tokens for turn in self.turns)


class Served(Provider, AgentsServer):
    def __enter__(self):
        super().__enter__()
        self.model = self.adapter()
        return self

    def adapter(self, **options):
        options = {"api_key": "sk-not-a-real-key", "price": Price(1e6, 1e6), "stall_timeout": 20, **options}
        return OpenAIAgents("some-model", base_url=self.url, **options)

    @property
    def told(self):
        calls = (events for turn in self.turns for events in turn.results.values())
        return [[_said(event) for event in events] for events in calls]


def _said(event):
    return event["response"]["decision"] if "response" in event else event.get("output", event.get("error"))
