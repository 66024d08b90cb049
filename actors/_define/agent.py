"""An agent: a name, a model, tools and the rules that its runs go by."""

from __future__ import annotations

import functools
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from typing import Any, Generic, Literal, TypeAlias, TypeVar, get_args, overload

import attrs

from .._core.data import inputs
from .._core.data.limits import Budget, check_number
from .._core.data.messages import Message
from .._core.data.values import JsonObject
from .._core.fold.view import RunState
from .compaction import Summarize
from .model import Model
from .policy import Policy, PolicyFunction, ToolNames
from .remote import RemoteLoop
from .schema.shape import Shape, describe
from .signatures import check_signature, is_async
from .tool import AnyTool, Approval, Tool, Tools, Toolset
from .verdicts import Halt, Replace

Output_co = TypeVar("Output_co", covariant=True)
T = TypeVar("T")

OfState: TypeAlias = Callable[[RunState[Any]], T]
ModelOption: TypeAlias = Model | RemoteLoop | OfState[Model | RemoteLoop] | None
ToolsOption: TypeAlias = Iterable[AnyTool | Toolset] | OfState[Iterable[AnyTool | Toolset]]
PolicyOption: TypeAlias = PolicyFunction | list[PolicyFunction] | tuple[PolicyFunction, ...] | None
InstructionsOption: TypeAlias = str | OfState[str | Awaitable[str]]
Guardrail: TypeAlias = Callable[
    [str, RunState[Any]], Awaitable[Halt | Replace | None] | Halt | Replace | None
]
Prepare: TypeAlias = Callable[
    [Sequence[Message], RunState[Any]], Sequence[Message] | Awaitable[Sequence[Message]]
]
Outcomes: TypeAlias = Literal["start_run", "with_next_prompt"]

_DEFAULT_BUDGET = Budget()


