import json
import shlex
import sys
from pathlib import Path

import pytest

from tests.cli.driving import CLERK, HOSTILE, PAY, SHOP, calls, effects
from tests.models.wire import Call, serve

TILL = str(Path(__file__).with_name("till.py"))


def printed_command(outcome, name):
    return next(
        shlex.split(line)[1:] for line in outcome.err.splitlines() if line.startswith(f"  actors {name}")
    )


def test_stdout_holds_the_text_alone(cli):
    ran = cli("run", CLERK, PAY, stdin="y\n")
    assert (ran.code, ran.out) == (0, "Results: paid 500\n")
    assert '"cents": 500\n    "memo": ""\n' in ran.err


@pytest.mark.parametrize(
    ("reply", "paid", "told"),
    [
        ("YES\r\n", ["pay 500"], "paid 500"),
        ("y", ["pay 500"], "paid 500"),
        ("n too much\n", [], "tool call denied: too much"),
        ('e {"cents": 50, "memo": ""}\n', ["pay 50"], "paid 50"),
    ],
)
def test_a_reply_decides_the_approval(cli, reply, paid, told):
    ran = cli("run", CLERK, PAY, stdin=reply)
    assert (ran.code, effects()) == (0, paid)
    assert told in ran.out


@pytest.mark.parametrize("reply", ["", "\ny\n", "yes but less\ny\n", "maybe\ny\n", 'e {"cents": "x"}\ny\n'])
def test_a_script_whose_reply_decides_nothing_leaves_the_run_waiting(cli, reply):
    assert (cli("run", CLERK, PAY, stdin=reply).code, effects()) == (3, [])


def test_the_commands_that_it_prints_finish_the_run(cli):
    waiting = cli("run", CLERK, "--journal", "my runs.db", PAY, "--run-id", "it's")
    assert waiting.code == 3
    assert cli(*printed_command(waiting, "approve")).code == 0
    assert effects() == []
    for _ in range(2):
        assert cli(*printed_command(waiting, "run"))[:2] == (0, "Results: paid 500\n")
    assert effects() == ["pay 500"]


def test_a_resumed_run_asks_only_what_is_still_open(cli):
    prompt = calls(("pay", {"cents": 1}), ("pay", {"cents": 2}))
    assert cli("run", CLERK, prompt, "--run-id", "r", stdin="n\n").code == 3
    resumed = cli("run", CLERK, "--resume", "r", stdin="y\n")
    assert (resumed.code, resumed.err.count("Approve?"), effects()) == (0, 1, ["pay 2"])


def test_a_run_continues_no_other_run_of_its_agent(cli):
    cli("run", CLERK, PAY, "--run-id", "other")
    cli("approve", "approval_other_c1")
    assert (cli("run", CLERK, "hello").code, effects()) == (0, [])


def test_a_session_shares_history_and_remembers(cli):
    assert cli("run", CLERK, PAY, "--session", "s", stdin="a\n").code == 0
    assert cli("run", CLERK, PAY, "--session", "s").code == 0
    assert "in message 9" in cli("run", CLERK, "hello", "--session", "s").out
    assert cli("run", CLERK, PAY, "--session", "other").code == 3


def test_a_busy_session_refuses_unless_told_to_replace(cli):
    cli("run", CLERK, PAY, "--session", "s", "--run-id", "old")
    cli("run", CLERK, "hello", "--session", "s").refused("old", "--if-busy", code=1)
    assert cli("run", CLERK, "hello", "--session", "s", "--if-busy", "replace").code == 0
    assert cli("show", "old", "--json").json["status"] == "cancelled"


def test_unattended_closes_both_channels_and_reads_nothing(cli):
    prompt = calls(("pay", {"cents": 1}), ("ask_user", {"question": "Why?"}))
    ran = cli("run", CLERK, prompt, "--unattended", stdin="y\ny\n")
    assert (ran.code, effects()) == (0, [])
    assert "Approval channel closed" in ran.out
    assert "User input channel closed" in ran.out


def test_unattended_leaves_a_wait_for_an_outside_result(cli):
    assert cli("run", CLERK, calls(("ship", {"order": "7"})), "--unattended").code == 3


