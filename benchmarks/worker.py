"""Measure one contender in this process, and print the figures as JSON. To profile:

    python -m cProfile -s tottime -m benchmarks.worker actors approve-memory seconds=5
    py-spy record -o profile.svg -- python -m benchmarks.worker actors approve-sqlite seconds=10

With no case, it measures each JSON line of its input: that is how the suite drives it.
A PostgreSQL case reads the server's URL from BENCHMARK_POSTGRES.
"""

import argparse
import importlib
import json
import os
import sys
from contextlib import redirect_stdout
from pathlib import Path

from .cases import CASES, parse_size
from .contenders import CONTENDERS
from .stores import scratch

FOLDER = Path("build/benchmarks")
NO_TELEMETRY = {
    "AGENT_FRAMEWORK_USER_AGENT_DISABLED": "true",
    "AGNO_TELEMETRY": "false",
    "LANGSMITH_TRACING": "false",
    "LANGSMITH_TRACING_V2": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
    "PYDANTIC_AI_NO_BANNER": "1",
}


def measure(contender: str, case: str, sizes: dict, folder: Path) -> dict[str, float]:
    chosen = CASES[case]
    module = CONTENDERS[contender].load(chosen.drivers)
    workload = importlib.import_module(f"{__package__}.workloads.{chosen.workload}")
    with scratch(chosen.store, folder, os.environ.get("BENCHMARK_POSTGRES")) as store:
        return module.LOOP.run(
            lambda: workload.measure(module, store, **(chosen.options | chosen.sizes | sizes))
        )


def _parse():
    parser = argparse.ArgumentParser(
        "python -m benchmarks.worker", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("contender", choices=CONTENDERS)
    parser.add_argument("case", nargs="?", choices=CASES, metavar="case", help=", ".join(CASES))
    parser.add_argument("sizes", nargs="*", type=parse_size, metavar="SIZE=N")
    parser.add_argument("--folder", type=Path, default=FOLDER, help="where SQLite files are made")
    options = parser.parse_args()
    if case := CASES.get(options.case):
        if options.contender not in case.contenders:
            parser.error(f"{case.name} is for {', '.join(case.contenders)}")
        if dict(options.sizes).keys() - case.sizes.keys():
            parser.error(f"the sizes of {case.name} are: {', '.join(case.sizes) or 'none'}")
        if case.store == "postgres" and not os.environ.get("BENCHMARK_POSTGRES"):
            parser.error(f"{case.name} needs a server's URL in BENCHMARK_POSTGRES")
    return options


def main() -> None:
    options = _parse()
    os.environ.update(NO_TELEMETRY)
    jobs = [(options.case, dict(options.sizes))] if options.case else map(json.loads, sys.stdin)
    for case, sizes in jobs:
        with redirect_stdout(sys.stderr):
            figures = measure(options.contender, case, sizes, options.folder)
        print(json.dumps(figures), flush=True)


if __name__ == "__main__":
    main()
