from datetime import date
from typing import Annotated

import pytest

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


@pytest.mark.parametrize("note", [pydantic.Field(gt=date(2026, 1, 2)), pydantic.AfterValidator(str)])
def test_a_constraint_that_cannot_be_enforced_is_refused(note):
    with pytest.raises(TypeError):
        Shape.of_type(Annotated[date, note])