@pytest.mark.parametrize(
    ("call", "reply", "result"),
    [
        (("ask_user", {"question": "Name?"}), "007", "007"),
        (("ask_user", {"question": "Which?", "choices": ["red", "blue"]}), "2", "blue"),
        (("ask_user", {"question": "Which?", "choices": ["2", "1"]}), "2", "2"),
        (("ask_user", {"question": "Name?"}), "/dismiss", '{"error": "User input cancelled"}'),
        (("ask", {"schema": {"type": "integer"}}), "0", "0"),
        (("ask", {"schema": {"type": "object"}}), '{"a":1}', '{"a": 1}'),
        (("confirm", {}), "n", "false"),
        (("ship", {"order": "7"}), "result by van", "by van"),
        (("ship", {"order": "7"}), "error lost", '{"error": "lost"}'),
        (("flaky", {}), "retry", "sent"),
    ],
)
def test_every_kind_of_wait_can_be_settled_at_the_prompt(cli, call, reply, result):
    assert cli("run", CLERK, calls(call), stdin=f"{reply}\n")[:2] == (0, f"Results: {result}\n")


def test_yes_to_everything_does_not_repeat_a_call_in_doubt(cli):
    ran = cli("run", CLERK, calls(("flaky", {})), stdin="y\n" * 10)
    assert (ran.code, effects()) == (3, ["flaky"])
    assert "in doubt" in ran.err


def test_leaving_a_question_inside_a_tool_offers_only_commands_that_work(cli):
    ran = cli("run", CLERK, calls(("confirm", {})), "--run-id", "r")
    assert ran.code == 3
    assert ". confirm 1/2 halfway" in ran.err
    [record] = cli("pending", "--json").json
    assert record["kind"] == "in_doubt"
    assert record["id"] in ran.err.partition("To decide:")[2]


def test_a_sub_agents_approval_is_asked_before_and_after_a_restart(cli):
    prompt = calls(("clerk", {"prompt": calls(("pay", {"cents": 1}), ("pay", {"cents": 2}))}))
    assert cli("run", f"{SHOP}:boss", prompt, "--run-id", "r", stdin="y\n").code == 3
    cli("run", CLERK, "--resume", "r~c1").refused("resume the run r")
    assert cli("run", f"{SHOP}:both", "--resume", "r", stdin="y\n")[:2] == (
        0,
        "Results: Results: paid 1 paid 2\n",
    )


def test_json_prints_the_state_alone(cli):
    waiting = cli("run", CLERK, PAY, "--json", "--metadata", "user=ann", "--run-id", "r").json
    assert (waiting["status"], waiting["metadata"]) == ("awaiting_approval", {"user": "ann"})
    assert waiting["pending"][0]["reviewed_arguments"] == {"cents": 500, "memo": ""}
    assert cli("run", CLERK, "--resume", "r", "--json", stdin="y\n").json["output"] == "Results: paid 500"


def test_a_failed_run_exits_1_and_says_why(cli):
    ran = cli("run", f"{SHOP}:broken", "hello")
    assert ran.code == 1
    assert "failed: the script has 0 turns" in ran.err


def test_the_prompt_can_come_from_stdin(cli):
    assert "You said one\ntwo" in cli("run", CLERK, "-", stdin="one\ntwo").out


def test_nothing_that_is_printed_can_control_the_terminal(cli):
    waits = calls(
        ("pay", {"cents": 1, "memo": HOSTILE}),
        ("ask_user", {"question": HOSTILE, "choices": [HOSTILE]}),
        ("crash", {"text": HOSTILE}),
        (HOSTILE, {HOSTILE: 1}),
    )
    outcomes = [
        cli("run", CLERK, HOSTILE, "--run-id", "said"),
        cli("run", CLERK, waits, "--run-id", "r", "--metadata", f"k={HOSTILE}"),
        cli("pending"),
        cli("pending", "--json"),
        cli("deny", "approval_r_c1", "--by", HOSTILE, "--reason", HOSTILE),
        cli("cancel", "r", "--reason", HOSTILE),
        cli("show", "r"),
        cli("show", "said", "--follow"),
        cli("run", f"{HOSTILE}.py:agent", "hello"),
    ]
    for outcome in outcomes:
        assert (outcome.out + outcome.err).isascii()
        assert (outcome.out + outcome.err).replace("\n", "").isprintable()
        assert r"\u202e" in outcome.out + outcome.err
    assert outcomes[3].json[0]["reviewed_arguments"]["memo"] == HOSTILE


