import dataclasses
import ipaddress
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Annotated

import annotated_types
import attrs
import pytest

import actors
from actors import InvalidArguments
from actors._core.data.validation import validation_error
from actors._define.schema.shape import Shape

pydantic = pytest.importorskip("pydantic")


class Guest(pydantic.BaseModel):
    name: str = pydantic.Field(alias="fullName")
    age: int = pydantic.Field(30, ge=0)
    friend: "Guest | None" = None

    @pydantic.field_validator("name")
    @classmethod
    def known(cls, name):
        if name in ("nobody", "crash"):
            raise (ValueError if name == "nobody" else RuntimeError)("no such guest")
        return name


class Booking(pydantic.BaseModel):
    guests: list[Guest]
    day: date = date(2026, 1, 2)
    rooms: set[int] = pydantic.Field(default_factory=set)

    @pydantic.computed_field
    def size(self) -> int:
        return len(self.guests)


def test_a_model_is_parsed_and_dumped_as_it_is_read():
    shape = Shape.of_type(list[Booking])
    parsed = shape.parse([{"guests": [{"fullName": "a"}], "rooms": [8, 1, 16]}])
    assert parsed == [Booking(guests=[Guest(fullName="a")], rooms={1, 8, 16})]
    dumped = shape.dump(parsed)
    guests = [{"fullName": "a", "age": 30, "friend": None}]
    assert dumped == [{"guests": guests, "day": "2026-01-02", "rooms": [1, 8, 16]}]
    assert shape.parse(dumped) == parsed and validation_error(shape.schema, dumped) is None


def test_a_recursive_model_has_an_object_at_the_root_of_its_schema():
    schema = Shape.of_type(Guest).schema
    assert schema["type"] == "object"
    assert validation_error(schema, {"fullName": "a", "friend": {"fullName": "b", "x": 1}})


@pytest.mark.parametrize(
    ("guest", "message"),
    [
        ({"fullName": "a", "x": 1}, r"guests\[0\].*'x'"),
        ({"fullName": "a", "age": True}, r"guests\[0\].age"),
        ({"fullName": "a", "age": -1}, r"guests\[0\].age"),
        ({"fullName": "nobody"}, r"guests\[0\].fullName.*no such guest"),
        ({"fullName": "crash"}, "its validator raised RuntimeError$"),
    ],
)
def test_a_model_is_as_strict_as_any_other_class(guest, message):
    with pytest.raises(InvalidArguments, match=message):
        Shape.of_type(Booking).parse({"guests": [guest]})


@pytest.mark.parametrize(
    "field",
    [
        (list[pydantic.SecretStr], ...),
        (int, pydantic.Field(0, exclude=True)),
        (int, pydantic.Field(0, serialization_alias="other")),
    ],
)
def test_a_field_that_would_not_survive_storage_is_refused(field):
    with pytest.raises(TypeError, match=r"Login\.key would be lost"):
        Shape.of_type(pydantic.create_model("Login", key=field))


def test_constraints_in_annotated_are_shown_and_enforced():
    shape = Shape.of_type(Annotated[int, pydantic.Field(gt=0, description="How many.")])
    assert shape.schema == {"type": "integer", "exclusiveMinimum": 0, "description": "How many."}
    assert shape.parse("1") == 1
    with pytest.raises(InvalidArguments, match="minimum"):
        shape.parse("0")


Price = Annotated[Decimal, pydantic.Field(ge=0.1, decimal_places=2)]


@pydantic.dataclasses.dataclass
class Seat:
    row: int = pydantic.Field(1, gt=0, alias="rowNumber")


