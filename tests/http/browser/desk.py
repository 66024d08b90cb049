"""A support desk with named people, and tools that give the inbox each kind of request that a team meets."""

import anyio

import actors
import actors._users
import actors.http
from actors.testing import ScriptedModel
from tests.http import agents
from tests.http.site import Site

PEOPLE = {"ann": ["finance"], "bob": ["finance"], "cy": ["support"], "dee": ["director"]}
SCRIPT = "".join(f"echo step {number} of the nightly job\r\n" for number in range(1, 301))
CARD = {"title": "Card", "required": ["kind", "number"]}
BANK = {"title": "Bank transfer", "required": ["kind", "iban"]}
ORDER = {
    "type": "object",
    "required": ["payment", "lines"],
    "properties": {
        "payment": {
            "title": "Payment",
            "oneOf": [
                CARD | {"properties": {"kind": {"const": "card"}, "number": {"type": "integer"}}},
                BANK
                | {"properties": {"kind": {"const": "bank"}, "iban": {"type": "string", "pattern": "^NO"}}},
            ],
        },
        "lines": {
            "title": "Lines",
            "type": "array",
            "minItems": 1,
            "items": {
                "type": "object",
                "required": ["sku", "count"],
                "properties": {
                    "sku": {"type": "string"},
                    "count": {"type": "integer", "minimum": 1, "multipleOf": 2},
                },
            },
        },
        "speed": {"title": "Speed", "enum": ["standard", "express"], "default": "standard"},
        "due": {"title": "Due", "type": ["string", "null"], "format": "date", "default": "2030-01-31"},
        "wrapping": {
            "title": "Wrapping",
            "type": "object",
            "properties": {"paper": {"type": "string", "default": "brown"}},
        },
    },
}


@actors.tool(
    approval=actors.Approvers(2, roles=["finance"], exclude=["cy"]),
    preview=lambda arguments: f"Order {arguments['order']}\nPays {arguments['cents']} cents",
)
async def pay_out(ctx: actors.ToolContext, order: int, cents: int) -> str:
    """Pay a large refund."""
    ctx.deps.append({"order": order, "cents": cents})
    return "paid"


@actors.tool
async def write_off():
    """Write off a debt. If finance is slow, a director may decide."""
    rule = actors.Approvers(roles=["finance"], escalate_after=0.001, escalate_to=["director"])
    return actors.NeedsApproval("It is over the limit.", approvers=rule, expires_in=90_000)


@actors.tool(approval=True)
async def void(ctx: actors.ToolContext, order: int) -> str:
    """Void an order, and fail once the test says so."""
    while "the bank is closed" not in ctx.deps:
        await anyio.sleep(0.02)
    raise actors.ToolError("the bank is closed")


@actors.tool(approval=True)
async def deploy(ctx: actors.ToolContext, job: dict) -> str:
    """Run a job."""
    ctx.deps.append(job)
    return "deployed"


@actors.tool
async def reorder():
    """Ask what to order."""
    return actors.NeedsInput("What should be ordered?", ORDER)


class Desk(Site):
    """The app under a prefix, with `PEOPLE` as its users."""

    def __init__(self, folder):
        self.users = folder / "users.toml"
        self.tokens = {
            name: actors._users.add(self.users, name, roles=roles) for name, roles in PEOPLE.items()
        }
        tools = [pay_out, write_off, void, deploy, reorder, agents.refund, agents.export, agents.charge]
        model = ScriptedModel(lambda request: ["On it.", *self._calls], "Done.")
        self._agent, self._calls = actors.Agent("desk", model=model, tools=tools), ()
        super().__init__(authorize=actors.http.Users(self.users))

    def link_for(self, name, page="#/"):
        return f"{self.url}?token={self.tokens[name]}{page}"

    def ask(self, *calls, prompt="Please sort this out.", **options):
        """Start a run that makes these calls, and give the first record that it waits on."""
        self._calls = calls
        run = self.do(self.runtime.start, self._agent, prompt, **options)
        self.do(run.settle)
        return next(iter(self.do(self.runtime.pending, run_id=run.id)), None)
