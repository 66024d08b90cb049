import pytest
import trio

import actors
from tests.cli.driving import CLERK, PAY, calls, effects


def wait_for(cli, prompt, *options):
    assert cli("run", CLERK, prompt, "--run-id", "r", *options).code == 3


def finish(cli):
    return cli("run", CLERK, "--resume", "r").out.removeprefix("Results: ").rstrip()


def test_an_edit_is_checked_and_then_runs(cli):
    wait_for(cli, PAY)
    for edit, why in [
        ("{", "not valid JSON"),
        ("[]", "not a JSON object"),
        ("null", "not a JSON object"),
        ('{"cents": 1, "cents": 2}', "twice"),
        ('{"cents": NaN}', "NaN"),
        ('{"cents": "x", "memo": ""}', "does not fit"),
        ('{"cents": 5}', "leaves out memo"),
    ]:
        cli("approve", "approval_r_c1", "--arguments", edit).refused(why)
    assert '"cents": 50\n' in cli("approve", "approval_r_c1", "--arguments", '{"cents": 50, "memo": ""}').out
    finish(cli)
    assert effects() == ["pay 50"]


def test_a_second_decision_is_refused_unless_it_repeats_the_first(cli):
    wait_for(cli, PAY)
    for _ in range(2):
        denied = cli("deny", "approval_r_c1", "--by", "ann", "--reason", "no", "--decision-id", "d", "--json")
        assert denied.json["decision"]["decided_by"] == "ann"
    cli("approve", "approval_r_c1").refused("already denied", code=1)
    assert finish(cli) == '{"error": "tool call denied: no"}'


def test_an_amended_record_needs_its_revision(cli):
    async def amend():
        async with actors.open_runtime("actors.db") as runtime:
            await runtime.amend("approval_r_c1", arguments={"cents": 9, "memo": ""})

    wait_for(cli, PAY)
    trio.run(amend)
    cli("approve", "approval_r_c1").refused("--revision 2", code=1)
    assert "actors approve approval_r_c1 --revision 2" in cli("pending").out
    assert cli("approve", "approval_r_c1", "--revision", 2).code == 0
    assert "paid 9" in finish(cli)


@pytest.mark.parametrize(("option", "other_amount"), [(["--remember"], 3), (["--remember-key", "any"], 0)])
def test_remembering_covers_the_same_call_or_the_key(cli, option, other_amount):
    wait_for(cli, PAY, "--session", "s")
    cli("approve", *option, "approval_r_c1")
    finish(cli)
    assert cli("run", CLERK, PAY, "--session", "s").code == 0
    assert cli("run", CLERK, calls(("pay", {"cents": 1})), "--session", "s").code == other_amount


def test_a_grant_is_listed_until_it_is_revoked(cli):
    cli("run", CLERK, PAY, "--session", "s", stdin="a\n")
    [grant] = cli("grants", "s", "--json").json
    assert f'{grant["key"]}  pay {{"cents": 500' in cli("grants", "s").out
    assert cli("revoke", "s", grant["key"]).code == 0
    cli("revoke", "s", grant["key"]).refused("actors grants s")
    assert cli("run", CLERK, PAY, "--session", "s").code == 3


def test_an_answer_must_fit_and_a_question_can_be_dismissed(cli):
    wait_for(cli, calls(("ask", {"schema": {"type": "integer"}}), ("ask_user", {"question": "Why?"})))
    cli("answer", "input_r_c1", "many").refused("does not fit")
    cli("answer", "input_r_c1", "3", "--as", "text").refused("does not fit")
    cli("approve", "input_r_c1").refused("actors answer")
    assert cli("answer", "input_r_c1", "-3", "--json").json["answer"] == -3
    assert cli("dismiss", "input_r_c2").code == 0
    assert finish(cli) == '-3 {"error": "User input cancelled"}'


@pytest.mark.parametrize(
    ("words", "response"),
    [
        (["sent"], "sent"),
        (["7"], 7),
        (["[7", "--as", "text"], "[7"),
        (["-"], {"a": 1}),
        (["--error", "lost"], "lost"),
    ],
)
def test_an_outside_result_is_json_or_text(cli, words, response):
    wait_for(cli, calls(("ship", {"order": "7"})))
    assert cli("resolve", "deferred_r_c1", *words, "--json", stdin='{"a": 1}\n').json["response"] == response
    assert cli("run", CLERK, "--resume", "r").code == 0


def test_a_result_that_is_missing_or_nearly_json_is_refused(cli):
    wait_for(cli, calls(("ship", {"order": "7"})))
    cli("resolve", "deferred_r_c1").refused("RESULT or --error")
    cli("resolve", "deferred_r_c1", "{'a': 1}").refused("not valid JSON")
    assert len(cli("pending", "--json").json) == 1


@pytest.mark.parametrize(("words", "attempts"), [(["retry"], 2), (["resolve", "sent"], 1)])
def test_a_call_in_doubt_is_settled_but_never_approved(cli, words, attempts):
    wait_for(cli, calls(("flaky", {})))
    cli("approve", "deferred_r_c1").refused("in doubt")
    assert cli(words[0], "deferred_r_c1", *words[1:]).code == 0
    assert (finish(cli), len(effects())) == ("sent", attempts)


def test_cancel_needs_no_worker_and_wins(cli):
    wait_for(cli, PAY)
    assert cli("cancel", "r", "--reason", "too late")[:2] == (0, "run r: cancelled: too late\n")
    assert "Request cancelled while awaiting approval" in cli("show", "r").out
    cli("approve", "approval_r_c1").refused("already cancelled", code=1)
    assert (cli("run", CLERK, "--resume", "r").code, effects()) == (1, [])


def test_cancel_leaves_an_ended_run_alone(cli):
    cli("run", CLERK, "hello", "--run-id", "r")
    assert "completed (it had ended" in cli("cancel", "r").out
