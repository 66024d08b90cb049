"""Shortening what a model is sent: by cutting results when a request is too large, and by a summary.

Either gives a `HistoryCompacted`, whose messages are sent from then on in place of the conversation before it.
"""

from __future__ import annotations

from collections.abc import AsyncGenerator, Sequence

from ..._core.data import events as ev
from ..._core.data import inputs, wording
from ..._core.data.frozen import changed
from ..._core.data.messages import (
    NO_USAGE,
    BackgroundResult,
    Image,
    Message,
    Part,
    Text,
    ToolCall,
    ToolResult,
)
from ..._core.data.values import as_text
from ..._core.decide.budget import overrun
from ..._core.decide.steps import Note
from ..._core.fold.history import IMAGE_BYTES, size_of, unheard_of
from ..._core.fold.view import RunState
from ..._define.compaction import Summarize
from ..._define.model import Model, Request
from ..._pacing import Pace
from .guardrails import guard
from .provider_call import Caller, GiveUp, copies_of, cost_of
from .user_code import Misdefined

_BYTES_IN_A_TOKEN = 4
#: No text is cut to fewer characters. The latest results keep a few times as much as the others.
_LEAST = 200
_FOR_THE_LATEST = 4
_SHORTEST_TRANSCRIPT = 2_000


async def _sizes(messages: Sequence[Message]) -> list[int]:
    sizes, pace = [], Pace()
    for message in messages:
        sizes.append(size_of(message))
        await pace.step()
    return sizes


async def _size(caller: Caller) -> int:
    if caller.state.compacted_at:
        return sum(await _sizes(caller.conversation()))
    return caller.history.size + sum(await _sizes(caller.state.messages))


def _start_of_the_latest(caller: Caller) -> int:
    """Where the messages begin that this run's model has yet to answer. An outcome may come after the prompt."""
    own, count = caller.state.messages, 1
    while count < len(own) and own[len(own) - count - 1].role == "user":
        count += 1
    return max(len(caller.conversation()) - count, 0)


