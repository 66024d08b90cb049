"""An approval changes nothing of the value that a tool gets, and `output=` is validated once."""

import dataclasses
import datetime
import decimal
import enum
import itertools
import json
import uuid
from typing import Annotated

import attrs
import pydantic
import pytest
import trio
from hypothesis import given, settings
from hypothesis import strategies as st

import actors
from actors.testing import ScriptedModel, call
from tests.runtime.kit import errors, scripted


class Patch(pydantic.BaseModel):
    title: str | None = None
    owner: str | None = None


class Money(pydantic.BaseModel):
    cents: Annotated[int, pydantic.AfterValidator(lambda euros: euros * 100)]
    note: str = ""


class Card(pydantic.BaseModel):
    number: Annotated[str, pydantic.PlainSerializer(lambda number: "*" * len(number))]


@dataclasses.dataclass
class Doubled:
    size: int = 1

    def __post_init__(self):
        self.size *= 2


@attrs.define
class Tagged:
    tag: str = attrs.field(converter=lambda tag: f"#{tag}")


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


_TEXT, _SMALL = st.text("ab ", max_size=3), st.integers(-9, 9)
_LEAVES = [
    (int, _SMALL | _SMALL.map(str)),
    (decimal.Decimal, st.sampled_from(["1.50", "2", 3])),
    (datetime.date, st.dates().map(str)),
    (Colour, st.sampled_from(["red", "blue"])),
    (set[int], st.lists(_SMALL, unique=True, max_size=3)),
    (Patch, st.fixed_dictionaries({}, optional={"title": _TEXT | st.none(), "owner": _TEXT | st.none()})),
    (Money, st.fixed_dictionaries({"cents": _SMALL}, optional={"note": _TEXT})),
    (Card, st.fixed_dictionaries({"number": _TEXT})),
    (Doubled, st.fixed_dictionaries({}, optional={"size": _SMALL})),
    (Tagged, st.fixed_dictionaries({"tag": _TEXT})),
    (Money, st.fixed_dictionaries({"cents": _SMALL.map(str), "note": st.none()}).map(json.dumps)),
    (Doubled, st.just({"size": None})),
    (Annotated[int, pydantic.AfterValidator(lambda number: number + 1)], _SMALL),
    (pydantic.HttpUrl, st.just("https://example.com")),
]


def _around(inner):
    """Hints that hold the hint of `inner`, each with the JSON that a model might send for it."""
    hint, values = inner
    field = st.fixed_dictionaries({"inner": values})
    return st.sampled_from(
        [
            (list[hint], st.lists(values, max_size=2)),
            (list[hint], st.lists(values, max_size=2).map(json.dumps)),
            (dict[str, hint], st.dictionaries(_TEXT, values, max_size=2)),
            (tuple[hint, int], st.tuples(values, _SMALL).map(list)),
            (hint | None, values | st.none()),
            (dataclasses.make_dataclass("Box", [("inner", hint)]), field),
        ]
    )


_HINTS = st.recursive(st.sampled_from(_LEAVES), lambda inner: inner.flatmap(_around), max_leaves=3)
_CASES = _HINTS.flatmap(lambda pair: st.tuples(st.just(pair[0]), pair[1]))


def exactly(value):
    """All that code could tell of a value, pydantic's record of the fields that were set included."""
    if isinstance(value, pydantic.BaseModel):
        return type(value), exactly(vars(value)), sorted(value.model_fields_set)
    if dataclasses.is_dataclass(value):
        return type(value), exactly(vars(value))
    if isinstance(value, dict):
        return {key: exactly(item) for key, item in value.items()}
    return [type(value), *map(exactly, value)] if isinstance(value, list | tuple) else (type(value), value)


def taking(hint, got, *sent, **options):
    """An agent whose model calls `take` with each of `sent` in turn. The tool adds what it gets to `got`."""

    async def take(value):
        got.append(value)

    take.__annotations__ = {"value": hint}
    return scripted(*(call("take", value=one) for one in sent), tools=[actors.tool(take, **options)])


