"""The demo: an agent that reads a folder, and asks before it writes a summary there."""

from __future__ import annotations

import itertools
import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

import actors
from actors.abc import Model, Request
from actors.messages import ToolCall, ToolResult
from actors.testing import ScriptedModel, call

from ._agents import agent_words, model_of, model_options, policy_option, with_policies
from ._carrying_out import Job, attending_options, carry_out
from ._exits import UsageError
from ._folder import Folder
from ._journal import journal_name
from ._terminal import note

_PROMPT = "Read the files in the folder, and write a short summary of them to a new file, SUMMARY.md."
_INSTRUCTIONS = (
    "You work in one folder. Call list_files, then read_file for a few files, then write_file once."
)
_FILES_READ = 5


def demo_options(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="FOLDER", nargs="?", default=".", help="default: the current one")
    attending_options(parser)
    model_options(parser)
    policy_option(parser)
    parser.set_defaults(mcp=[], asyncio=False)


def demo_command(args: Namespace) -> int:
    if not os.path.isdir(args.folder):
        raise UsageError(
            f"there is no folder {args.folder}: name one that exists, or none for the current one"
        )
    folder = Folder(Path(args.folder), Path(journal_name(args)).expanduser())
    model = model_of(args) or _script(folder.root)
    agent = actors.Agent("demo", model=model, tools=folder.tools(), instructions=_INSTRUCTIONS)
    agents = with_policies(args, [agent])
    if args.model is None:
        note(
            "The model is scripted, and the file tools are real. For a real model: --model NAME [--base-url URL]"
        )
    metadata = {"folder": str(folder.root)}
    words = ["demo", args.folder, *agent_words(args)]
    job = Job(
        agents=agents,
        prompt=_PROMPT,
        words=words,
        start_options={"metadata": metadata},
        same_metadata=metadata,
    )
    return carry_out(args, job)


def _script(root: Path) -> Model:
    def turn(request: Request) -> str | list[str | ToolCall]:
        results = [result for message in request.messages for result in message.tool_results]
        if not results:
            return ["I will look at what is here.", call("list_files")]
        names, last = [] if results[0].is_error else results[0].content, results[-1]
        if last.name == "write_file":
            return (
                f"No summary was written: {last.content['error']}"
                if last.is_error
                else f"Done: I {last.text}."
            )
        if names and len(results) == 1:
            return [call("read_file", path=name) for name in names[:_FILES_READ]]
        writing = call("write_file", path=_free_name(root), text=_summary(names, results[1:]))
        return ["I have a summary. Writing it needs your approval.", writing]

    return ScriptedModel(turn)


def _free_name(root: Path) -> str:
    names = itertools.chain(["SUMMARY.md"], (f"SUMMARY-{number}.md" for number in itertools.count(2)))
    return next(name for name in names if not os.path.lexists(root / name))


def _summary(names: list[str], contents: list[ToolResult]) -> str:
    lines = [f"- {name}: {_gist(result)}" for name, result in zip(names, contents, strict=False)]
    if len(names) > len(contents):
        lines.append("- There are more files, which were not read.")
    return "\n".join(["# Summary", "", *(lines or ["The folder has no files."]), ""])


def _gist(result: ToolResult) -> str:
    if result.is_error:
        return "not read as text"
    words = result.text.split()
    return f"starts with '{' '.join(words[:8])[:60]}'" if words else "empty"
