import gc
import json
import subprocess
import sys
import weakref

import anyio
import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider, sampling
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes

import actors
from actors.messages import Image, Usage
from actors.models import Fallback
from actors.otel import Tracing
from actors.testing import ScriptedModel, ScriptedRemote, call
from tests.models.wire import Turn, serve


class Backend(SpanProcessor):
    """A real provider and what it has exported. `started` has the spans that are still in memory."""

    def __init__(self, **options):
        self.exporter, self.started = InMemorySpanExporter(), weakref.WeakSet()
        self.provider = TracerProvider(shutdown_on_exit=False, **options)
        self.provider.add_span_processor(self)
        self.provider.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.span = self.provider.get_tracer("host").start_as_current_span

    def on_start(self, span, parent_context=None):
        self.started.add(span)

    def open(self, *journal, opener=actors.open_runtime, content=False, **options):
        return opener(*journal, observer=Tracing(self.provider, content=content), **options)

    @property
    def spans(self):
        return self.exporter.get_finished_spans()

    def named(self, name):
        return [span for span in self.spans if span.name == name]

    def paths(self):
        """Each span as the names from its root down. A parent that was never exported is a KeyError."""
        by_id = {span.context.span_id: span for span in self.spans}
        assert len(by_id) == len(self.spans)

        def path(span):
            if span.parent is None:
                return span.name
            parent = by_id[span.parent.span_id]
            assert parent.context.trace_id == span.context.trace_id
            return f"{path(parent)} > {span.name}"

        return sorted(map(path, self.spans))

    def text(self):
        return "".join(span.to_json() for span in self.spans)


@pytest.fixture
def backend():
    return Backend()


@pytest.fixture(autouse=True)
def no_observer_fails(caplog):
    yield
    assert not [one for one in caplog.get_records("call") if "observer" in one.getMessage()]


@actors.tool(approval=True)
async def refund(order: str) -> str:
    """Refund an order."""
    return "secret result"


def support(model=ScriptedModel, **options):
    return actors.Agent(
        "support",
        model=model(call("refund", order="secret order"), "secret answer", **options),
        tools=[refund],
    )


async def approved(runtime, agent, **decision):
    run = await runtime.start(agent, "secret prompt")
    await runtime.approve(await anext(runtime.approvals()), **decision)
    return await run.wait()


WHOLE = [
    "invoke_agent support",
    "invoke_agent support > chat scripted",
    "invoke_agent support > chat scripted",
    "invoke_agent support > execute_tool refund",
    "invoke_agent support > wait approval refund",
]


async def test_a_run_its_model_calls_its_tool_call_and_its_wait_have_spans(backend):
    async with backend.open() as runtime:
        state = await approved(runtime, support(usage=Usage(10, 3, 4), cost_usd=0.25))
    assert backend.paths() == WHOLE
    chat, wait, tool, _, run = backend.spans
    common = {
        "gen_ai.agent.name": "support",
        "gen_ai.conversation.id": state.session_id,
        "actors.run.id": state.run_id,
    }
    assert chat.kind is trace.SpanKind.CLIENT
    assert dict(chat.attributes) == common | {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "ScriptedModel",
        "gen_ai.request.model": "scripted",
        "gen_ai.usage.input_tokens": 10,
        "gen_ai.usage.output_tokens": 3,
        "gen_ai.usage.cache_read.input_tokens": 4,
        "gen_ai.usage.cache_write.input_tokens": 0,
        "actors.cost_usd": 0.25,
    }
    assert (tool.attributes["gen_ai.tool.name"], tool.attributes["gen_ai.tool.call.id"]) == ("refund", "c1")
    assert wait.attributes["actors.wait.outcome"] == "approved"
    assert (run.attributes["gen_ai.usage.input_tokens"], run.attributes["actors.run.status"]) == (
        20,
        "completed",
    )
    assert all(span.status.is_ok for span in backend.spans)


