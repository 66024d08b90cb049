"""The first import of a contender in a new interpreter, whose own start is not counted.

actors and Agent Framework load each name on first use. With `whole`, the names that a run needs are loaded too.
"""

import functools
import os
import subprocess
import sys

from ..contenders import CONTENDERS

_NEEDED = {"actors": ("open_runtime", "Agent", "tool"), "agent_framework": ("Agent", "tool")}
_PROGRAM = "import time; began = time.perf_counter(); import {}; print(time.perf_counter() - began)"


async def measure(contender, store, *, whole=0):
    module = CONTENDERS[contender.__name__.rpartition(".")[2]].module
    if whole and module in _NEEDED:
        module += "".join(f"; {module}.{name}" for name in _NEEDED[module])
    _warm_up(module)
    return {"ms": 1000 * _import(module)}


def _import(module):
    # With no bytecode kept, this would time the compiler.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    return float(subprocess.check_output([sys.executable, "-c", _PROGRAM.format(module)], env=environment))


_warm_up = functools.cache(_import)
