"""A model server on loopback that speaks chat completions, Responses and Anthropic's Messages.

    from tests.models.wire import Call, serve

    with serve(Call("refund", {"order": "7"}), "Refunded.") as server:
        model = server.model("chat")  # or "responses", "anthropic"; or OpenAI("m", base_url=server.url)
        subprocess.run([...], env=os.environ | server.env)  # OPENAI_BASE_URL, ANTHROPIC_BASE_URL, keys
        server.requests[-1].results  # what the model was told; see `Seen`

It runs in threads, so it serves Trio, asyncio and subprocesses alike. Do not use it with an autojumping
clock. Like the providers, it answers 400 to a call with no result, a bad or repeated id, a lost signature
and so on; `server.rejections` lists why. `server.rules` adds the rules of particular providers.

The turn is chosen by the number of assistant turns in the request, and the last one repeats, so one script
serves many runs and restarts. `server.interject(*turns)` answers the next requests out of order, once each.
A turn is text, a `Call`, a `Think`, a list of those, a `Turn` (with a finish, usage or a fault), a `Fail`,
a `Raw` stream, or a function from `Seen` to a turn.

With no script, it calls the first tool on offer with arguments that fit its schema. Given a result or no
tools it answers "Done.", or JSON that fits the output schema.
"""

from .script import Call, Fail, Raw, Seen, Think, Turn, fitting
from .server import APIS, Server, serve

__all__ = ["APIS", "Call", "Fail", "Raw", "Seen", "Server", "Think", "Turn", "fitting", "serve"]
