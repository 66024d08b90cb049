"""A small host for each framework: an agent with a scripted model, and a conversation that is kept in a folder.

A host's module has `Host(folder, tools, script, runtime=None, **options)`. `tools` are async functions. `script`
lists the model's replies, each a list of calls `(name, arguments, id)`, after which it answers. With a runtime the
tools are gated, and `options` go to the gate. With none, each tool has the framework's own approval.

`start()` sends the prompt. `resume()` goes on from what is stored, and says yes to whatever the framework asks.
Both give whether the conversation is paused. `results()` gives the stored conversation's tool results, as text.
"""

import importlib
import os

from ...worker import NO_TELEMETRY

#: Each host's module, with the distributions whose versions are reported.
FRAMEWORKS = {
    "langchain": ("langchain", "langgraph"),
    "pydantic_ai": ("pydantic-ai-slim",),
    "openai_agents": ("openai-agents",),
}
MODES = {"own": "its own", "held": "gate, held", "paused": "gate, paused"}
CONVERSATION = "chat-1"
PROMPT = "Refund order 7"

# OpenTelemetry's switch is left alone, since the tests of our own tracing may share this process.
os.environ.update({name: value for name, value in NO_TELEMETRY.items() if not name.startswith("OTEL")})


def load(framework):
    return importlib.import_module(f"{__name__}.{framework}").Host


def save(path, data):
    """Replace a file in one step, so that neither a kill nor a second process leaves half of it."""
    draft = path.with_suffix(f".{os.getpid()}")
    draft.write_bytes(data)
    draft.replace(path)
