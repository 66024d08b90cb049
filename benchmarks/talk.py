"""The job of a contender that calls a model server: its conversation, its tools and where the server is."""

from .work import TOOL, Work

MODEL = "benchmark"
KEY = "benchmark"
MAX_TOKENS = 8192
TOOLS = 20
#: Each earlier message starts with this, so the server can count them.
EARLIER = "Earlier message"
_CHARACTERS = 500


def prompt(order: str) -> str:
    return f"Refund order {order}"


def pieces(chunks: int) -> list[str]:
    """The answer, as it is streamed."""
    return [f"word{number} " for number in range(chunks)]


class Talk(Work):
    """`api` is chat or anthropic. A run is known by its order, which the server puts in each call's arguments."""

    def __init__(self, api: str, port: int, *, messages: int, chunks: int, steps: int, gated: bool) -> None:
        super().__init__(steps=steps, gated=gated, answer="".join(pieces(chunks)))
        self.api = api
        self.url = f"http://127.0.0.1:{port}" + ("/v1" if api == "chat" else "")
        self.history = [_earlier(number) for number in range(messages)]

        async def refund(order: str, cents: int) -> str:
            """Refund an order."""
            return await self.tool(order)

        #: The tool that is called, and those that are only offered.
        self.refund, self.others = refund, [_search(number) for number in range(TOOLS - 1)]

    def messages(self, order: str) -> list[dict]:
        return [*self.history, {"role": "user", "content": prompt(order)}]

    def tool_specs(self) -> list[dict]:
        """The tools as the API takes them, for a contender that makes no schemas."""
        specs = [_spec(self.refund, TOOL, order="string", cents="integer")]
        specs += [_spec(one, one.__name__, query="string", limit="integer") for one in self.others]
        if self.api == "chat":
            return [{"type": "function", "function": spec} for spec in specs]
        return [{"input_schema": spec.pop("parameters"), **spec} for spec in specs]

    def exchange(self, call_id: str, arguments: str, parsed: dict, result: str) -> list[dict]:
        """A call and its result as the API takes them, for a contender that has no messages of its own."""
        if self.api == "chat":
            call = {"id": call_id, "type": "function", "function": {"name": TOOL, "arguments": arguments}}
            return [
                {"role": "assistant", "tool_calls": [call]},
                {"role": "tool", "tool_call_id": call_id, "content": result},
            ]
        return [
            {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": call_id, "name": TOOL, "input": parsed}],
            },
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call_id, "content": result}]},
        ]


def _earlier(number):
    text = f"{EARLIER} {number}." + " The parcel left on time." * _CHARACTERS
    return {"role": "assistant" if number % 2 else "user", "content": text[:_CHARACTERS]}


def _search(number):
    async def search(query: str, limit: int) -> str:
        """Search one of the shop's records."""
        raise AssertionError("The model never calls this.")

    search.__name__ = f"search_{number}"
    return search


def _spec(function, name, **types):
    properties = {parameter: {"type": kind} for parameter, kind in types.items()}
    parameters = {"type": "object", "properties": properties, "required": list(types)}
    return {"name": name, "description": function.__doc__, "parameters": parameters}
