"""How a command ends."""

import contextlib
from collections.abc import Iterator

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


@contextlib.contextmanager
def as_bad_input(*others: type[Exception]) -> Iterator[None]:
    """Report a bad value, a missing extra and any of the `others` as the user's mistake, with no traceback."""
    mistakes: tuple[type[Exception], ...] = (ValueError, ImportError, *others)
    try:
        yield
    except mistakes as error:
        raise UsageError(error) from None
