"""The text of an exception that nobody meant for the model goes to the log, and nowhere else."""

import dataclasses
import ipaddress
from typing import Annotated

import attrs
import pydantic
import pytest

import actors
from actors.testing import call
from tests.runtime.kit import scripted

SECRET = "hunter2"


def crash(value=None):
    raise RuntimeError(f"cannot connect with {SECRET}")


class Settings(pydantic.BaseModel):
    port: int


@dataclasses.dataclass
class AfterInit:
    id: int

    def __post_init__(self):
        crash()


@dataclasses.dataclass
class LoadsSettings:
    id: int

    def __post_init__(self):
        Settings(port=SECRET)


def _model(*marks, **field):
    return pydantic.create_model("Thing", id=(Annotated[int, "", *marks], ...), **field)


HINTS = {
    "validator": _model(pydantic.AfterValidator(lambda value: crash())),
    "serializer": _model(pydantic.PlainSerializer(lambda value: crash(), return_type=int)),
    "default": _model(key=(str, pydantic.Field(default_factory=lambda: crash()))),
    "builtin": _model(pydantic.AfterValidator(lambda value: int(SECRET))),
    "library": _model(key=(str, pydantic.Field(default_factory=lambda: ipaddress.ip_address(SECRET)))),
    "post_init": AfterInit,
    "converter": attrs.make_class("Thing", {"id": attrs.field(type=int, converter=crash)}),
}


async def _stored(world, agent):
    async with world.open() as runtime:
        run = await runtime.start(agent, "Go")
        await run.wait()
        return repr(await run.history())


@pytest.mark.worlds("memory")
@pytest.mark.parametrize("use", ["argument", "member of a union", "answer"])
@pytest.mark.parametrize("name", [*HINTS, "settings"])
async def test_a_type_that_breaks_tells_the_model_only_that(world, caplog, use, name):
    async def take(value):
        raise AssertionError

    hint = HINTS.get(name, LoadsSettings)
    take.__annotations__ = {"value": hint | bool if use == "member of a union" else hint}
    if use == "answer":
        agent = scripted(lambda request: '{"id": 1}', output=hint)
    else:
        agent = scripted(call("take", value={"id": 1}), tools=[actors.tool(take)])
    stored = await _stored(world, agent)
    assert SECRET not in stored
    assert "ToolStarted" not in stored
    assert name not in HINTS or SECRET in caplog.text


@pytest.mark.worlds("memory")
async def test_a_result_that_cannot_be_written_tells_the_model_only_that(world, caplog):
    @actors.tool
    async def give() -> object:
        return [HINTS["serializer"](id=1)]

    stored = await _stored(world, scripted(call("give"), tools=[give]))
    assert (SECRET in stored, "has no JSON form" in stored, SECRET in caplog.text) == (False, True, True)
