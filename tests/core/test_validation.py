import http.server
import threading

import pytest

from actors import InvalidArguments
from actors._core.data.validation import check_schema, validation_error


def test_a_misfit_says_where_and_what():
    schema = {"properties": {"rows": {"items": {"type": "integer"}}}}
    assert validation_error(schema, {"rows": [1, 2]}) is None
    assert validation_error(schema, {"rows": [1, "x"]}) == 'rows[1]: "x" is not of type "integer"'


def test_a_long_value_under_a_long_key_gives_a_short_message_that_keeps_the_cause():
    message = validation_error({"additionalProperties": {"type": "integer"}}, {"k" * 10_000: "v" * 10_000})
    assert len(message) < 500 and message.endswith('"integer"')


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "string", "maxLength": 1}, "\ud800", "\ud800a"),
        ({"const": "\ud800"}, "\ud800", "\ud801"),
        ({"required": ["\udfff"]}, {"\udfff": 1}, {"\ud800": 1}),
        ({"const": "a\0b"}, "a\0b", "a\0c"),
        ({"maximum": 10**40}, 10**40, 10**40 + 1),
        ({"const": 1}, 1, True),
        ({"$defs": {"n": {"type": "integer"}}, "$ref": "#/$defs/n"}, 1, "1"),
    ],
    ids=range(7),
)
def test_awkward_values_are_judged_like_any_other(schema, good, bad):
    assert validation_error(schema, good) is None
    assert validation_error(schema, bad)


@pytest.mark.parametrize(
    "schema", [{"type": "text"}, {"pattern": "("}, {"$ref": "#/nowhere"}, {"const": object()}, [], "{}", None]
)
def test_what_is_not_a_schema_is_refused(schema):
    with pytest.raises(InvalidArguments, match="JSON Schema"):
        check_schema(schema)


def test_a_reference_to_a_file_is_refused(tmp_path):
    (tmp_path / "s.json").write_text("{}")
    with pytest.raises(InvalidArguments, match="never fetched"):
        check_schema({"$ref": (tmp_path / "s.json").as_uri()})


def test_a_remote_reference_is_refused_without_a_request():
    requests = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"{}")

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/s.json"
        try:
            for schema in ({"$ref": url}, {"$schema": url}, {"$id": url, "items": {"$ref": "other.json"}}):
                with pytest.raises(InvalidArguments):
                    check_schema(schema)
                with pytest.raises(InvalidArguments):
                    validation_error(schema, [1])
        finally:
            server.shutdown()
    assert requests == []


@pytest.mark.parametrize(
    ("keyword", "value", "said"),
    [
        ("anyOf", 0, "0 is less than the minimum of 1"),
        ("oneOf", {"a": "x"}, 'a: "x" is not of type "integer"'),
        ("anyOf", "x", "not valid under any"),
        ("oneOf", None, "more than one"),
    ],
)
def test_a_union_passes_on_the_complaint_of_the_only_member_of_that_type(keyword, value, said):
    members = [
        {"type": "number", "minimum": 1},
        {"type": "object", "properties": {"a": {"type": "integer"}}},
        *[{"type": "null"}] * 2,
    ]
    assert said in validation_error({keyword: members}, value)
