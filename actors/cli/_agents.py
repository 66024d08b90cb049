"""From FILE:AGENT, --model, --mcp and --policy to agents.

An agent is frozen, so each option gives a changed copy: another model, more toolsets, or more policies. With no
FILE:AGENT, a model alone makes a plain agent. Whatever fails here is the user's to mend, so it is a `UsageError`.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import importlib.util
import os
import sys
import traceback
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import attrs

import actors
from actors.abc import Model, RemoteLoop, Toolset

from ._exits import UsageError, as_bad_input

SOURCE_HELP = "a Python file or module, and the name in it of an agent or a list of them"
#: The agent that --model and --mcp make with no Python.
_PLAIN_AGENT = "assistant"


def model_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        metavar="PROVIDER:NAME",
        help="openai:NAME, openai-chat:NAME, openai-responses:NAME or anthropic:NAME",
    )
    parser.add_argument("--base-url", metavar="URL", help="the server of --model, if not its provider's own")


def policy_option(
    parser: ArgumentParser,
    help: str = "a TOML file of rules that allow, deny or ask, and hold beside an agent's own",
) -> None:
    parser.add_argument("--policy", metavar="FILE", action="append", default=[], help=help)


def agent_options(parser: ArgumentParser) -> None:
    model_options(parser)
    policy_option(parser)
    parser.add_argument(
        "--mcp", metavar="FILE", action="append", default=[], help="add the tools of an mcpServers JSON file"
    )
    parser.add_argument("--asyncio", action="store_true", help="run the agent's async code on asyncio")


def agent_words(args: Namespace) -> list[str]:
    """The options that give the same agents again."""
    given = [("--model", args.model), ("--base-url", args.base_url), *(("--mcp", path) for path in args.mcp)]
    given += [("--policy", path) for path in args.policy]
    return [word for option in given if option[1] is not None for word in option] + [
        "--asyncio"
    ] * args.asyncio


def model_of(args: Namespace) -> Model | None:
    if args.model is None:
        if args.base_url is not None:
            raise UsageError("--base-url needs --model NAME")
        return None
    from actors.models import from_name

    return from_name(args.model, args.base_url)


def agents_of(args: Namespace, source: str | None) -> list[actors.Agent[Any]]:
    """The agents that `source` names, with --model in place of their own, and --mcp and --policy added."""
    return with_policies(args, _with_model_and_servers(args, source))


def with_policies(args: Namespace, agents: list[actors.Agent[Any]]) -> list[actors.Agent[Any]]:
    """The agents, with the files of --policy beside their own policies."""
    if not args.policy:
        return agents
    if not agents:
        raise UsageError("--policy holds for the agents that this command runs: pass FILE:AGENT, or --model")
    policies = policies_in(args.policy, agents)
    # An agent that is given a `Policy` itself must have every tool that it names. Here it is enough that one has.
    added = policies if len(agents) == 1 else [policy.__call__ for policy in policies]
    return [_changed(agent, policy=[*agent.policies, *added]) for agent in agents]


def policies_in(paths: Iterable[str], agents: Sequence[actors.Agent[Any]] = ()) -> list[actors.Policy]:
    """The files of --policy, with their names checked against `agents`."""
    with _reading_a_file("--policy takes a TOML file of rules"):
        policies = [actors.Policy.from_file(path) for path in paths]
        for policy in policies:
            policy.check(*agents)
    return policies


def _with_model_and_servers(args: Namespace, source: str | None) -> list[actors.Agent[Any]]:
    model, toolsets = model_of(args), [one for path in args.mcp for one in toolsets_in(path)]
    if source is None:
        if model is None and toolsets:
            raise UsageError("--mcp needs a model: pass --model PROVIDER:NAME, or FILE:AGENT")
        return [] if model is None else [actors.Agent(_PLAIN_AGENT, model=model, tools=toolsets)]
    agents = _load(source)
    if model is not None:
        agents = [_changed(agent, model=model) for agent in agents]
    return [_with_tools(agent, toolsets) for agent in agents] if toolsets else agents


def require_model(agent: actors.Agent[Any]) -> None:
    if agent.model is None:
        raise UsageError(f"the agent {agent.name} has no model: give it one, or pass --model PROVIDER:NAME")


def check_models(agents: Iterable[actors.Agent[Any]]) -> None:
    """Find a missing extra or key before the journal is made, or a run fails for it."""
    for agent in agents:
        if isinstance(agent.model, Model | RemoteLoop):
            agent.model.check()


def toolsets_in(path: str) -> list[Toolset]:
    if importlib.util.find_spec("mcp") is None:
        raise UsageError("--mcp needs the mcp package: pip install 'trio-actors[mcp]'")
    with _reading_a_file("--mcp takes an mcpServers JSON file"):
        from actors.mcp import from_file

        return list(from_file(path))


@contextlib.contextmanager
def _reading_a_file(cure: str) -> Iterator[None]:
    with as_bad_input(OSError):
        try:
            yield
        except FileNotFoundError as error:
            raise UsageError(f"there is no file {error.filename}: {cure}") from None


def _with_tools(agent: actors.Agent[Any], more: list[Toolset]) -> actors.Agent[Any]:
    own = agent.tools
    return _changed(agent, tools=(lambda state: [*own(state), *more]) if callable(own) else [*own, *more])


def _changed(agent: Any, **fields: object) -> actors.Agent[Any]:
    copy: actors.Agent[Any] = attrs.evolve(agent, **fields)
    return copy


def _load(source: str) -> list[actors.Agent[Any]]:
    place, _, name = source.rpartition(":")
    if not place or not all(part.isidentifier() for part in name.split(".")):
        raise UsageError(
            f"{source!r:.80} is not FILE:AGENT: name the file and the agent, as in app.py:support"
        )
    module = _module(place)
    try:
        found: Any = functools.reduce(getattr, name.split("."), module)
    except AttributeError:
        names = [key for key, value in vars(module).items() if isinstance(value, actors.Agent)]
        cure = f"its agents are {', '.join(names)}" if names else "define an actors.Agent at its top level"
        raise UsageError(f"{place} has no {name!r}: {cure}") from None
    agents = list(found) if isinstance(found, list | tuple) else [found]
    if not agents or not all(isinstance(agent, actors.Agent) for agent in agents):
        raise UsageError(f"{source} is {found!r:.80}: name an actors.Agent or a list of them")
    return agents


def _module(place: str) -> ModuleType:
    is_file = place.endswith(".py") or not all(part.isidentifier() for part in place.split("."))
    if is_file and not os.path.isfile(place):
        raise UsageError(f"there is no file {place}: name the Python file that defines the agent")
    # As when Python runs a script, its neighbours can be imported.
    if (folder := str(Path(place).resolve().parent) if is_file else os.getcwd()) not in sys.path:
        sys.path.insert(0, folder)
    try:
        return _execute(Path(place).resolve()) if is_file else importlib.import_module(place)
    except (Exception, SystemExit) as error:
        frames = [one for one in traceback.extract_tb(error.__traceback__) if one.name == "<module>"]
        where = f" at line {frames[0].lineno}" if frames else ""
        raise UsageError(
            f"{place} could not be loaded{where} ({type(error).__name__}: {error}): correct that, or pass "
            "--verbose for the traceback"
        ) from error


def _execute(path: Path) -> ModuleType:
    # Type hints are resolved through sys.modules, where the file must not displace another module.
    name = path.stem
    while name in sys.modules or name in sys.stdlib_module_names:
        name += "_"
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise ImportError("its name must end in .py")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