def test_the_arguments_that_are_shown_are_the_arguments_whole(cli):
    memo = f"größe 日本 \\n {HOSTILE}\n" + "x" * 5000
    shown = cli("run", CLERK, calls(("pay", {"cents": 1, "memo": memo}))).err
    pieces = shown.partition('"memo": ')[2].partition("\n  keys")[0].split("\n")
    assert "".join(json.loads(piece) for piece in pieces) == memo
    assert "größe 日本" in shown


def test_prose_keeps_its_lines_and_the_joiners_of_its_scripts(cli):
    text = "a\tb\nمی\u200cرود 👩\u200d💻"
    assert f"{text} x\\u200dy" in cli("run", CLERK, f"{text} x\u200dy").out


def test_an_agent_can_be_named_by_its_module_and_import_its_neighbours(cli):
    Path("neighbourly_shop.py").write_text(Path(SHOP).read_text())
    Path("json.py").write_text("from neighbourly_shop import clerk")
    assert cli("run", "neighbourly_shop:clerk", "hello").code == 0
    assert cli("run", "json.py:clerk", PAY, stdin="y\n").code == 0


def test_asyncio_tools_run_on_asyncio(cli):
    waiting = cli("run", CLERK, calls(("on_asyncio", {})), "--asyncio")
    assert cli(*printed_command(waiting, "run"), stdin="y\n")[:2] == (0, "Results: asyncio\n")


def test_model_replaces_the_agents_own(cli):
    with serve(["Paying now.", Call("pay", {"cents": 5})], "It is paid.") as server:
        waiting = cli("run", CLERK, "Pay", "--model", "openai:m", "--base-url", server.url)
        assert waiting[:2] == (3, "Paying now.\n")
        assert cli(*printed_command(waiting, "run"), stdin="y\n")[:2] == (0, "It is paid.\n")
    assert effects() == ["pay 5"]


def test_model_needs_no_python(cli):
    with serve("Hello.") as server:
        assert cli("run", "--model", "m", "--base-url", server.url, "Note: hi")[:2] == (0, "Hello.\n")
    assert server.requests[0].texts == ["Note: hi"]


def test_an_mcp_server_is_gated_with_no_python_and_across_a_restart(cli):
    Path("mcp.json").write_text(
        json.dumps({"mcpServers": {"till": {"command": sys.executable, "args": [TILL]}}})
    )
    with serve(Call("ring", {"cents": 5}), "Rung.") as server:
        waiting = cli("run", "--model", "m", "--base-url", server.url, "--mcp", "mcp.json", "Ring it up")
        assert (waiting.code, effects()) == (3, [])
        assert cli(*printed_command(waiting, "run"), stdin="y\n")[:2] == (0, "Rung.\n")
    assert effects() == ["ring 5"]


def test_a_resume_that_lacks_the_reviewed_tool_is_refused_and_keeps_the_approval(cli):
    cli("run", CLERK, PAY, "--run-id", "r")
    Path("bare.py").write_text("import actors\nclerk = actors.Agent('clerk')")
    cli("run", "bare.py:clerk", "--resume", "r").refused("call pay", "--mcp")
    cli("approve", "approval_r_c1")
    cli("run", "bare.py:clerk", "--resume", "r").refused("call pay", "--mcp")
    assert (cli("run", CLERK, "--resume", "r").code, effects()) == (0, ["pay 500"])


def test_an_image_in_a_result_is_named_and_not_spelt_out(cli):
    ran = cli("run", CLERK, calls(("look", {})))
    assert '< look "" [image]' in ran.err and "base64" not in ran.err


def test_it_tells_of_dropped_progress_and_of_what_a_tool_had_when_it_was_cut_off(cli):
    told = cli("run", CLERK, calls(("chatter", {}))).err
    assert ". chatter (some of its progress was missed)\n" in told
    assert '"so_far": "three lines"' in told
