"""The API reference is complete, and says what the source says."""

import re

from tests import reference
from tests.outside import ROOT
from tests.test_exports import PUBLIC


def test_the_reference_is_that_of_the_source():
    stale = [path.name for path, text in reference.pages().items() if path.read_text("utf-8") != text]
    assert not stale, "run: python -m tests.reference"


def test_the_reference_has_every_public_name():
    text = "".join((ROOT / "docs" / page).read_text("utf-8") for page in reference.PAGES)
    public = {f"{module}.{name}" for module, names in PUBLIC.items() for name in names.split()}
    assert set(re.findall(r"^### .*`(.+)`$", text, re.MULTILINE)) == public - {"actors.cli.main"}
