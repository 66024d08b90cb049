"""How a command ends."""

COMPLETED = 0
FAILED = 1
USAGE = 2
WAITING = 3
#: A signal's number is added to this, as shells do.
SIGNALLED = 128
INTERRUPTED = 130
BROKEN_PIPE = 141


class UsageError(Exception):
    """The user asked for something that cannot be done. The message names the cause and the cure."""
