import csv
import io
import json
import re

import pytest

from tests.cli.driving import CLERK, HOSTILE, PAY, calls


def table(text, **dialect):
    return list(csv.reader(io.StringIO(text.removeprefix("\ufeff"), newline=""), **dialect))


def test_the_table_says_who_decided_what_and_what_came_of_it(cli):
    cli("run", CLERK, "hello")
    assert cli("audit")[1:] == ("", "No decisions.\n")
    assert len(table(cli("audit", "--csv").out)) == 1
    edit = 'e {"cents": 99, "memo": ""}\n'
    cli("run", CLERK, PAY, "--run-id", "edited", "--by", "ann", stdin=edit)
    cli("run", CLERK, PAY, "--run-id", "first", "--session", "s", "--by", "bob", stdin="a\n")
    cli("run", CLERK, PAY, "--run-id", "again", "--session", "s")
    cli("run", CLERK, calls(("pay", {"cents": 1, "memo": "x" * 500})), "--run-id", "long")
    cli("cancel", "long", "--by", "sam")
    head, *rows = (re.split(" {2,}", line)[1:] for line in cli("audit").out.splitlines())
    assert head == ["OUTCOME", "BY", "TOOL", "THEN", "RECORD", "ARGUMENTS"]
    assert [row[:4] for row in rows] == [
        ["approved", "ann", "pay", "succeeded"],
        ["approved", "bob", "pay", "succeeded"],
        ["approved", "bob (grant)", "pay", "succeeded"],
        ["cancelled", "sam (cancel)", "pay", "not_run"],
    ]
    assert rows[0][-1] == '{"cents": 99, "memo": ""} (edited by ann)'
    assert rows[3][-1].endswith("... (524 characters)")

    def runs(*options):
        return [one["run_id"] for one in cli("audit", "--json", *options).json]

    assert runs("--since", "7d", "--by", "bob") == ["first", "again"]
    assert runs("--newest-first", "--limit", 1) == runs("--outcome", "cancelled") == ["long"]
    assert runs("--text", "xxx", "--since", "2020-01-01") == ["long"]
    assert runs("--until", "2020-01-01T09:30+02:00") == runs("--tool", "hold") == []


def test_no_cell_of_the_csv_is_a_formula_whatever_splits_the_cells(cli):
    texts = [
        "=1+1",
        " +1",
        "-1",
        "@A1",
        "\t=1",
        "x\r\n=1",
        'x";=1;"',
        "x; -1",
        "\uff1d1",
        HOSTILE,
        "ü;" * 9000,
    ]
    cli("run", CLERK, calls(*(("pay", {"cents": 1, "memo": text}) for text in texts)), "--run-id", "r")
    for number, text in enumerate(texts, 1):
        cli("deny", f"approval_r_c{number}", "--by==ann", f"--reason={text[:9000]}")
    text = cli("audit", "--csv").out
    assert text.startswith("\ufeff") and len(text.splitlines()) == len(texts) + 1
    assert not set(HOSTILE) & set(text) - set("[2K]0;x\r")
    for delimiter in ",;":
        cells = [cell for row in table(text, delimiter=delimiter) for cell in row]
        assert not [cell for cell in cells if re.match(r'[\s"]*[=+\-@\uff1d]', cell)]
    head, *rows = table(text)
    *whole, long = (row[head.index("arguments")] for row in rows)
    assert [json.loads(cell)["memo"] for cell in whole] == texts[:-1]
    assert len(long) < 16_100 and "(cut from 18,024 characters" in long
    assert (rows[0][head.index("by")], rows[0][head.index("reason")]) == ("'=ann", "'=1+1")


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        (["--since", "01/02/2026"], "is not a time"),
        (["--since", "999999999w"], "is not a time"),
        (["--json", "--csv"], "pass one of them"),
        (["--outcome", "approve", "--csv"], "approved"),
    ],
)
def test_bad_options_are_named(cli, options, phrase):
    cli("run", CLERK, "hello")
    cli("audit", *options).refused(phrase)


def test_pending_and_runs_can_be_searched(cli):
    for run_id, memo in [("one", "Broken lamp"), ("two", "Late")]:
        cli("run", CLERK, calls(("pay", {"cents": 1, "memo": memo})), "--run-id", run_id)
    for command in ("pending", "runs"):
        assert [one["run_id"] for one in cli(command, "--text", "lamp", "--json").json] == ["one"]
    assert cli("pending", "--tool", "hold", "--json").json == []