async def _after_a_restart(hint, value):
    """What the tool gets ungated and gated, and what the same JSON gives as a typed answer."""
    got, journal = [], actors.journals.MemoryJournal()
    typed = actors.Agent("typed", model=ScriptedModel(json.dumps(value)), output=hint)
    async with actors.open_runtime(journal) as runtime:
        await runtime.run(taking(hint, got, value), "Go")
        await runtime.run(typed, "Go", run_id="typed")
    gated = taking(hint, got, value, approval=True)
    async with actors.open_runtime(journal) as runtime:
        [approval] = (await (await runtime.start(gated, "Go")).settle()).pending
    async with actors.open_runtime(journal, agents=[gated, typed]) as runtime:
        await runtime.approve(approval)
        assert (await (await runtime.get(approval.run_id)).settle()).status == "completed"
        return *got, (await (await runtime.get("typed")).state()).structured_output


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(_CASES)
def test_a_gated_tool_and_a_typed_answer_get_what_an_ungated_call_gives(case):
    ungated, gated, answer = trio.run(_after_a_restart, *case)
    assert exactly(gated) == exactly(ungated) == exactly(answer)


async def test_a_default_that_is_made_anew_each_time_runs_as_reviewed_and_stays_unset(world):
    class Ticket(Money):
        key: uuid.UUID = pydantic.Field(default_factory=uuid.uuid4)

    got = []
    async with world.open() as runtime:
        run = await runtime.start(taking(list[Ticket], got, [{"cents": 5}], approval=True), "Go")
        [approval] = await world.waiting(run)
        await runtime.approve(approval)
        assert (await run.settle()).status == "completed"
    [[ticket]] = got
    assert str(ticket.key) == approval.reviewed_arguments["value"][0]["key"]
    assert ticket.model_dump(exclude_unset=True) == {"cents": 500}


async def test_a_parameters_default_factory_runs_as_reviewed_even_if_null_was_sent(world):
    days, got = [datetime.date(2026, 1, 1)], []

    def fresh_url():
        return pydantic.HttpUrl(f"https://example.com/{uuid.uuid4()}")

    @actors.tool(approval=True)
    async def book(
        day: Annotated[datetime.date, pydantic.Field(default_factory=lambda: days[-1], alias="on")],
        link: Annotated[pydantic.HttpUrl, pydantic.Field(default_factory=fresh_url)],
    ):
        got.append((day, link))

    async with world.open() as runtime:
        run = await runtime.start(scripted(call("book", on=None), tools=[book]), "Go")
        [approval] = await world.waiting(run)
        days.append(datetime.date(2026, 1, 2))
        await runtime.approve(approval)
        assert (await run.settle()).status == "completed"
    assert got == [(days[0], pydantic.HttpUrl(approval.reviewed_arguments["link"]))]


async def test_a_typed_answer_with_such_a_default_is_the_same_each_time_it_is_read(world):
    class Ticket(Money):
        key: uuid.UUID = pydantic.Field(default_factory=uuid.uuid4)

    async with world.open() as runtime:
        run = await runtime.start(scripted('{"cents": 5}', output=Ticket), "Go")
        first, second = await run.wait(), await run.state()
    assert first.structured_output == second.structured_output
    assert first.structured_output.cents == 500


async def test_a_validator_that_reads_the_clock_runs_as_reviewed(world):
    ticks = itertools.count()

    class Reminder(pydantic.BaseModel):
        at: Annotated[str, pydantic.AfterValidator(lambda at: f"tick {next(ticks)}" if at == "now" else at)]

    got = []
    async with world.open() as runtime:
        run = await runtime.start(taking(Reminder, got, {"at": "now"}, approval=True), "Go")
        [approval] = await world.waiting(run)
        await runtime.approve(approval)
        assert (await run.settle()).status == "completed"
    assert [one.model_dump() for one in got] == [approval.reviewed_arguments["value"]]


@pytest.mark.parametrize(
    ("hint", "sent", "edit", "expected"),
    [
        (Patch, {"title": "new"}, {"title": "newer", "owner": None}, {"title": "newer"}),
        (Money, {"cents": 5}, {"cents": 500, "note": "checked"}, {"cents": 500, "note": "checked"}),
        (Money, '{"cents": "5"}', {"cents": 500, "note": "checked"}, {"cents": 500, "note": "checked"}),
    ],
)
async def test_an_edit_changes_only_what_was_edited(world, hint, sent, edit, expected):
    got = []
    async with world.open() as runtime:
        run = await runtime.start(taking(hint, got, sent, approval=True), "Go")
        await runtime.approve(*await world.waiting(run), arguments={"value": edit})
        await run.wait()
    assert [one.model_dump(exclude_unset=True) for one in got] == [expected]


