import functools
import logging
import socket
import subprocess
import sys
import time
import traceback
from pathlib import Path

import pytest
import trio

import actors
from actors.journals import PostgresJournal, locate
from actors.testing import JOURNAL_CHECKS, ScriptedModel, call, cancel_sweep, check_journal, crash_sweep
from tests.postgres import fresh_url, shared_server, unmade_url
from tests.runtime.kit import Bank, contents

NEVER = 1e9


@pytest.fixture
def url():
    return unmade_url()


@pytest.fixture
def server():
    return shared_server()


def schema_of(url):
    return url.rpartition("=")[2]


async def failure_to_open(journal):
    with pytest.raises(actors.JournalError) as caught:
        async with actors.open_runtime(journal):
            pass
    return caught.value


@pytest.mark.parametrize("check", JOURNAL_CHECKS)
async def test_it_conforms_by_notifications_alone(check):
    with fresh_url() as url:
        await check_journal(lambda: PostgresJournal(url, poll_interval=NEVER), only=check)


@pytest.mark.parametrize(
    "sweep", [functools.partial(crash_sweep, crashes=1), cancel_sweep], ids=["crash", "cancel"]
)
async def test_the_promises_hold_wherever_a_run_is_cut_off(sweep, server):
    @actors.tool(approval=True)
    async def pay(ctx: actors.ToolContext) -> str:
        ctx.deps.append("paid")
        return "paid"

    agent = actors.Agent("shop", model=ScriptedModel(call("pay"), "Done"), tools=[pay])
    trials = await sweep(agent, "Pay", journal=unmade_url, setup=list)
    assert len(trials) >= 10
    assert {len(trial.deps) for trial in trials} == {0, 1}


async def test_nul_and_lone_surrogates_come_back(url):
    text = "a\0b\ud800c\udfff😀"

    @actors.tool(approval=True)
    async def echo(said: str) -> str:
        return said

    agent = actors.Agent("echo", model=ScriptedModel(call("echo", said=text), text), tools=[echo])
    async with actors.open_runtime(url) as runtime:
        run = await runtime.start(agent, text, metadata={text: text})
        await run.settle()
    async with actors.open_runtime(url, agents=[agent]) as runtime:
        [approval] = await runtime.pending()
        assert approval.reviewed_arguments == {"said": text}
        await runtime.approve(approval)
        state = await (await runtime.get(run.id)).wait()
        assert (state.output, contents(state)) == (text, [text])
        assert [one.metadata for one in await runtime.runs(metadata={text: text})] == [{text: text}]
        with pytest.raises(actors.NotFound):
            await runtime.get(run.id + "\0")


async def test_many_may_make_the_schema_at_once(url, server):
    async def start(number):
        async with actors.open_runtime(url) as runtime:
            await runtime.run(actors.Agent(f"a{number}", model=ScriptedModel("hi")), "hello")

    async with trio.open_nursery() as nursery:
        for number in range(8):
            nursery.start_soon(start, number)
    counts = f"SELECT (SELECT count(*) FROM {schema_of(url)}.runs), count(*) FROM {schema_of(url)}.counter"
    assert server.sql(counts) == [(8, 1)]


async def test_each_schema_is_a_journal_of_its_own(url):
    async with actors.open_runtime(url.replace("postgresql:", "postgres:")) as runtime:
        await runtime.run(Bank().agent(), "hello")
    for journal, runs in (unmade_url(), 0), (PostgresJournal(unmade_url(), schema=schema_of(url)), 1):
        async with actors.open_runtime(journal) as runtime:
            assert len(await runtime.runs()) == runs


async def test_a_role_needs_only_a_schema_that_it_owns(url, server):
    server.sql("CREATE ROLE modest LOGIN PASSWORD 'p@ss/w?rd'")
    url = url.replace(f"actors:{server.password}", "modest:p%40ss%2Fw%3Frd")
    assert "grant the role CREATE" in str(await failure_to_open(url))
    server.sql(f"CREATE SCHEMA {schema_of(url)} AUTHORIZATION modest")
    async with actors.open_runtime(url) as runtime:
        assert (await runtime.run(Bank().agent(), "hello")).output == "done"


async def test_nothing_is_made_with_create_false(url, server):
    assert "there is no journal at" in str(await failure_to_open(locate(url, create=False)))
    assert not server.sql("SELECT 1 FROM pg_namespace WHERE nspname = %s", [schema_of(url)])


