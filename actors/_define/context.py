"""What a tool can know and do while it runs."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Generic, TypeVar

import attrs

from .._core.data import inputs
from .._core.data.errors import InvalidArguments, LimitExceeded
from .._core.data.events import Update
from .._core.data.excerpts import cut, quoted
from .._core.data.limits import MAX_REMARK, Limits
from .._core.data.messages import Progress
from .._core.data.values import Json, JsonObject, encode
from .._core.fold import state_map
from .._core.fold.call import Resume
from .verdicts import NeedsInput

Deps_co = TypeVar("Deps_co", covariant=True)


class ToolState:
    """The run's state map as it stood when the step began, with this call's own updates.

    Updates are committed with the call's result or suspension, and dropped if the tool raises. At the
    step's end those of all its calls are applied in call order.
    """

    def __init__(self, entries: Mapping[str, Any], earlier: tuple[Update, ...], limits: Limits) -> None:
        self._entries = entries
        self._limits = limits
        self._own: dict[str, Any] = {}
        self._size = 0
        self.updates: list[Update] = []
        for update in earlier:
            self._apply(update)

    def get(self, key: str, default: Json = None) -> Json:
        """A copy of the value under `key`."""
        source = self._own if key in self._own else self._entries
        return state_map.readable(source[key]) if key in source else default

    def set(self, key: str, value: Json) -> None:
        """Replace the value. If calls of one step disagree, the later call wins."""
        self._update(("set", key, value))

    def add(self, key: str, amount: float = 1) -> None:
        """Add to a number, which starts at 0. The additions of one step's calls all count."""
        if not state_map.is_number(amount) or not state_map.is_number(self._peek(key, 0)):
            raise InvalidArguments(f"state.add({key!r}) needs a number, and a number to add it to")
        self._update(("add", key, amount))

    def append(self, key: str, item: Json) -> None:
        """Add an item to a list, which starts empty. The items of one step's calls are all kept."""
        if not state_map.is_list(self._peek(key, [])):
            raise InvalidArguments(f"state.append({key!r}) needs a list to append to")
        self._update(("append", key, item))

    def _peek(self, key: str, default: object = None) -> Any:
        return self._own[key] if key in self._own else self._entries.get(key, default)

    def _update(self, update: Update) -> None:
        operation, key, value = update
        if not isinstance(key, str) or key.startswith("__"):
            raise InvalidArguments(
                f"a key of the state map is text that does not start with __, not {quoted(key)}"
            )
        update = (operation, key, inputs.argument(value, f"the state under {quoted(key)}", self._limits))
        size = self._size + (len(key) if len(key) > self._limits.result_bytes else len(encode(update)))
        if size > self._limits.result_bytes:
            raise LimitExceeded("this call's state updates are over the limit (Limits.result_bytes)")
        self._size = size
        self.updates.append(update)
        self._apply(update)

    def _apply(self, update: Update) -> None:
        self._own[update[1]] = state_map.previewed(self._peek(update[1]), update)


@attrs.frozen(kw_only=True, eq=False)
class ToolContext(Generic[Deps_co]):
    """A tool's optional first parameter. `actors.testing.tool_context` makes one for testing a tool alone.

    Attributes:
        run_id: The run.
        call_id: The runtime's name for the call: `c1`, `c2`, ...
        attempt: How many times the body has been entered, this time included.
        idempotency_key: Random, and the same for every attempt. Hand it to a service that takes one.
        metadata: The run's metadata.
        deps: What was passed to `open_runtime(deps=)`.
        approved: Whether an approval of this call is recorded.
        approved_for: The reason of each `NeedsApproval` that the tool itself returned and that was approved.
        sandbox: What the approver passed as `sandbox=`. It holds for each attempt that runs on that approval.
        resume: The decision that ended the call's last wait, with `action`, `result`, `images` and `reason`.
        state: The run's state map.
    """

    run_id: str
    call_id: str
    attempt: int
    idempotency_key: str
    metadata: JsonObject
    deps: Deps_co = attrs.field(repr=False)
    approved: bool
    approved_for: tuple[str | None, ...]
    sandbox: Json
    resume: Resume | None
    state: ToolState
    _ask: Callable[[NeedsInput], Awaitable[Json]] = attrs.field(repr=False)
    _progress: Callable[[Progress], None] = attrs.field(repr=False)
    _so_far: Callable[[object], None] = attrs.field(repr=False, default=lambda value: None)

    async def ask(
        self, question: str, schema: JsonObject | None = None, *, expires_in: float | None = None
    ) -> Any:
        """Ask a person, and wait here for an answer that fits the JSON Schema `schema`.

        The run stays awake meanwhile, and the tool's timeout stands still. Raises `ToolError` if the
        question is dismissed or expires. Cancelling this call cancels the question's record.
        """
        return await self._ask(NeedsInput(question, schema, expires_in=expires_in))

    async def confirm(self, question: str, *, expires_in: float | None = None) -> bool:
        """`ask`, for a yes or a no. Cancelling this cancels the question's record."""
        return await self.ask(question, {"type": "boolean"}, expires_in=expires_in) is True

    def progress(self, message: str = "", *, done: float | None = None, total: float | None = None) -> None:
        """Tell those who watch `run.stream()` how the work goes. It never blocks, and nothing is stored."""
        self._progress(Progress(self.call_id, cut(str(message), MAX_REMARK), done, total))

    def so_far(self, value: object) -> None:
        """Leave `value` under `so_far` in the error result, should the call be cancelled or a read time out.

        It is read only then, so it may be a list that the tool goes on adding to.
        """
        self._so_far(value)
