import importlib.util
import subprocess
import sys

import pytest

from tests.outside import ROOT, require


@pytest.mark.timeout(600)  # with no cache, mypy first reads the providers' SDKs
def test_a_type_checker_follows_outputs_tools_and_deps_and_catches_misspellings():
    require(importlib.util.find_spec("mypy"), "needs mypy: install the dependency group `lint`")
    command = [sys.executable, "-m", "mypy", "--strict", "tests/typed_sample.py"]
    checked = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout + checked.stderr