async def test_a_later_format_is_refused(url, server):
    async with actors.open_runtime(url):
        server.sql(f"UPDATE {schema_of(url)}.actors_format SET version = 99")
    assert "has format 99" in str(await failure_to_open(url))


async def test_a_schema_with_other_tables_is_left_alone(url, server):
    server.sql(f"CREATE SCHEMA {schema_of(url)} CREATE TABLE orders (id int)")
    assert "is not a journal" in str(await failure_to_open(url))
    assert server.sql("SELECT tablename FROM pg_tables WHERE schemaname = %s", [schema_of(url)]) == [
        ("orders",)
    ]


@pytest.mark.parametrize("schema", ["", "Upper", 'a"b', "a;b", "1a", "pg_a", "a" * 64])
def test_a_schemas_name_is_plain(schema, url):
    with pytest.raises(actors.JournalError, match="schema is named by"):
        PostgresJournal(url, schema=schema)


@pytest.mark.parametrize(
    "form",
    [
        "postgresql://actors:hunter2@{server}/postgres",
        "postgres://actors:hunter2@{closed}/postgres",
        "postgresql://{server}/postgres?user=actors&password=hunter2",
        "postgresql://actors:hunter2@{server}/postgres?nonsense=1",
        "postgresql://actors:hunter2@{server}/postgres?sslmode=nonsense",
        "postgresql://actors:hunter2@{server}/postgres?connect_timeout=soon",
        "postgresql://actors:a@hunter2@{server}/postgres",
        "postgresql://actors:hunter2/hunter2@{server}/postgres",
        "postgresql://actors:hunter2?hunter2@{server}/postgres",
        "postgresql://actors:hunter2%zz@{server}/postgres",
        "postgresql://actors:hunter2%ff@{server}/postgres",
        "postgresql://actors:hunter2\0@{server}/postgres",
        "postgresql://actors:hunter2\ud800@{server}/postgres",
        "postgresql://actors:hunter2@[::1/postgres",
        "postgresql://127.0.0.1:hunter2",
        "postgresql://{server}/postgres?password=a&hunter2",
        "postgresql://{server}/postgres&password=hunter2",
        "postgresql+psycopg://actors:hunter2@{server}/postgres",
        " postgresql://actors:hunter2@{server}/postgres",
        "host=127.0.0.1 password=hunter2",
        b"postgresql://actors:hunter2@nowhere/postgres",
        Path("postgresql://actors:hunter2@nowhere/postgres"),
    ],
    ids=ascii,
)
async def test_no_error_or_log_shows_the_password(form, server, caplog, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.DEBUG)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        ports = {"server": server.port, "closed": closed.getsockname()[1]}
        places = {name: f"127.0.0.1:{port}" for name, port in ports.items()}
        error = await failure_to_open(form.format(**places) if isinstance(form, str) else form)
    assert "hunter2" not in "".join(traceback.format_exception(error)) + repr(error.__context__) + caplog.text
    assert not list(tmp_path.iterdir())


def test_its_repr_names_the_place_but_not_the_password(url, server):
    place = f"postgresql://127.0.0.1:{server.port}/postgres?schema={schema_of(url)}"
    assert repr(locate(url)) == f"PostgresJournal({place!r})"
    assert server.password not in repr(vars(locate(url)))


def test_without_psycopg_the_error_names_the_cure(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(actors.JournalError, match=r"pip install 'trio-actors\[postgres\]'$"):
        locate("postgresql:///runs")


async def test_time_is_the_servers_whatever_this_machine_says(url, monkeypatch):
    true_time = time.time
    monkeypatch.setattr(time, "time", lambda: true_time() + 86_400)
    async with locate(url).connect(lease=30) as connection:
        assert abs(connection.now() - true_time()) < 60


async def test_export_and_import_move_a_waiting_run_from_sqlite(url, tmp_path):
    bank = Bank()
    agent = bank.agent(call("pay", cents=5))
    async with actors.open_runtime(tmp_path / "runs.db") as runtime:
        run = await runtime.start(agent, "a\0b")
        await run.settle()
        before = await run.history()
    for words in (
        ["export", "all.jsonl", "--journal", "runs.db"],
        ["import", "all.jsonl", "--journal", url],
        ["check", "--journal", url],
    ):
        subprocess.run([sys.executable, "-m", "actors", *words], cwd=tmp_path, check=True)
    async with actors.open_runtime(url, agents=[agent]) as runtime:
        moved = await runtime.get(run.id)
        assert await moved.history() == before
        await runtime.approve(*await runtime.pending())
        assert ((await moved.wait()).output, bank.paid) == ("done", [5])
