"""Tools: a function, its schema, and what the gate must know of it."""

from __future__ import annotations

import functools
import inspect
import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from typing import Any, Generic, ParamSpec, Protocol, TypeAlias, TypeVar, get_args, overload

import attrs

from .._core.data.approvers import Approvers
from .._core.data.events import Effect
from .._core.data.limits import check_number
from .._core.data.values import JsonObject
from .context import ToolContext
from .model import ToolSpec
from .schema.shape import Shape, describe
from .signatures import check_signature, is_async, signature_of
from .verdicts import NeedsApproval

P = ParamSpec("P")
R = TypeVar("R")

_Wanted: TypeAlias = bool | Approvers | NeedsApproval
Approval: TypeAlias = bool | Approvers | Callable[[JsonObject], _Wanted | Awaitable[_Wanted]]
Preview: TypeAlias = Callable[[JsonObject], str | Awaitable[str | None] | None]
GrantKeys: TypeAlias = Callable[[JsonObject], Iterable[str]]

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


def check_approval(approval: object, what: str) -> None:
    if not isinstance(approval, bool | Approvers):
        check_signature(approval, f"{what}, unless True, False or an Approvers,", "arguments")


class SubAgent(Protocol):
    """An `Agent`, as far as the tool that stands for it needs to know one."""

    @property
    def name(self) -> str: ...
    @property
    def tools(self) -> object: ...


@attrs.frozen(kw_only=True, slots=False)
class Tool(Generic[P, R]):
    """What `@actors.tool` makes. Calling it calls the function itself, with no gate."""

    function: Callable[P, R] = attrs.field(repr=False)
    name: str
    description: str = attrs.field(repr=False)
    approval: Approval = False
    preview: Preview | None = attrs.field(default=None, repr=False)
    effect: Effect = "write"
    timeout: float | None = None
    alone: bool = False
    background: bool = False
    grant_keys: GrantKeys | None = attrs.field(default=None, repr=False)
    shape: Shape = attrs.field(repr=False, eq=False)
    takes_context: bool = attrs.field(default=False, repr=False)
    #: For `Agent.as_tool`, the agent whose run does the work.
    agent: SubAgent | None = attrs.field(default=None, repr=False)
    #: Whether it is a method that has no instance yet.
    is_unbound: bool = attrs.field(default=False, repr=False)

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.name, str) or not _NAME.fullmatch(self.name):
            raise ValueError(
                f"a tool's name is 1 to 64 letters, digits, _ or -, not {self.name!r:.80}: pass name="
            )
        check_approval(self.approval, f"approval= of {self.name}")
        if self.preview is not None:
            check_signature(self.preview, f"preview= of {self.name}", "arguments")
        if not isinstance(self.description, str):
            raise TypeError(f"description= of {self.name} is text, not {self.description!r:.80}")
        if is_async(self.grant_keys):
            raise TypeError(f"grant_keys= of {self.name} must be plain, not async")
        if self.effect not in get_args(Effect):
            raise ValueError(
                f"effect= of {self.name} is 'write', 'idempotent' or 'read', not {self.effect!r}"
            )
        if self.timeout is not None:
            check_number(f"timeout= of {self.name}", self.timeout)
        for option, value in (("alone", self.alone), ("background", self.background)):
            if not isinstance(value, bool):
                raise TypeError(f"{option}= of {self.name} is True or False, not {value!r:.80}")
        if self.grant_keys is not None:
            check_signature(self.grant_keys, f"grant_keys= of {self.name}", "arguments")

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Tool[..., R]:
        """A method's tool is bound as the method would be: `shop.count` is a tool that runs on `shop`."""
        if not self.is_unbound or (instance is None and not isinstance(self.function, classmethod)):
            return self
        return attrs.evolve(self, function=self.function.__get__(instance, owner), is_unbound=False)

    @classmethod
    def from_schema(
        cls,
        function: Callable[[ToolContext[Any], JsonObject], Awaitable[object]],
        *,
        name: str,
        schema: JsonObject,
        description: str = "",
        **options: Any,
    ) -> Tool[..., Any]:
        """A tool whose arguments a JSON Schema describes. `options` are those of `actors.tool`."""

        async def call(context: ToolContext[Any], /, **arguments: object) -> object:
            return await function(context, arguments)

        shape = Shape.of_schema(schema)
        return Tool(
            function=call, name=name, description=description, shape=shape, takes_context=True, **options
        )

    @property
    def schema(self) -> JsonObject:
        """The JSON Schema of its arguments."""
        return self.shape.schema

    @functools.cached_property
    def spec(self) -> ToolSpec:
        """The tool as a model is told of it."""
        return ToolSpec(self.name, self.description, self.shape.schema)

    @functools.cached_property
    def is_async(self) -> bool:
        """False for a plain function, which runs in a thread."""
        return is_async(self.function)


AnyTool: TypeAlias = Tool[..., Any]


