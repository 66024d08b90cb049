"""Importing one module of megabytes, such as the price list, while other threads go on.

Python's compiler lets no other thread run, and takes a quarter of a second over such a module. So where it has no
cached bytecode, as in many containers, a child process compiles it.
"""

from __future__ import annotations

import contextlib
import importlib.util
import marshal
import sys
from importlib.machinery import SourceFileLoader
from typing import Any

_COMPILE = "import marshal, sys; marshal.dump(compile(sys.stdin.buffer.read(), sys.argv[1], 'exec'), sys.stdout.buffer)"
_COMPILE_SECONDS = 60


def import_large(name: str) -> None:
    """Import a module of megabytes. Whatever goes wrong is left for an ordinary import of it to meet."""
    import subprocess

    with contextlib.suppress(ImportError, OSError, EOFError, ValueError, subprocess.SubprocessError):
        spec = importlib.util.find_spec(name)
        if name not in sys.modules and spec and isinstance(spec.loader, SourceFileLoader):
            module = importlib.util.module_from_spec(spec)
            _CompiledByChild(spec.name, spec.loader.path).exec_module(module)
            sys.modules.setdefault(name, module)


class _CompiledByChild(SourceFileLoader):
    def source_to_code(self, data: Any, path: Any, *_: Any, **__: Any) -> Any:  # type: ignore[override]
        import subprocess

        command = [sys.executable or "", "-ISc", _COMPILE, path]
        done = subprocess.run(command, input=data, capture_output=True, check=True, timeout=_COMPILE_SECONDS)
        return marshal.loads(done.stdout)
