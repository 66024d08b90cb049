"""Put an approved write through four faults, in each framework, without the gate and with it.

    pip install -e '.[langchain,pydantic-ai,openai-agents]' langgraph-checkpoint-sqlite
    python -m benchmarks.faults                 every framework
    python -m benchmarks.faults langchain       one of them

It prints a table in Markdown. It needs `fork`, and calls no model provider.
"""

import argparse
import tempfile
from importlib.metadata import version
from pathlib import Path

import trio

from .cases import CASES
from .hosts import FRAMEWORKS, MODES
from .scene import open_scene


async def _cell(case, framework, mode):
    with tempfile.TemporaryDirectory() as folder:
        async with open_scene(Path(folder), framework, mode) as scene:
            return await case(scene)


async def _print_table(frameworks):
    print("| Framework | Approval |", " | ".join(CASES), "|")
    print("|---" * (2 + len(CASES)) + "|")
    for framework in frameworks:
        label = ", ".join(f"{name} {version(name)}" for name in FRAMEWORKS[framework])
        for mode, title in MODES.items():
            cells = [await _cell(case, framework, mode) for case in CASES.values()]
            print(f"| {label} | {title} |", " | ".join(cells), "|", flush=True)
            label = ""


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.faults", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("frameworks", nargs="*", metavar="FRAMEWORK", help=", ".join(FRAMEWORKS))
    frameworks = parser.parse_args().frameworks or FRAMEWORKS
    if unknown := set(frameworks) - set(FRAMEWORKS):
        parser.error(f"no framework is called {min(unknown)!r}; choose from {', '.join(FRAMEWORKS)}")
    trio.run(_print_table, frameworks)


if __name__ == "__main__":
    main()
