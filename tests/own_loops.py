"""For the folders whose async tests run on a loop of their own making, and not on pytest-trio's."""

import inspect
from pathlib import Path


def async_tests_beside(conftest, items):
    """Replace each one's `obj` in a `tryfirst` hook, before pytest-trio claims it."""
    folder = Path(conftest).parent
    return [item for item in items if folder in item.path.parents and inspect.iscoroutinefunction(item.obj)]