@pytest.mark.parametrize("opener", [actors.open_runtime, actors.aio.open_runtime], ids=["trio", "asyncio"])
@pytest.mark.parametrize("in_thread", [False, True])
def test_the_hosts_span_is_above_the_run_and_a_tools_spans_are_below_it(backend, opener, in_thread):
    def query():
        with backend.span("query"):
            pass
        trace.get_current_span().set_attribute("shop.rows", 1)

    async def awaited():
        await anyio.sleep(0)
        query()

    agent = actors.Agent("host", tools=[actors.tool(query if in_thread else awaited, name="look")])

    async def main():
        with backend.span("server"):
            async with backend.open(opener=opener) as runtime:
                with backend.span("request"):
                    await runtime.call_tools(agent, [call("look")])

    anyio.run(main, backend="trio" if opener is actors.open_runtime else "asyncio")
    assert backend.paths()[-1] == "server > request > invoke_agent host > execute_tool look > query"
    assert backend.named("execute_tool look")[0].attributes["shop.rows"] == 1


async def test_one_trace_goes_across_a_restart_and_a_decision_elsewhere(backend, tmp_path):
    journal, agent = tmp_path / "runs.db", support()
    async with backend.open(journal) as runtime:
        with backend.span("request"):
            await runtime.start(agent, "go", run_id="r")
    async with backend.open(journal, claim="none") as runtime:
        approval = await runtime.approve(await anext(runtime.approvals()))
    async with backend.open(journal, agents=[agent]) as runtime:
        await (await runtime.get("r")).wait()
    assert backend.paths() == ["request", *(f"request > {path}" for path in WHOLE)]
    [run], [wait] = backend.named("invoke_agent support"), backend.named("wait approval refund")
    stored = approval.trace_context
    assert (int(stored.trace_id, 16), int(stored.span_id, 16)) == (run.context.trace_id, run.context.span_id)
    assert wait.start_time / 1e9 == pytest.approx(approval.created_at.timestamp(), abs=1e-4)
    assert wait.end_time / 1e9 == pytest.approx(approval.updated_at.timestamp(), abs=2e-3)
    assert run.start_time <= wait.start_time < wait.end_time <= run.end_time


async def test_a_run_that_was_started_untraced_gets_a_trace_of_its_own(backend, tmp_path):
    async with actors.open_runtime(tmp_path / "runs.db", claim="none") as runtime:
        await runtime.start(support(), "go", run_id="r")
    async with backend.open(tmp_path / "runs.db", agents=[support()]) as runtime:
        await runtime.approve(await anext(runtime.approvals()))
        await (await runtime.get("r")).wait()
    assert backend.paths() == WHOLE


async def test_sub_agents_nest_in_their_parents_trace(backend):
    boss = actors.Agent(
        "boss", model=ScriptedModel(call("support", prompt="go"), "ok"), tools=[support().as_tool()]
    )
    async with backend.open() as runtime:
        await approved(runtime, boss)
    below = ["chat scripted", "chat scripted", *WHOLE]
    assert backend.paths() == ["invoke_agent boss", *(f"invoke_agent boss > {path}" for path in below)]


async def test_a_fork_has_its_own_span_and_repeats_none(backend):
    async with backend.open() as runtime:
        state = await approved(runtime, support())
        events = await (await runtime.get(state.run_id)).history()
        result = next(event for event in events if event.kind == "tool_completed")
        await (await runtime.fork(state.run_id, at=result.seq)).wait()
    assert backend.paths() == sorted(WHOLE + WHOLE[:2])


async def suspend():
    return actors.NeedsResult({})


@pytest.mark.parametrize("model", [ScriptedModel, ScriptedRemote])
async def test_a_sleeping_run_holds_no_span(backend, model):
    tools = [refund, actors.tool(suspend), actors.tool(lambda: 1, name="quick")]
    agent = actors.Agent(
        "a", model=model([call("refund", order="1"), call("suspend"), call("quick")]), tools=tools
    )
    observer = Tracing(backend.provider)
    async with actors.open_runtime(observer=observer) as runtime:
        await (await runtime.start(agent, "go")).settle()
    gc.collect()
    assert backend.named("execute_tool suspend") and not backend.started