@attrs.frozen(init=False, slots=False)
class Agent(Generic[Output_co]):
    """What a run is a run of. The journal knows an agent by its name alone.

    `model`, `tools` and `instructions` may each be a function of the run's state.

    Attributes:
        name: Unique among the agents of a journal.
        model: A model or a remote loop. An agent that only serves `call_tools` needs none.
        tools: Tools, toolsets and other agents' `as_tool()`.
        instructions: The system prompt.
        policy: A `Policy`, or a plain or async function `(call, state)` that gives a verdict, or a list of
            them, which all hold.
        budget: What each run may spend.
        output: A type or a JSON Schema that the final answer must fit.
        guardrails: Plain or async functions `(text, state)` that give `Halt`, `Replace` or None for each
            text that the model writes. Text is neither stored nor streamed before it has passed them.
        approval_expires_in: The deadline, in seconds, of an approval that names none.
        prepare: A plain or async function `(messages, state)` that gives the messages to send to the
            model. The journal keeps the history whole.
        compact: A `Summarize`, to have a long conversation summed up for the model.
        outcomes: What the outcome of a background call does in a session that is idle: `start_run`, or come
            `with_next_prompt`.
    """

    name: str
    model: ModelOption
    tools: tuple[AnyTool | Toolset, ...] | OfState[Iterable[AnyTool | Toolset]]
    instructions: InstructionsOption
    policy: PolicyFunction | tuple[PolicyFunction, ...] | None
    budget: Budget
    output: Any
    guardrails: tuple[Guardrail, ...]
    approval_expires_in: float | None
    prepare: Prepare | None
    compact: Summarize | None
    outcomes: Outcomes

    @overload
    def __init__(
        self: Agent[T],
        name: str,
        *,
        output: type[T],
        model: ModelOption = None,
        tools: ToolsOption = (),
        instructions: InstructionsOption = "",
        policy: PolicyOption = None,
        budget: Budget = ...,
        guardrails: Iterable[Guardrail] = (),
        approval_expires_in: float | None = None,
        prepare: Prepare | None = None,
        compact: Summarize | None = None,
        outcomes: Outcomes = "start_run",
    ) -> None: ...
    @overload
    def __init__(
        self: Agent[Any],
        name: str,
        *,
        output: object = None,
        model: ModelOption = None,
        tools: ToolsOption = (),
        instructions: InstructionsOption = "",
        policy: PolicyOption = None,
        budget: Budget = ...,
        guardrails: Iterable[Guardrail] = (),
        approval_expires_in: float | None = None,
        prepare: Prepare | None = None,
        compact: Summarize | None = None,
        outcomes: Outcomes = "start_run",
    ) -> None: ...
    def __init__(
        self,
        name: str,
        *,
        output: object = None,
        model: ModelOption = None,
        tools: ToolsOption = (),
        instructions: InstructionsOption = "",
        policy: PolicyOption = None,
        budget: Budget = _DEFAULT_BUDGET,
        guardrails: Iterable[Guardrail] = (),
        approval_expires_in: float | None = None,
        prepare: Prepare | None = None,
        compact: Summarize | None = None,
        outcomes: Outcomes = "start_run",
    ) -> None:
        if isinstance(tools, Tool | Toolset):
            raise TypeError(f"tools= of {name} is a list: write tools=[{tools.name}]")
        if callable(guardrails):
            raise TypeError(f"guardrails= of {name} is a list")
        self.__attrs_init__(
            name,
            model,
            tools if callable(tools) else tuple(tools),
            instructions,
            tuple(policy) if isinstance(policy, list | tuple) else policy,
            budget,
            output,
            tuple(guardrails),
            approval_expires_in,
            prepare,
            compact,
            outcomes,
        )

    def __attrs_post_init__(self) -> None:
        name = inputs.name(self.name, "an agent's name")
        self._check_functions()
        if not isinstance(self.budget, Budget):
            raise TypeError(f"budget= of {name} is an actors.Budget, not {self.budget!r:.80}")
        if not isinstance(self.compact, Summarize | None):
            raise TypeError(f"compact= of {name} is an actors.Summarize, not {self.compact!r:.80}")
        if self.outcomes not in get_args(Outcomes):
            raise ValueError(
                f"outcomes= of {name} is 'start_run' or 'with_next_prompt', not {self.outcomes!r:.80}"
            )
        if self.approval_expires_in is not None:
            check_number(f"approval_expires_in= of {name}", self.approval_expires_in)
        if isinstance(self.tools, tuple):
            by_name(name, [one for one in self.tools if not isinstance(one, Toolset)])
        for policy in self.policies:
            if isinstance(policy, Policy):
                policy.check(self)
        _ = self.output_shape

    def _check_functions(self) -> None:
        name = self.name
        if not (self.model is None or isinstance(self.model, Model | RemoteLoop)):
            check_signature(self.model, f"model= of {name}, unless a model such as OpenAI(name),", "state")
        if callable(self.tools):
            check_signature(self.tools, f"tools= of {name}, unless a list,", "state")
        if is_async(self.model) or is_async(self.tools):
            raise TypeError(f"a function given as model= or tools= of {name} must be plain, not async")
        if not isinstance(self.instructions, str):
            check_signature(self.instructions, f"instructions= of {name}, unless text,", "state")
        for policy in self.policies:
            check_signature(policy, f"policy= of {name}, unless a Policy,", "call", "state")
        if self.prepare is not None:
            check_signature(self.prepare, f"prepare= of {name}", "messages", "state")
        for guardrail in self.guardrails:
            check_signature(guardrail, f"a guardrail of {name}", "text", "state")

    @functools.cached_property
    def policies(self) -> tuple[PolicyFunction, ...]:
        """What was given as `policy=`, as a tuple."""
        if isinstance(self.policy, tuple):
            return self.policy
        return () if self.policy is None else (self.policy,)

    @property
    def _tool_names(self) -> ToolNames:
        return names_below(self.name, self.tools) if isinstance(self.tools, tuple) else {self.name: None}

    @functools.cached_property
    def fixed_tools(self) -> Tools | None:
        """The tools, unless they depend on the run or on a connection."""
        if not isinstance(self.tools, tuple) or any(isinstance(one, Toolset) for one in self.tools):
            return None
        return Tools(by_name(self.name, self.tools))

    @functools.cached_property
    def output_shape(self) -> Shape | None:
        if self.output is None:
            return None
        return Shape.of_schema(self.output) if isinstance(self.output, dict) else Shape.of_type(self.output)

    def as_tool(
        self,
        *,
        name: str | None = None,
        description: str | None = None,
        approval: Approval = False,
        background: bool = False,
    ) -> AnyTool:
        """A tool that takes a `prompt` and runs this agent as a child run, in the same journal."""
        if self.model is None:
            raise ValueError(f"the agent {self.name} has no model, so it cannot answer a prompt")
        return Tool(
            function=_delegate,
            name=self.name if name is None else name,
            description=f"Hand a task to the agent {self.name}." if description is None else description,
            approval=approval,
            background=background,
            shape=describe(_delegate, context_type=type(None)).shape,
            agent=self,
        )


def _delegate(prompt: str) -> JsonObject:
    """
    Args:
        prompt: The task, with all that the agent needs to know.
    """
    raise TypeError("a sub-agent runs only inside a runtime")


def by_name(agent: str, tools: Iterable[object]) -> dict[str, AnyTool]:
    """Raises for something that is not a tool, and for a name that two tools have."""
    named: dict[str, AnyTool] = {}
    for one in tools:
        if not isinstance(one, Tool):
            cure = "use its .as_tool()" if isinstance(one, Agent) else "decorate it with @actors.tool"
            raise TypeError(
                f"{getattr(one, '__name__', one)!r:.80} in the tools of {agent} is not a tool: {cure}"
            )
        if one.is_unbound:
            raise TypeError(f"{one.name} in the tools of {agent} is a method: take it from an instance")
        if named.setdefault(one.name, one) is not one:
            raise ValueError(
                f"{agent} has two tools named {one.name!r}: give one another name=, or its server a prefix="
            )
    return named


def names_below(agent: str, tools: Collection[AnyTool | Toolset]) -> ToolNames:
    """The names of these tools of an agent, and of its sub-agents' tools."""
    own = [one for one in tools if not isinstance(one, Toolset)]
    found = {agent: {one.name for one in own} if len(own) == len(tools) else None}
    for one in own:
        for name, names in one.agent._tool_names.items() if isinstance(one.agent, Agent) else ():
            before = found.get(name, set())
            found[name] = None if names is None or before is None else before | names
    return found
