"""Draws docs/statuses.md from the transition tables. Run it as `python -m tests.diagrams`."""

from actors._core.data.lifecycle import CALL_TRANSITIONS, RUN_TRANSITIONS
from actors._core.fold.stages import STAGE_TRANSITIONS
from tests.outside import ROOT

PAGE = ROOT / "docs" / "statuses.md"


def diagram(table):
    order = list(table)
    lines = [f"[*] --> {order[0]}"]
    for status, following in table.items():
        lines += [f"{status} --> {one}" for one in sorted(following, key=order.index)] or [
            f"{status} --> [*]"
        ]
    return "```mermaid\nstateDiagram-v2\n" + "".join(f"    {line}\n" for line in lines) + "```"


def page():
    return f"""# Statuses of runs and tool calls

`state.status` says where a run stands, and each of its tool calls has a status too. These diagrams show what may follow
what. They are drawn from the tables that the runtime goes by.

## A run

With mixed waits, approval shows before input, and input before result. A run that queues in its session is
`running`. One that has a call in doubt or a timer, or only waits for sub-agents, is `awaiting_result`. A
[guarded call](own-loop.md#guard-a-function-that-you-run-yourself) that may go on is `awaiting_caller`
until a caller takes it.

{diagram(RUN_TRANSITIONS)}

## A tool call

`state.tool_calls` is `{{"calls": {{id: entry}}}}` for the latest step, and is replaced when the model next replies.
A denied call ends `cancelled`. A call that waits inside `ctx.ask` stays `running`.

{diagram(CALL_TRANSITIONS)}

## A call's stage

For [contributors](design.md): a call's status says what has happened to it, and its private stage who must move next.
A call is `held` behind a sibling, `delegated` to a sub-agent, and `closing` between the end of its wait and its result.
A guarded call that is ready is at once `untaken`.

{diagram(STAGE_TRANSITIONS)}
"""


if __name__ == "__main__":
    PAGE.write_text(page())