@pytest.mark.parametrize("rate", [0, 1])
async def test_the_starters_sampling_decision_holds_after_a_restart(rate, tmp_path):
    first, second = (Backend(sampler=sampling.ParentBasedTraceIdRatio(each)) for each in (rate, 1 - rate))
    async with first.open(tmp_path / "runs.db", claim="none") as runtime:
        await runtime.start(support(), "go", run_id="r")
    async with second.open(tmp_path / "runs.db", agents=[support()]) as runtime:
        await runtime.approve(await anext(runtime.approvals()))
        await (await runtime.get("r")).wait()
    assert second.paths() == WHOLE * rate


async def test_content_is_off_by_default(backend):
    async with backend.open() as runtime:
        await approved(runtime, support(), by="secret person", reason="secret reason")
    assert backend.spans and "secret" not in backend.text()


async def test_content_is_recorded_on_request_under_the_conventions_names(backend):
    async with backend.open(content=True) as runtime:
        await approved(runtime, support(), by="ops", arguments={"order": "edited"})
    _, wait, tool, chat, run = (span.attributes for span in backend.spans)
    assert json.loads(tool["gen_ai.tool.call.arguments"]) == {"order": "edited"}
    assert (tool["gen_ai.tool.call.result"], wait["actors.wait.decided_by"]) == ("secret result", "ops")
    said = json.loads(chat["gen_ai.input.messages"])
    assert [(one["role"], one["parts"][0]["type"]) for one in said] == [
        ("user", "text"),
        ("assistant", "tool_call"),
        ("tool", "tool_call_response"),
    ]
    answer = [
        {
            "role": "assistant",
            "parts": [{"type": "text", "content": "secret answer"}],
            "finish_reason": "stop",
        }
    ]
    assert json.loads(chat["gen_ai.output.messages"]) == json.loads(run["gen_ai.output.messages"]) == answer
    used = {name for span in backend.spans for name in span.attributes if name.startswith("gen_ai.")}
    # The conventions renamed this one after they left the package, which has no constant for it.
    used.remove("gen_ai.usage.cache_write.input_tokens")
    assert used <= {value for name, value in vars(gen_ai_attributes).items() if name.startswith("GEN_AI")}


async def test_the_images_of_a_result_are_marked_without_their_data(backend):
    look = actors.tool(lambda: ["Home", Image.from_bytes(b"pixels")], name="look")
    async with backend.open(content=True) as runtime:
        await runtime.run(actors.Agent("a", model=ScriptedModel(call("look"), "Seen."), tools=[look]), "go")
    _, tool, chat, _ = (span.attributes for span in backend.spans)
    assert tool["gen_ai.tool.call.result"] == "Home [image]"
    assert json.loads(chat["gen_ai.input.messages"])[-1]["parts"][1:] == [{"type": "image"}]
    assert "base64" not in backend.text()


def breaks(text, state):
    raise ValueError(text)


@pytest.mark.parametrize("model", [ScriptedModel, ScriptedRemote])
@pytest.mark.parametrize(
    "guardrail", [lambda *_: actors.Halt("no"), lambda *_: actors.Replace("sorry"), breaks]
)
async def test_withheld_text_is_not_traced_even_with_content(backend, guardrail, model):
    async with backend.open(content=True) as runtime:
        await runtime.run(actors.Agent("a", model=model("withheld"), guardrails=[guardrail]), "prompt")
    assert "prompt" in backend.text() and "withheld" not in backend.text()


