"""Every bound and default duration."""

from __future__ import annotations

import math

import attrs

#: How often a call's body may be entered.
MAX_ATTEMPTS = 5
#: The rejection of a final answer that fails the run.
MAX_REJECTIONS = 3
#: From this takeover with no progress, a run is resumed only while its worker runs nothing else.
SOLO_TAKEOVERS = 2
#: The takeover with no progress that fails the run.
FATAL_TAKEOVERS = SOLO_TAKEOVERS + 3
#: How many of the runtimes that started or resumed a run it remembers.
MAX_ORIGINS = 8
#: Characters in the name of a run, session or agent.
MAX_NAME = 200
#: Characters kept of a reason, an error or an approver's name.
MAX_REMARK = 10_000
#: Characters kept of what an approver is shown beside a call's arguments.
MAX_PREVIEW = 100_000
#: The people whom one rule may ask for, and the roles or names in one list of a rule or a person.
MAX_APPROVERS = 100
MAX_NAMES = 1_000
#: Keys at the top of a run's metadata. Each is a row of an index.
MAX_METADATA_KEYS = 256
#: Keys of metadata that one list may be filtered by.
MAX_FILTER_KEYS = 64
#: Characters of a run's prompt that lists show and search.
MAX_LISTED_PROMPT = 500
#: How much of a run, a record or a decision a search looks at: so many characters, from so many keys and values.
MAX_SEARCHED = 10_000
MAX_SEARCHED_VALUES = 1_000
#: Bytes of live text and progress that are kept for the streams of one run.
MAX_LIVE_BYTES = 1024 * 1024

#: The deepest value that `Limits.json_depth` may allow, with room for the layers of an event around it.
MAX_NESTING = 210

_MIB = 1024 * 1024


def check_number(name: str, value: object, *, least: float = 0, whole: bool = False) -> None:
    """Raise `ValueError` unless `value` is a number no smaller than `least`."""
    kinds = (int,) if whole else (int, float)
    if isinstance(value, bool) or not isinstance(value, kinds) or math.isnan(value) or value < least:
        raise ValueError(f"{name} must be a {'whole ' * whole}number of at least {least}, not {value!r}")


@attrs.frozen(kw_only=True)
class Limits:
    """A runtime's bounds. Durations are seconds.

    Attributes:
        sleep_after: How long a waiting run keeps its task before it sleeps in the journal.
        cancel_grace: How long a tool that ignores cancellation may delay the run's end.
        shutdown_grace: How long running tools get when the runtime is left by an exception or a cancel.
        drain_timeout: How long a normal exit waits for runs to end or wait.
        lease: How long a silent worker keeps its runs. A dead one on the same machine loses them at once.
        journal_timeout: How long one journal operation may take.
        connect_timeout: How long a toolset, such as an MCP server, may take to start.
        argument_bytes: The JSON of a call's arguments, an edit, an answer, a request or a run's metadata.
        result_bytes: The JSON of a tool's result, past which it is cut; also of its state updates.
        message_bytes: The JSON of a prompt, a seeded history, a reply, a batch, or the images of one result.
        json_depth: How deeply any JSON value may nest; 200 at most.
        calls_per_step: Calls in one reply or batch. A model's further calls get an error result.
        events_per_run: A run fails at this many events, and a session takes no more runs.
        awake_runs: Runs that work at once; more queue in the journal. Past it, waiting runs sleep at once.
        concurrent_tools: Tool bodies that run at once.
        abandoned_threads: Threads of one agent's tool that may run on after a timeout or a cancel, and never more
            than `concurrent_tools`. Until some end, its further calls get an error result.
        concurrent_models: Model calls in flight at once.
        mailbox: Commits or decisions that queue for their actor, and messages that `send` holds for one run.
        queued_runs: Runs that may queue in one session.
        background_calls: A session's background calls whose outcome has yet to reach its conversation.
        outcome_chain: Runs in a row that outcomes may start in a session. Later outcomes wait for a prompt.
        sub_agent_depth: How deeply sub-agents may nest.
        model_attempts: Tries for one model call.
        throttled_attempts: Further tries for a model call that is answered with a rate limit.
        stream_buffer: Live items kept for `run.stream()`. A reader further behind gets text per reply.
        page: The largest `limit=` of a list.
    """

    sleep_after: float = 2.0
    cancel_grace: float = 5.0
    shutdown_grace: float = 10.0
    drain_timeout: float = 300.0
    lease: float = 30.0
    journal_timeout: float = 30.0
    connect_timeout: float = 60.0
    argument_bytes: int = 4 * _MIB
    result_bytes: int = _MIB
    message_bytes: int = 32 * _MIB
    json_depth: int = 64
    calls_per_step: int = 512
    events_per_run: int = 500_000
    awake_runs: int = 2_000
    concurrent_tools: int = 2_000
    abandoned_threads: int = 200
    concurrent_models: int = 1_000
    mailbox: int = 1_024
    queued_runs: int = 1_000
    background_calls: int = 100
    outcome_chain: int = 25
    sub_agent_depth: int = 8
    model_attempts: int = 4
    throttled_attempts: int = 100
    stream_buffer: int = 4_096
    page: int = 10_000

    def __attrs_post_init__(self) -> None:
        for field in attrs.fields(Limits):
            whole = isinstance(field.default, int)
            least = 1 if whole else 0.01 if field.name in ("lease", "journal_timeout") else 0
            check_number(f"Limits.{field.name}", getattr(self, field.name), least=least, whole=whole)
        if self.json_depth > 200:
            raise ValueError(f"Limits.json_depth must be 200 at most, not {self.json_depth}")


class _Unset(int):
    """A default that can be told from the same number when a user gives it."""


@attrs.frozen(kw_only=True)
class Budget:
    """What a run and its sub-agents may spend in all. None is no limit. Waiting and throttled time spend nothing.

    Attributes:
        steps: Model replies. If it is not given, the run may take 100 of its own, as a guard against loops.
        tokens: Input and output tokens.
        cost_usd: US dollars. The model must have a price.
        tool_calls: Calls that the model makes, whether or not they run.
        seconds: Time spent in model calls and tools. Calls that run side by side count once.
    """

    steps: int | None = _Unset(100)
    tokens: int | None = None
    cost_usd: float | None = None
    tool_calls: int | None = None
    seconds: float | None = None

    def __attrs_post_init__(self) -> None:
        for name, value in attrs.asdict(self).items():
            if value is not None:
                check_number(f"Budget.{name}", value, whole=name not in ("cost_usd", "seconds"))

    @property
    def tree_steps(self) -> int | None:
        """The bound on the replies of the run and its sub-agents together."""
        return None if isinstance(self.steps, _Unset) else self.steps
