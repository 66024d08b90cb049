"""A typed answer inside the wrapping that models add."""

import json

import pytest

import actors
from actors._define.answer_text import json_in
from actors.testing import ScriptedModel

WRAPPINGS = [
    "@",
    "`@`",
    "```\n@\n```",
    "```json\n@\n```",
    "```JSON\r\n@\r\n```\r\n",
    "```json @ ```",
    "``` jsonc\n@```",
    "````json title=answer.json\n@\n````",
    "~~~json\n@\n~~~",
    "```json\n@",
    "Here is the `City`:\n\n  ```json\n  @\n  ```\n\nAnything else?",
    "<think>\n\n</think>\n\n@",
    '<think>Perhaps ```json\n{"name": "Rome"}\n```</think>\n```json\n@\n```',
    "\n<thinking>Hm.</thinking><think>So.</think>@",
    "The template opened this.\n</think>\n\n@",
]


@pytest.mark.parametrize(
    "value", [{"name": "```json\n[1]\n``` </think>\n"}, [1], "a", 5, True, None], ids=range(6)
)
def test_one_value_is_found_in_any_wrapping(value):
    for wrapping in WRAPPINGS:
        for indent in (None, 2):
            assert json_in(wrapping.replace("@", json.dumps(value, indent=indent))) == value, wrapping


@pytest.mark.parametrize(
    "text",
    [
        "",
        'It is {"a": 1}.',
        "```json\n[1]\n```\nor\n```json\n[2]\n```",
        "```json\n[1]\n[2]\n```",
        'Not {"a": 1} but\n```json\n{"a": 2}\n```',
        '```json\n{"a": \n```',
        '["it was cut after ```json [1]``` and',
        "<think>Perhaps\n```json\n[1]\n```",
        "<think>[1]</think>",
    ],
)
def test_what_is_ambiguous_or_unfinished_keeps_its_error(text):
    with pytest.raises(ValueError):
        json_in(text)


async def test_a_wrapped_answer_is_accepted_at_the_first_try():
    model = ScriptedModel('<think>Count.</think>\nSure:\n```JSON\n["1", 2]\n```')
    async with actors.open_runtime() as runtime:
        state = await runtime.run(actors.Agent("a", model=model, output=list[int]), "go")
    assert (state.structured_output, state.finish_rejections) == ([1, 2], 0)