@pytest.mark.parametrize(
    ("hint", "good", "parsed", "bad"),
    [
        (Price, "2.50", Decimal("2.50"), "2.505"),
        (Price, 0.1, Decimal("0.1"), "0.09"),
        (Annotated[Decimal | None, pydantic.Field(gt=Decimal(0))], None, None, "0"),
        (Annotated[Decimal, annotated_types.MultipleOf(Decimal("0.05"))], "0.15", Decimal("0.15"), "0.16"),
        (pydantic.condecimal(max_digits=3), "1.25", Decimal("1.25"), "11.25"),
        (Annotated[date, pydantic.Field(gt=date(2026, 1, 2))], "2026-01-03", date(2026, 1, 3), "2026-01-02"),
        (Annotated[int | float, pydantic.Field(lt=3)], "2.5", 2.5, 3),
        (Annotated[str, pydantic.Field(pattern="^(?!x)")], "a", "a", "x"),
        (Annotated[str, pydantic.StringConstraints(strip_whitespace=True, min_length=1)], " a ", "a", " "),
        (Annotated[int, pydantic.AfterValidator(abs)], "-2", 2, True),
        (Annotated[list[int], annotated_types.Len(1, 2)], "[1]", [1], []),
        (Annotated[int, annotated_types.Predicate(bool)], 1, 1, 0),
        (Annotated[int, annotated_types.Gt(5), pydantic.Field(lt=9), "Some."], 6, 6, 5),
        (pydantic.PositiveInt, "1", 1, "0"),
        (pydantic.HttpUrl, "https://example.com", pydantic.HttpUrl("https://example.com/"), "example"),
        (pydantic.IPvAnyAddress, "192.0.2.1", ipaddress.ip_address("192.0.2.1"), "192.0.2"),
        (
            pydantic.AwareDatetime,
            "2026-01-02T00:00:00Z",
            datetime(2026, 1, 2, tzinfo=UTC),
            "2026-01-02T00:00:00",
        ),
        (list[pydantic.JsonValue], [{"a": ["5"]}], [{"a": ["5"]}], 5),
        (Seat, {"rowNumber": "2"}, Seat(rowNumber=2), {"rowNumber": 0}),
    ],
)
def test_pydantics_types_and_constraints_are_enforced_outside_a_model(hint, good, parsed, bad):
    shape = Shape.of_type(hint)
    assert shape.parse(good) == parsed
    dumped = shape.dump(shape.parse(good))
    assert shape.parse(dumped) == parsed and validation_error(shape.schema, dumped) is None
    with pytest.raises(InvalidArguments):
        shape.parse(bad)


class OwnBound:
    gt = 0


@pytest.mark.parametrize(
    "hint",
    [
        Annotated[str, pydantic.Field(gt=0)],
        Annotated[Decimal, OwnBound()],
        pydantic.SecretStr,
        pydantic.Base64Bytes,
    ],
)
def test_what_could_not_be_enforced_or_stored_is_refused(hint):
    with pytest.raises(TypeError):
        Shape.of_type(hint)


def test_a_field_gives_a_parameter_its_default_description_bounds_and_name():
    def travel(
        start: str = pydantic.Field(description="Where from.", alias="from", examples=["Rome"]),
        city: Annotated[str, pydantic.Field(default="Oslo")] = pydantic.Field(min_length=2),
        nights: Annotated[int, pydantic.Field(default=9, gt=0)] = 1,
        note: str = pydantic.Field(None),
        tags: list[str] = pydantic.Field(default_factory=list),  # noqa: B008
        days: int = pydantic.Field(default_factory=lambda known: known["nights"] + 1),
    ): ...

    shape = actors.tool(travel).shape
    assert shape.schema["required"] == ["from"]
    assert shape.schema["properties"] == {
        "from": {"type": "string", "description": "Where from.", "examples": ["Rome"]},
        "city": {"type": "string", "minLength": 2, "default": "Oslo"},
        "nights": {"type": "integer", "exclusiveMinimum": 0, "default": 1},
        "note": {"anyOf": [{"type": "string"}, {"type": "null"}], "default": None},
        "tags": {"type": "array", "items": {"type": "string"}},
        "days": {"type": "integer"},
    }
    rest = {"city": "Oslo", "nights": 1, "note": None, "tags": [], "days": 2}
    parsed = shape.parse({"from": "Rome", "tags": None})
    assert (parsed, shape.dump(parsed)) == ({"start": "Rome"} | rest, {"from": "Rome"} | rest)
    with pytest.raises(InvalidArguments, match=r"from: required.*city.*nights"):
        shape.parse({"city": "O", "nights": 0})


def test_a_field_works_in_a_dataclass_and_beside_an_attrs_class():
    @attrs.frozen
    class Bag:
        kilos: int

    @dataclasses.dataclass
    class Trip:
        bags: Annotated[list[Bag], pydantic.Field(default_factory=list, max_length=1)]
        city: str = pydantic.Field("Oslo")

    shape = Shape.of_type(Trip)
    assert shape.parse({}) == Trip([], "Oslo")
    assert shape.parse({"bags": [{"kilos": 1}]}) == Trip([Bag(1)], "Oslo")