@pytest.mark.parametrize("amend", [False, True])
async def test_an_edit_may_drop_move_and_change_the_items_of_a_list(world, amend):
    got, sent = [], [{"cents": 1}, {"cents": 2}, {"cents": 3, "note": "c"}, {"cents": 4}]
    edit = {
        "value": [{"cents": 400, "note": ""}, {"cents": 300, "note": "checked"}, {"cents": 100, "note": ""}]
    }
    async with world.open() as runtime:
        run = await runtime.start(taking(list[Money], got, sent, approval=True), "Go")
        [approval] = await world.waiting(run)
        await (
            runtime.approve(await runtime.amend(approval, arguments=edit))
            if amend
            else runtime.approve(approval, arguments=edit)
        )
        await run.wait()
    expected = [{"cents": 400}, {"cents": 300, "note": "checked"}, {"cents": 100}]
    assert [one.model_dump(exclude_unset=True) for one in got[0]] == expected


async def test_a_grant_from_an_edit_covers_the_call_as_it_ran(world):
    got, sent = [], [{"title": "a"}, {"title": "b"}, {"title": "b", "owner": None}]
    async with world.open() as runtime:
        run = await runtime.start(taking(Patch, got, *sent, approval=True), "Go")
        await runtime.approve(*await world.waiting(run), arguments={"value": sent[2]}, remember=True)
        assert [one.call_id for one in await world.waiting(run)] == ["c3"]
    assert [one.model_dump(exclude_unset=True) for one in got] == [{"title": "b"}] * 2


async def test_a_value_that_is_stamped_as_it_is_made_runs_as_reviewed(world):
    @dataclasses.dataclass
    class Order:
        key: uuid.UUID | None = None

        def __post_init__(self):
            self.key = uuid.uuid4()

    got = []
    async with world.open() as runtime:
        run = await runtime.start(taking(Order, got, {"key": None}, approval=True), "Go")
        [approval] = await world.waiting(run)
        await runtime.approve(approval)
        assert (await run.settle()).status == "completed"
    assert [one.key for one in got] == [uuid.UUID(approval.reviewed_arguments["value"]["key"])]


async def test_an_edit_that_a_validator_would_convert_does_not_run(world):
    got = []
    async with world.open() as runtime:
        run = await runtime.start(taking(Money, got, {"cents": 5}, approval=True), "Go")
        await runtime.approve(*await world.waiting(run), arguments={"value": {"cents": 300, "note": ""}})
        [error] = errors(await run.wait())
    assert (got, "parsing would change" in error) == ([], True)


@pytest.mark.parametrize("factor", [1, 1000])
async def test_a_deploy_that_changes_a_validator_asks_again_even_past_a_grant(world, factor):
    def agent(factor):
        cents = Annotated[int, pydantic.AfterValidator(lambda euros: euros * factor)]
        hint = pydantic.create_model("Money", cents=(cents, ...))
        return taking(hint, got, {"cents": 5}, approval=True, grant_keys=lambda arguments: ["any"])

    got = []
    async with world.open() as runtime:
        [approval] = await world.waiting(await runtime.start(agent(100), "Go", run_id="r"))
    async with world.open(agent(factor)) as runtime:
        await runtime.approve(approval, remember="any")
        [again] = await world.waiting(run := await runtime.get("r"))
        assert (got, again.reviewed_arguments) == ([], {"value": {"cents": 5 * factor}})
        await runtime.approve(again)
        await run.wait()
    assert [one.cents for one in got] == [5 * factor]


@pytest.mark.parametrize(
    ("hint", "first", "other"),
    [(Patch, {"title": "a"}, {"title": "a", "owner": None}), (Card, {"number": "11"}, {"number": "22"})],
)
async def test_a_grant_does_not_cover_a_call_that_only_looks_the_same(world, hint, first, other):
    got = []
    async with world.open() as runtime:
        run = await runtime.start(taking(hint, got, first, first, other, approval=True), "Go")
        [approval] = await world.waiting(run)
        assert approval.metadata["given_arguments"] == {"value": first}
        await runtime.approve(approval, remember=True)
        [asked] = await world.waiting(run)
    assert (len(got), asked.reviewed_arguments) == (2, approval.reviewed_arguments)
