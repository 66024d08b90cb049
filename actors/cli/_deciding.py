"""The commands that record a decision. None of them needs the agent's code, or a worker that is alive."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Awaitable, Callable
from typing import Any

import actors
from actors.records import ApprovalRecord, InputRecord, Record

from .. import _views
from . import _display as display
from . import _exits as exits
from ._exits import UsageError
from ._journal import recording
from ._terminal import note_lines, out, out_json, out_lines
from ._values import answer_of, as_arguments, as_json, count, json_or_text, person_of, person_options

_KINDS = {
    "approval": "an approval: use `actors approve` or `actors deny`",
    "input": "a question: use `actors answer` or `actors dismiss`",
    "deferred": "a deferred call: use `actors resolve` or `actors retry`",
    "in_doubt": "a call in doubt: use `actors resolve` or `actors retry`",
    "timer": "a timer, which ends by itself",
}
_DEFERRED = ("deferred", "in_doubt")


def _decision_options(parser: ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="a record's id, as `actors pending` lists it")
    person_options(parser)
    parser.add_argument("--revision", metavar="N", type=count, help="the revision that you saw (default: 1)")
    parser.add_argument(
        "--decision-id", metavar="KEY", help="the same decision may be sent again with this key"
    )
    parser.add_argument("--json", action="store_true", help="print the decided record as JSON")


def _value_options(parser: ArgumentParser, name: str, *, optional: bool = False) -> None:
    parser.add_argument(
        "value", metavar=name, nargs="?" if optional else None, help="text or JSON; - reads stdin"
    )
    parser.add_argument("--as", dest="form", choices=["text", "json"], help=f"how to read {name}")


def _text(given: str) -> str:
    return sys.stdin.read().removesuffix("\n") if given == "-" else given


def _value(args: Namespace, guess: Callable[[str], Any]) -> Any:
    text = _text(args.value)
    return text if args.form == "text" else as_json(text, "the value") if args.form else guess(text)


async def _decide(
    args: Namespace, kinds: tuple[str, ...], verb: str, decide: Callable[..., Awaitable[Record]]
) -> int:
    """`decide(runtime, record, **options)` must name the record by id: its revision is not the one seen."""
    async with recording(args) as runtime:
        record = await runtime.record(args.id)
        if record.kind not in kinds:
            raise UsageError(f"{record.id} is {_KINDS[record.kind]}")
        by = person_of(args)
        decided = await decide(runtime, record, by=by, revision=args.revision, decision_id=args.decision_id)
    if args.json:
        out_json(_views.record(decided))
    elif decided.is_pending:
        out(f"voted for {decided.id}: {decided.tool_name} still waits, as {_views.tally(decided)}")
        note_lines(["For the next to decide:", *display.deciding_lines(args, decided)])
    else:
        _say_decided(decided, verb)
    return exits.WAITING if decided.is_pending else exits.COMPLETED


def _say_decided(decided: Record, verb: str) -> None:
    is_approval = isinstance(decided, ApprovalRecord)
    out(f"{decided.status if is_approval else verb} {decided.id}: {decided.tool_name}")
    if isinstance(decided, ApprovalRecord) and decided.decision is not None:
        edit = decided.decision.metadata.get("override_arguments", decided.reviewed_arguments)
        out_lines(display.argument_lines(edit))


def approve_options(parser: ArgumentParser) -> None:
    _decision_options(parser)
    parser.add_argument("--reason", help="kept with the decision")
    parser.add_argument("--arguments", metavar="JSON", help="run it on these, which name every parameter")
    remember = parser.add_mutually_exclusive_group()
    remember.add_argument("--remember", action="store_true", help="and identical calls in this session")
    remember.add_argument("--remember-key", metavar="KEY", help="and this session's calls that offer KEY")


async def approve_command(args: Namespace) -> int:
    arguments = None if args.arguments is None else as_arguments(_text(args.arguments))
    remember = args.remember if args.remember_key is None else args.remember_key

    async def approve(runtime: actors.Runtime, record: Record, **options: Any) -> Record:
        return await runtime.approve(
            record.id, reason=args.reason, arguments=arguments, remember=remember, **options
        )

    return await _decide(args, ("approval",), "approved", approve)


def deny_options(parser: ArgumentParser) -> None:
    _decision_options(parser)
    parser.add_argument("--reason", help="the model is told this")


async def deny_command(args: Namespace) -> int:
    async def deny(runtime: actors.Runtime, record: Record, **options: Any) -> Record:
        return await runtime.deny(record.id, reason=args.reason, **options)

    return await _decide(args, ("approval",), "denied", deny)


def answer_options(parser: ArgumentParser) -> None:
    _decision_options(parser)
    _value_options(parser, "VALUE")


async def answer_command(args: Namespace) -> int:
    async def answer(runtime: actors.Runtime, record: InputRecord, **options: Any) -> Record:
        return await runtime.answer(record.id, _value(args, lambda text: answer_of(record, text)), **options)

    return await _decide(args, ("input",), "answered", answer)


dismiss_options = retry_options = _decision_options


async def dismiss_command(args: Namespace) -> int:
    async def dismiss(runtime: actors.Runtime, record: Record, **options: Any) -> Record:
        return await runtime.dismiss(record.id, **options)

    return await _decide(args, ("input",), "dismissed", dismiss)


def resolve_options(parser: ArgumentParser) -> None:
    _decision_options(parser)
    _value_options(parser, "RESULT", optional=True)
    parser.add_argument("--error", metavar="TEXT", help="the call failed, and the model is told this")


async def resolve_command(args: Namespace) -> int:
    if (args.value is None) == (args.error is None):
        raise UsageError("resolve takes either a RESULT or --error TEXT")
    result = None if args.value is None else _value(args, json_or_text)

    async def resolve(runtime: actors.Runtime, record: Record, **options: Any) -> Record:
        return await runtime.resolve(record.id, result, error=args.error, **options)

    return await _decide(args, _DEFERRED, "resolved", resolve)


async def retry_command(args: Namespace) -> int:
    async def retry(runtime: actors.Runtime, record: Record, **options: Any) -> Record:
        return await runtime.retry(record.id, **options)

    return await _decide(args, _DEFERRED, "retried", retry)


def cancel_options(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN")
    parser.add_argument("--reason", help="kept as the run's error")
    person_options(parser, roles=False)
    parser.add_argument("--json", action="store_true", help="print the run's state as JSON")


async def cancel_command(args: Namespace) -> int:
    async with recording(args) as runtime:
        run = await runtime.get(args.run)
        state = await run.cancel(args.reason, by=person_of(args))
        if args.json:
            out_json(await _views.run_state(run, state))
        else:
            late = "" if state.status is actors.Status.CANCELLED else " (it had ended, so nothing changed)"
            out(display.status_line(state) + late)
    return exits.COMPLETED