async def shorter_forms(caller: Caller) -> AsyncGenerator[list[Message], None]:
    """The conversation with more and more of its results cut, each form about half the size of the one before.

    Earlier prompts are cut too. The latest is not, so that its author learns if it is too large.
    """
    messages, latest = caller.conversation(), _start_of_the_latest(caller)
    sizes, pace = await _sizes(messages), Pace()
    last_size, most = sum(sizes), max(sizes, default=0)
    prompt = next((place for place in reversed(range(len(messages))) if _is_prompt(messages[place])), None)
    while most > _LEAST:
        most, form = max(most // 2, _LEAST), []
        for place, message in enumerate(messages):
            is_whole = message.role != "user" or place == prompt or sizes[place] <= most
            form.append(message if is_whole else _cut(message, most, is_latest=place >= latest))
            await pace.step()
        size = sum(await _sizes(form))
        if size <= 0.6 * last_size or (most == _LEAST and size < last_size):
            last_size = size
            yield form


def _is_prompt(message: Message) -> bool:
    is_data = any(isinstance(part, ToolResult | BackgroundResult) for part in message.content)
    return message.role == "user" and not is_data and not _is_summary(message)


def _is_summary(message: Message) -> bool:
    return message.text.startswith(wording.SUMMARY_MARK)


def _cut(message: Message, most: int, *, is_latest: bool) -> Message:
    most, parts = most * _FOR_THE_LATEST if is_latest else most, list[Part]()
    for part in message.content:
        if isinstance(part, ToolResult | BackgroundResult):
            text, images = as_text(part.content), part.images[: most // IMAGE_BYTES]
            short = wording.cut_short(text, most) + wording.IMAGE_CUT * (len(part.images) - len(images))
            parts.append(part if short == text else changed(part, content=short, images=images))
        elif isinstance(part, Text) and not is_latest:
            parts.append(Text(wording.cut_short(part.text, most)))
        else:
            is_cut = isinstance(part, Image) and not is_latest and most < IMAGE_BYTES
            parts.append(Text(wording.IMAGE_CUT) if is_cut else part)
    return Message(message.role, parts)


async def summarize(caller: Caller, own: Model, how: Summarize, *, is_forced: bool = False) -> bool:
    """Record a summary if the conversation is long enough, or in any case `is_forced`. Gives whether it did."""
    messages = caller.conversation()
    if not is_forced and await _size(caller) < how.past * _BYTES_IN_A_TOKEN:
        return False
    sizes = await _sizes(messages)
    keep = 0 if is_forced else how.past // 5 if how.keep is None else how.keep
    start = _start_of_the_rest(messages, sizes, _start_of_the_latest(caller), keep * _BYTES_IN_A_TOKEN)
    older = [messages[place] for place in range(start)]
    covered = [message for message in older if message.role != "system"]
    # What no summary can remove may be large too. So one is made only if a good deal is new since the last.
    new = sum(
        size for one, size in zip(older, sizes, strict=False) if one.role != "system" and not _is_summary(one)
    )
    if new < (1 if is_forced else (how.past - keep) * _BYTES_IN_A_TOKEN / 2):
        return False
    event = await _written(caller, how.model or own, how, covered)
    agent, services = caller.agent, caller.services
    stop = await guard(agent, services.host, event.summary or "", caller.state) if agent.guardrails else None
    if stop is None:
        made = {
            **caller.history.background,
            **{name: call.tool for name, call in caller.state.background.items()},
        }
        told = Message("user", wording.summary(event.summary or "", unheard_of(made, caller.state.messages)))
        rest = [messages[place] for place in range(start, len(messages))]
        system = [message for message in older if message.role == "system"]
        state = await caller.record(Note(changed(event, messages=(*system, told, *rest))))
    else:
        why = "a guardrail withheld the summary"
        failed = ev.ModelFailed(error=why, model=event.model, usage=event.usage, cost_usd=event.cost_usd)
        state = await caller.record(Note(failed))
    if (stop := stop or overrun(state, agent.budget, before_model=False)) is not None:
        raise GiveUp(stop)
    return True


def _start_of_the_rest(messages: Sequence[Message], sizes: list[int], latest: int, keep: int) -> int:
    """The messages from `latest` on always stay, and results stay with their calls."""
    start, kept = latest, sum(sizes[latest:])
    while start and kept + sizes[start - 1] <= keep:
        start -= 1
        kept += sizes[start]
    return start - 1 if start and messages[start].tool_results else start


async def _written(
    caller: Caller, model: Model, how: Summarize, covered: list[Message]
) -> ev.HistoryCompacted:
    """The event, but for its messages."""
    state, limits = caller.state, caller.services.limits
    if how.write is not None:
        text = await caller.hook("write= in compact=", how.write, await copies_of(covered), RunState(state))
        if not isinstance(text, str):
            raise Misdefined(
                f"write= in compact= of {caller.agent.name} gave {type(text).__name__}, not text"
            )
        return ev.HistoryCompacted(summary=inputs.prompt(text, limits).text.strip())
    transcript = await _transcript(covered)
    while True:
        request = Request(
            [Message("user", transcript)], how.instructions, (), None, state.run_id, state.steps
        )
        try:
            model, reply = await caller.respond(model, request, is_shown=False)
            break
        except GiveUp as error:
            if not error.is_overflow or len(transcript) < _SHORTEST_TRANSCRIPT:
                raise
            transcript = wording.cut_short(transcript, len(transcript) // 2)
    text = Message("assistant", await caller.checked(reply.content)).text.strip()
    caller.replied("")
    if not text or reply.finish == "refusal":
        # Asking again at every step would cost much and give the same. The start and the end are better than nothing.
        text = wording.cut_short(transcript, min(how.past, len(transcript) // 4))
    return ev.HistoryCompacted(
        summary=text,
        model=str(model.name),
        usage=caller.reported or NO_USAGE,
        cost_usd=cost_of(model, caller.reported),
        ms=caller.ms,
    )


async def _transcript(messages: list[Message]) -> str:
    """A line of JSON for each part, so that nothing in one can pass for another's."""
    lines, pace = [], Pace()
    for message in messages:
        for part in message.content:
            match part:
                case Text():
                    lines.append(as_text({message.role: part.text}))
                case ToolCall():
                    lines.append(as_text({"assistant calls": part.name, "arguments": part.arguments}))
                case ToolResult() | BackgroundResult():
                    lines.append(
                        as_text({"tool": part.name, "error" if part.is_error else "result": part.content})
                    )
                case Image():
                    lines.append(as_text({message.role: "[an image]"}))
            await pace.step()
    return "\n".join(lines)
