"""The redactor that models, remote loops and MCP servers share."""

import pytest

from actors.models._secrets import Secrets
from tests.models.asking import failure
from tests.models.wire import Fail


@pytest.mark.parametrize(
    "quoted",
    ['p@ss/"word', r"p@ss/\"word", "p%40ss/%22word", "p%40ss%2F%22word", "cEBzcy8id29yZA"],
    ids=["plain", "json", "path", "query", "base64"],
)
def test_a_secret_is_found_in_the_usual_encodings(quoted):
    secrets = Secrets([("Authorization", 'Bearer p@ss/"word')])
    assert secrets.out_of_error(f"got {quoted}!") == secrets.out_of(f"got {quoted}!") == "got [redacted]!"


def test_an_error_loses_a_short_secret_only_where_it_stands_alone():
    secrets = Secrets([("PIN_TOKEN", "x1"), ("LEVEL", "3")])
    assert secrets.out_of_error("x1 at x12, level 3") == "[redacted] at x12, level 3"


def test_an_error_loses_a_masked_key_and_other_settings_that_a_result_keeps():
    secrets, text = Secrets([("KEY_FILE", "/srv/id.pem")]), "sk-proj-****abcd in /srv/id.pem"
    assert (secrets.out_of_error(text), secrets.out_of(text)) == ("[redacted] in [redacted]", text)


@pytest.mark.parametrize(
    "settings",
    [
        {"extra_headers": {"Cookie": "hunter2"}},
        {"provider": {"credentials": ["hunter2"]}},
        {"callback": "https://ann:hunter2@shop.test/"},
        {"callback": "https://shop.test/?sig=hunter2"},
    ],
)
async def test_a_models_error_loses_the_secrets_in_its_settings_and_keeps_the_rest(server, settings):
    server.interject(Fail(400, "No hunter2 with medium."))
    error = await failure(server.model(settings={"effort": "medium", **settings}))
    assert str(error).endswith("No [key] with medium.")
