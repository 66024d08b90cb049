"""Whatever is public must work for ever, so a name comes or goes only by a change to this list."""

import importlib
import inspect
import pkgutil
import subprocess
import sys

import pytest

import actors
from tests.outside import ROOT

PUBLIC = {
    "actors": """
        ActorsError Agent Allow AlreadyDecided Budget CallStatus Cursor Deny Grant Halt InvalidArguments
        JournalError LimitExceeded Limits NeedsApproval NeedsInput NeedsResult NotFound OutcomeUnknown Page
        Policy Replace ResumeMode Run RunState RunSummary Runtime SessionBusy StaleRevision Status Tool
        ToolContext ToolError ask_user open_runtime tool NeedsTime Spent Summarize background_calls Counts Histogram
        Approver Approvers NotAllowed StillWaiting
    """,
    "actors.abc": """
        ANY_LENGTH Append Commit Connection Due EventRow Fence Filter Host Journal Lease Model ModelError Need Observer
        Outcome RemoteAction RemoteLoop RemoteStep Reply Request ResultsMissing RunRow ToolSpec Toolset WaitRow
        AuditFilter AuditRow Figures Voter
    """,
    "actors.aio": "open_runtime run_trio",
    "actors.cli": "main",
    "actors.events": """
        ApprovalDecided ApprovalRequested BudgetExceeded CancelRequested ChannelClosed Event FinishRejected
        InputDecided InputRequested MessageSent MessagesDelivered ModelCalled ModelFailed RecordAmended
        ResultDecided ResultRequested ResultSubmitted RunAdmitted RunAdopted RunCancelled RunCompleted
        RunEnded RunFailed RunForked RunRecovered RunStarted SessionOpened StopRequested ToolCompleted
        ToolDenied ToolHeld ToolInterrupted ToolStarted TurnAdvanced TurnClosed TurnRequested TurnStarted
        WaitClosed WaitOpened dump load HistoryCompacted OutcomeArrived TimerEnded TimerSet ToolDetached
        ApprovalUpheld ToolPaused RecordEscalated VoteCast WaitChanged
    """,
    "actors.gates": "BaseGate Halted Resumable",
    "actors.gates.langchain": "Gate",
    "actors.gates.openai_agents": "Gate",
    "actors.gates.pydantic_ai": "Gate",
    "actors.gateway": "",
    "actors.http": "Action Authorize Token Users app serve",
    "actors.journals": """
        MemoryJournal PostgresJournal Problem Report SQLiteJournal check export_sessions import_sessions
        locate prune
    """,
    "actors.mcp": "from_file http stdio",
    "actors.messages": """
        Image Message Progress Reasoning ReasoningDelta Text TextDelta TextReset ToolCall ToolResult Usage
        dump from_openai BackgroundResult SubAgentText
    """,
    "actors.models": "Anthropic Fallback OpenAI Price from_name",
    "actors.notify": "Receiver announcing",
    "actors.otel": "Tracing",
    "actors.records": """
        AuditEntry ApprovalDecision ApprovalRecord ApprovalStatus DeferredToolRecord DeferredToolRequest
        DeferredToolRequests DeferredToolResult DeferredToolResults ExecutionStatus InputRecord InputStatus
        Record TimerRecord ToolApprovalDecision ToolReturnRecordInput TraceContext Vote dump load
        RecordChange
    """,
    "actors.remote": "OpenAIAgents",
    "actors.testing": """
        Blocker JOURNAL_CHECKS Latency LoadReport ScriptedModel ScriptedRemote SweepResult Trial assert_promises
        call cancel_points cancel_sweep check_journal crash_sweep load tool_context tool_results
    """,
}
# Each is the home of one name of `actors.journals`.
HOMES = {"actors.journals.memory", "actors.journals.postgres", "actors.journals.sqlite"}
# Type aliases and constants, which cannot hold a docstring.
VALUES = {"Action", "Authorize", "JOURNAL_CHECKS", "Record"}
EXTRAS = (
    "ag_ui anthropic genai_prices httpx2 hypercorn jsonyx mcp openai opentelemetry psutil psycopg pydantic "
    "apprise cel platformdirs prometheus_client requests standardwebhooks pytest starlette"
)


def loaded_by(program):
    """The top-level modules that a new interpreter has once it has run `program`."""
    command = [sys.executable, "-c", f"{program}; import sys; print(*sys.modules)"]
    return {name.partition(".")[0] for name in subprocess.check_output(command, cwd=ROOT, text=True).split()}


def test_every_public_module_is_listed():
    found = {module.name for module in pkgutil.walk_packages(actors.__path__, "actors.")}
    assert {"actors"} | {name for name in found if "._" not in name} == PUBLIC.keys() | HOMES


@pytest.mark.parametrize("name", PUBLIC)
def test_a_module_offers_the_listed_names_and_no_others(name):
    module, listed = importlib.import_module(name), sorted(PUBLIC[name].split())
    assert sorted(module.__all__) == listed
    offered = [one for one in dir(module) if one[0] != "_" and not inspect.ismodule(getattr(module, one))]
    assert sorted(offered) == listed


@pytest.mark.parametrize("name", PUBLIC)
def test_a_module_and_each_of_its_names_has_a_docstring(name):
    module = importlib.import_module(name)
    assert module.__doc__
    assert [one for one in set(PUBLIC[name].split()) - VALUES if not getattr(module, one).__doc__] == []


def test_a_misspelt_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="Agnet"):
        _ = actors.Agnet


def test_importing_actors_loads_neither_trio_nor_an_extra():
    loaded = loaded_by("import actors")
    assert "actors" in loaded
    assert not loaded & {"trio", "anyio", "asyncio", *EXTRAS.split()}


def test_a_star_import_loads_no_extra():
    assert not loaded_by("from actors import *; Agent, open_runtime") & set(EXTRAS.split())


def test_an_extra_is_not_loaded_until_it_is_used():
    modules = ", ".join(
        name for name in PUBLIC if not name.startswith(("actors.gates.", "actors.http", "actors.otel"))
    )
    made = "actors.models.OpenAI('m'), actors.remote.OpenAIAgents('m'), actors.mcp.stdio('server')"
    assert not loaded_by(f"import {modules}; actors.open_runtime, {made}") & set(EXTRAS.split())
