"""The first import of a contender in a new interpreter, whose own start is not counted."""

import subprocess
import sys

from ..contenders import CONTENDERS

_PROGRAM = "import time; began = time.perf_counter(); import {}; print(time.perf_counter() - began)"


async def measure(contender, store):
    """The worker has imported it already, so its bytecode is compiled and in the page cache."""
    module = CONTENDERS[contender.__name__.rpartition(".")[2]].module
    printed = subprocess.check_output([sys.executable, "-c", _PROGRAM.format(module)], text=True)
    return {"ms": 1000 * float(printed)}