async def test_failures_are_marked_by_type_and_never_by_an_exceptions_text(backend):
    def broken():
        raise KeyError("secret")

    def down(request):
        raise actors.abc.ModelError("secret")

    first = ScriptedModel(down)
    first.name = "down"
    agent = actors.Agent(
        "a", model=Fallback(first, ScriptedModel(call("broken"), down)), tools=[actors.tool(broken)]
    )
    async with backend.open() as runtime:
        await runtime.run(agent, "go")
    assert [
        (span.name, span.attributes["error.type"]) for span in backend.spans if not span.status.is_ok
    ] == [
        ("chat down", "ModelError"),
        ("execute_tool broken", "KeyError"),
        ("chat down", "ModelError"),
        ("chat scripted", "ModelError"),
        ("invoke_agent a", "model_error"),
    ]
    assert "secret" not in backend.text()


async def test_a_cancel_ends_every_span(backend):
    async def ask(ctx: actors.ToolContext):
        await ctx.ask("Sure?")

    async with backend.open() as runtime:
        run = await runtime.start_tools(actors.Agent("a", tools=[actors.tool(ask)]), [call("ask")])
        await anext(runtime.questions())
        await run.cancel()
    wait, tool, run = (span.attributes for span in backend.spans)
    assert wait["actors.wait.outcome"] == tool["error.type"] == run["actors.run.status"] == "cancelled"


async def test_an_adapter_is_named_as_the_conventions_name_its_provider(backend):
    with serve(Turn("hi")) as server:
        async with backend.open() as runtime:
            assert (await runtime.run(actors.Agent("a", model=server.model()), "go")).output == "hi"
    assert backend.named("chat some-model")[0].attributes["gen_ai.provider.name"] == "openai"


async def test_with_no_provider_set_nothing_is_traced_or_stored():
    async with actors.open_runtime(observer=Tracing(trace.NoOpTracerProvider())) as runtime:
        assert (await approved(runtime, support())).trace_context.is_empty


def test_a_missing_sdk_names_the_cure():
    code = "import sys; sys.modules['opentelemetry'] = None; import actors.otel"
    said = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert said.splitlines()[-1].endswith("pip install 'trio-actors[otel]'")


async def test_a_background_timer_and_the_run_that_its_outcome_starts_stay_in_the_trace(
    backend, autojump_clock
):
    @actors.tool(effect="read", background=True)
    async def remind() -> actors.NeedsTime:
        """Come back in a day."""
        return actors.NeedsTime(after=86_400)

    model = ScriptedModel(lambda request: call("remind") if request.messages[-1].text == "Go" else "Done.")
    async with backend.open(content=True) as runtime:
        ends = runtime.events(kinds="run_completed")
        await runtime.run(actors.Agent("a", model=model, tools=[remind]), "Go")
        for _ in range(3):
            await anext(ends)
    below = ["", "", " > chat scripted", " > execute_tool remind", " > wait timer remind"]
    own = ["invoke_agent a", *["invoke_agent a > chat scripted"] * 2]
    assert backend.paths() == [*own, *(f"invoke_agent a > invoke_agent a{rest}" for rest in below)]
    marked = sorted(span.name for span in backend.spans if span.attributes.get("actors.run.background"))
    assert marked == ["execute_tool remind", "invoke_agent a", "wait timer remind"]
    [wait], news = backend.named("wait timer remind"), backend.named("invoke_agent a")[-1]
    assert round((wait.end_time - wait.start_time) / 1e9) == 86_400
    assert json.loads(news.attributes["gen_ai.input.messages"])[0]["role"] == "tool"


async def test_a_summarys_model_call_has_a_span_with_its_usage(backend):
    writer = ScriptedModel("secret summary", usage=Usage(input_tokens=70, output_tokens=7))
    model = ScriptedModel("Hello.", usage=Usage(input_tokens=1, output_tokens=1))
    agent = actors.Agent("a", model=model, compact=actors.Summarize(past=10, keep=1, model=writer))
    async with backend.open() as runtime:
        for _ in range(2):
            await runtime.run(agent, "Hello " * 20, session="s")
    spent = [
        (span.attributes.get("actors.summary", False), span.attributes["gen_ai.usage.input_tokens"])
        for span in backend.spans[-3:]
    ]
    assert spent == [(True, 70), (False, 1), (False, 71)]
    assert "secret" not in backend.text()
