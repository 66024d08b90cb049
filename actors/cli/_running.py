"""The command that starts or resumes one run, and stays with it."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace

from ._agents import SOURCE_HELP, agent_options, agent_words, agents_of, require_model
from ._carrying_out import Job, attending_options, carry_out
from ._exits import UsageError
from ._values import metadata_option, person_of


def run_options(parser: ArgumentParser) -> None:
    parser.usage = (
        "actors run FILE:AGENT PROMPT [OPTIONS]\n"
        "       actors run --model PROVIDER:NAME [--mcp FILE] PROMPT [OPTIONS]\n"
        "       actors run FILE:AGENT --resume RUN [OPTIONS]"
    )
    parser.add_argument("source", metavar="FILE:AGENT", nargs="?", help=SOURCE_HELP)
    parser.add_argument("prompt", metavar="PROMPT", nargs="?", help="what to ask the agent; - reads stdin")
    attending_options(parser)
    agent_options(parser)
    parser.add_argument("--session", help="share history and remembered approvals with this session's runs")
    parser.add_argument(
        "--if-busy",
        choices=["reject", "queue", "replace"],
        default="reject",
        help="if the session has a run that has not ended (default: %(default)s)",
    )
    metadata_option(parser, help="text to store with the run")


def run_command(args: Namespace) -> int:
    source, prompt = _source_and_prompt(args)
    agents = agents_of(args, source)
    if not agents:
        raise UsageError(
            "a journal holds no code: pass the FILE:AGENT, or the --model, that the run began with"
        )
    if args.resume is None:
        require_model(agents[0])
    options = {"session": args.session, "if_busy": args.if_busy, "metadata": dict(args.metadata) or None}
    options["by"] = person_of(args)
    words = ["run", *([] if source is None else [source]), *agent_words(args)]
    return carry_out(args, Job(agents=agents, prompt=prompt, words=words, start_options=options))


def _source_and_prompt(args: Namespace) -> tuple[str | None, str]:
    source, prompt = args.source, args.prompt
    if args.resume is not None:
        if prompt is not None or args.session is not None or args.metadata:
            raise UsageError("a run that is resumed has its prompt, session and metadata: leave them out")
        return source, ""
    if prompt is None and args.model is not None and not _names_a_file(source):
        source, prompt = None, source
    if prompt == "-":
        prompt = sys.stdin.read()
    if prompt is None or not prompt.strip():
        raise UsageError(
            "run takes FILE:AGENT and a PROMPT, or --model and a PROMPT: see `actors run --help`"
        )
    return source, prompt


def _names_a_file(word: str | None) -> bool:
    place, _, name = (word or "").rpartition(":")
    return place.endswith(".py") and " " not in place and name.isidentifier()
