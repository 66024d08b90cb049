"""Programs and files that some tests need from outside the project."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
#: Where the `.ci/install-*` scripts put what they fetch.
CACHE = Path(os.environ.get("ACTORS_TEST_CACHE") or Path.home() / ".cache" / "actors-tests")
#: Samples that other projects published, kept beside the checkout under their own licences.
SHARED = ROOT.parent / "shared"


def require(found, reason):
    """Return `found`. Without it, skip the test on a user's machine and fail it in CI."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return found
