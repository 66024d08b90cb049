"""What the operator of a gateway decides. Nothing here needs the MCP SDK, so `--help` does not wait for it."""

from __future__ import annotations

from collections.abc import Sequence

import attrs

import actors


@attrs.frozen(kw_only=True)
class Options:
    """Durations are seconds.

    Attributes:
        policies: All of them hold. With none, each tool asks as its server's settings say.
        hold: How long a client's request waits for a person.
        repeat_window: How long after a write's result the same write asks as a repeat.
        ask_for: How long a request for approval waits, unless its rule says otherwise.
        use_within: How long an approval waits for its call to be sent again.
    """

    policies: Sequence[actors.Policy] = ()
    hold: float = 25.0
    repeat_window: float = 600.0
    ask_for: float = 86_400.0
    use_within: float = 3_600.0