class Tools:
    """The tools that one step of a run has."""

    def __init__(self, by_name: dict[str, AnyTool], served: frozenset[str] = frozenset()) -> None:
        self.by_name = by_name
        #: The names of those that came from a toolset, and so run under Trio whatever the host's loop.
        self.served = served
        self.sub_agents = frozenset(name for name, tool in by_name.items() if tool.agent is not None)
        self.specs = tuple(tool.spec for tool in by_name.values())

    @functools.cached_property
    def names(self) -> frozenset[str]:
        """Their names, and as many of their sub-agents' tools' names as are known before those run."""
        return frozenset(known_names(self.by_name.values()))


def known_names(tools: Iterable[object]) -> Iterator[str]:
    for one in tools:
        if isinstance(one, Tool):
            yield one.name
            if one.agent is not None and isinstance(one.agent.tools, tuple):
                yield from known_names(one.agent.tools)


@overload
def tool(function: Callable[P, R], /) -> Tool[P, R]: ...
@overload
def tool(
    function: Callable[P, R],
    /,
    *,
    approval: Approval = False,
    preview: Preview | None = None,
    effect: Effect = "write",
    timeout: float | None = None,
    alone: bool = False,
    background: bool = False,
    grant_keys: GrantKeys | None = None,
    name: str | None = None,
    description: str | None = None,
) -> Tool[P, R]: ...
@overload
def tool(
    *,
    approval: Approval = False,
    preview: Preview | None = None,
    effect: Effect = "write",
    timeout: float | None = None,
    alone: bool = False,
    background: bool = False,
    grant_keys: GrantKeys | None = None,
    name: str | None = None,
    description: str | None = None,
) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    approval: Approval = False,
    preview: Preview | None = None,
    effect: Effect = "write",
    timeout: float | None = None,
    alone: bool = False,
    background: bool = False,
    grant_keys: GrantKeys | None = None,
    name: str | None = None,
    description: str | None = None,
) -> Any:
    """Make a tool of an async or a plain function or method. Its schema comes from the hints and the docstring.

    Args:
        approval: True to ask a person before each call, an `Approvers` to say which people, or a function of the
            parsed arguments that gives one of those, False or a `NeedsApproval`.
        preview: A plain or async function of the parsed arguments. It gives text for the approver, such as a diff.
        effect: What to do when an attempt's outcome is unknown. A `read` or `idempotent` call runs again;
            a `write` waits until someone resolves or retries it.
        timeout: Seconds that the body may work. Time spent in `ctx.ask` does not count.
        alone: Run with no other call of the same step running.
        background: Give the model a receipt at once, and the outcome in a later message.
        grant_keys: Gives the wider keys, such as a folder, under which an approval may be remembered.
        name: The function's name by default.
        description: The docstring by default.
    """

    def define(function: Callable[..., Any]) -> AnyTool:
        is_unbound = _is_method(function)
        if isinstance(function, staticmethod):
            function = function.__func__
        # A method is described as it will be once it is bound, to whatever object.
        called = function.__get__(object()) if is_unbound else function
        if not callable(called):
            raise TypeError(f"@actors.tool takes a function, and options by keyword, not {function!r:.80}")
        if inspect.isgeneratorfunction(called) or inspect.isasyncgenfunction(called):
            raise TypeError(
                f"{function.__name__} is a generator: return a result, and use ctx.progress on the way"
            )
        shape, said, takes_context = describe(called, context_type=ToolContext)
        return Tool(
            function=function,
            name=getattr(getattr(function, "func", function), "__name__", "") if name is None else name,
            description=said if description is None else description,
            approval=approval,
            preview=preview,
            effect=effect,
            timeout=timeout,
            alone=alone,
            background=background,
            grant_keys=grant_keys,
            shape=shape,
            takes_context=takes_context,
            is_unbound=is_unbound,
        )

    return define if function is None else define(function)


def _is_method(function: object) -> bool:
    """Whether `function` was written in a class, and takes an instance or the class first."""
    if not inspect.isfunction(function):
        return isinstance(function, classmethod)
    scope = function.__qualname__.rpartition(".")[0]
    is_in_class = bool(scope) and not scope.endswith("<locals>")
    return is_in_class and next(iter(signature_of(function).parameters), None) == "self"


class Toolset(ABC):
    """Tools that exist only over a connection, such as an MCP server's. One goes in an agent's `tools=`.

    A runtime keeps one connection for all toolsets that are equal, so a toolset must be hashable.
    """

    #: Names it in errors.
    name: str

    @abstractmethod
    async def serve(self, offer: Callable[[Sequence[AnyTool] | None], None]) -> None:
        """Connect, pass the tools to `offer`, again if they change, and keep the connection until cancelled.

        One task of the runtime runs this, under Trio, as do the tools. If it returns or raises, the
        connection counts as lost, as it does after `offer(None)`, and `serve` is called again when a run
        next needs the tools. The text of a `ToolError` that it raises is stored and shown; of any
        other exception, only the type.
        """
