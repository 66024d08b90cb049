"""Who is measured. A contender is imported only in the process that measures it.

Its module has `LOOP`, and `open_driver(store, work)`: an async context manager that gives an object
whose `run()` does one run of `work`. One that records a cancelled run's end has `cancelled(run)` too.
The module's docstring says what it stores and what it does not, and is copied into the report.
"""

import ast
import importlib
import importlib.util
from pathlib import Path

import attrs


@attrs.frozen
class Contender:
    name: str
    label: str
    #: What a user imports first.
    module: str
    distributions: tuple[str, ...]
    peer: bool = True

    @property
    def installed(self) -> bool:
        try:
            return importlib.util.find_spec(self.module) is not None
        except ModuleNotFoundError:
            return False

    def setup(self, drivers: str) -> str:
        """The docstring of its module in the package `drivers`, read without importing it."""
        path = Path(__file__).parent.with_name(drivers) / f"{self.name}.py"
        return ast.get_docstring(ast.parse(path.read_text()))

    def load(self, drivers: str):
        return importlib.import_module(f"..{drivers}.{self.name}", __name__)


_LANGGRAPH = ("langgraph", "langgraph-checkpoint-sqlite", "langgraph-checkpoint-postgres")
_LANGGRAPH += ("langchain", "langchain-openai", "langchain-anthropic")
_AGENT_FRAMEWORK = ("agent-framework-core", "agent-framework-openai", "agent-framework-anthropic")
CONTENDERS = {
    contender.name: contender
    for contender in (
        Contender("actors", "actors", "actors", ("trio-actors",), peer=False),
        Contender("actors_aio", "actors.aio", "actors.aio", ("trio-actors",), peer=False),
        Contender("floor", "Floor", "trio", ("trio",), peer=False),
        Contender("sdk", "Bare SDK", "openai", ("openai", "anthropic", "httpx2"), peer=False),
        # `langgraph` itself is an empty namespace.
        Contender("langgraph", "LangGraph", "langgraph.graph", _LANGGRAPH),
        Contender("pydantic_ai", "Pydantic AI", "pydantic_ai", ("pydantic-ai-slim",)),
        Contender("openai_agents", "OpenAI Agents", "agents", ("openai-agents",)),
        Contender("agno", "Agno", "agno.agent", ("agno",)),
        Contender("agent_framework", "Agent Framework", "agent_framework", _AGENT_FRAMEWORK),
        Contender("dbos", "DBOS", "dbos", ("dbos",)),
    )
}
PEERS = tuple(name for name, contender in CONTENDERS.items() if contender.peer)
