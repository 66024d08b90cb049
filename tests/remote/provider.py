"""The sessions and turns behind `AgentsServer`, and the moves that its script is made of."""

import itertools
import json
import queue
import re

import attrs

from actors.messages import ToolCall

#: What one step of the script is billed: input, cached input and output tokens.
INPUT_TOKENS, CACHED_TOKENS, OUTPUT_TOKENS = 100, 40, 10
ENDED = ("completed", "failed", "cancelled")
ids = itertools.count(1)


@attrs.frozen
class Mcp:
    """The provider calls a tool of an MCP server, after asking if `approval` is set."""

    server: str
    name: str
    arguments: dict = attrs.field(factory=dict)
    approval: bool = True


@attrs.frozen
class WebSearch:
    """The provider runs a hosted tool."""


@attrs.frozen
class BrowserAccess:
    """The turn waits for a computer-use approval."""


@attrs.frozen
class Fail:
    """The turn fails."""

    code: str = "server_error"
    message: str = "The model service broke."


@attrs.frozen
class Silence:
    """The turn stays in progress until it is cancelled."""


class Refusal(Exception):
    """An HTTP error."""

    def __init__(self, status, message, code="invalid_request_error", headers=None):
        self.status, self.headers = status, headers or {}
        self.body = {
            "error": {"message": message, "type": "invalid_request_error", "code": code, "param": None}
        }


class Turn:
    """`results` has each action's id, with the list of the input events that were accepted for it."""

    def __init__(self, session, messages):
        self.id = f"turn_{next(ids)}"
        self.session = session
        self.input = messages
        self.status = "queued"
        self.error = None
        self.steps = 0
        self.items = []
        self.pending = {}
        self.results = {}
        self.mcp_calls_run = []
        self.moves = self._play()
        for message in messages:
            self.items.append(
                self._item("message", role="user", content=message["content"], status="completed")
            )

    @property
    def prompt(self):
        return "\n".join(part.get("text", "") for message in self.input for part in message["content"])

    @property
    def outputs(self):
        """What the model was told of each action: the output, the error or the decision."""
        events = [event for events in self.results.values() for event in events]
        return [
            e["response"]["decision"] if "response" in e else e.get("output", e.get("error")) for e in events
        ]

    def wire(self):
        usage = {
            "input_tokens": INPUT_TOKENS * self.steps,
            "input_tokens_details": {"cached_tokens": CACHED_TOKENS * self.steps},
            "output_tokens": OUTPUT_TOKENS * self.steps,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": (INPUT_TOKENS + OUTPUT_TOKENS) * self.steps,
        }
        return {
            "id": self.id,
            "object": "agent.session.turn",
            "agent_id": "agent_1",
            "session_id": self.session.id,
            "created_at": 1,
            "status": self.status,
            "error": self.error,
            "subagent_id": None,
            "usage": usage if self.session.server.reports_usage else None,
        }

    def end(self, status):
        self.status, self.pending = status, {}
        for item in self.items:
            if item["status"] == "in_progress":
                item["status"] = "incomplete"
        self.session.publish(self._event(status, turn=self.wire()))
        self.session.publish(self.session.event("idle"))

    def _item(self, kind, **fields):
        return {
            "id": f"item_{next(ids)}",
            "type": kind,
            "turn_id": self.id,
            "status": "in_progress",
            **fields,
        }

    def _event(self, kind, **fields):
        return {
            "type": f"agent.session.turn.{kind}",
            "session_id": self.session.id,
            "turn_id": self.id,
            **fields,
        }

    def _add(self, item):
        self.items.append(item)
        return self._event("item.added", item=item, output_index=len(self.items) - 1)

    def _done(self, item, status="completed"):
        item["status"] = status
        return self._event("item.done", item=item, output_index=self.items.index(item))

    def _play(self):
        """Yields each event once its change is made, and None while the turn waits."""
        self.status = "in_progress"
        yield self._event("in_progress", turn=self.wire())
        for step in self.session.server.script:
            step = step(self) if callable(step) else step
            moves = step if isinstance(step, list) else [step]
            self.steps += 1
            asked = []
            for index, move in enumerate(moves):
                last = index == len(moves) - 1 and not asked
                yield from self._make(move, asked, "final_answer" if last else "commentary")
            if asked:
                yield from self._wait(asked)
            elif isinstance(moves[-1], str):
                break
        self.end("completed")

    def _make(self, move, asked, phase):
        match move:
            case str():
                yield from self._write(move, phase)
            case ToolCall():
                call = {
                    "call_id": move.id or f"call_{next(ids)}",
                    "name": move.name,
                    "arguments": move.arguments,
                }
                item = self._item("function_call", **call)
                asked.append((call["call_id"], {"type": "function_call", **call}, item))
                yield self._add(item)
            case Mcp():
                yield from self._call_mcp(move, asked)
            case WebSearch():
                yield self._add(item := self._item("web_search_call"))
                yield self._done(item)
            case BrowserAccess():
                request = {"type": "browser_origin_access", "origin": "https://example.com"}
                action = {"type": "computer_use_approval_request", "request_id": "browse", "request": request}
                asked.append(("browse", action, None))
            case Fail():
                self.error = attrs.asdict(move)
                self.end("failed")
                yield None
            case Silence():
                yield from itertools.repeat(None)

    def _write(self, text, phase):
        item = self._item("message", role="assistant", phase=phase, content=[])
        yield self._add(item)
        item["content"] = [part := {"type": "output_text", "text": ""}]
        place = {"item_id": item["id"], "output_index": len(self.items) - 1, "content_index": 0}
        for word in re.findall(r"\S+\s*|\s+", text):
            part["text"] += word
            yield self._event("output_text.delta", delta=word, **place)
        yield self._event("output_text.done", text=text, **place)
        yield self._done(item)

    def _call_mcp(self, move, asked):
        call = {"server_label": move.server, "name": move.name, "arguments": move.arguments}
        yield self._add(item := self._item("mcp_call", **call, output=None, error=None))
        if move.approval:
            request = {"type": "mcp_tool_call", "message": f"Allow {move.name}?", **call}
            action = {
                "type": "mcp_approval_request",
                "request_id": f"request_{next(ids)}",
                "request": request,
            }
            asked.append((action["request_id"], action, item))
        else:
            self.mcp_calls_run.append(move.name)
            yield self._done(item)

    def _wait(self, asked):
        self.status = "waiting"
        self.pending = {name: {**action, "turn_id": self.id} for name, action, _ in asked}
        self.results.update({name: [] for name in self.pending})
        self.session.server.past_actions.extend(self.pending.values())
        yield self.session.event("requires_action")
        while self.pending:
            yield None
        yield self.session.event("in_progress")
        for name, _, item in asked:
            result = self.results[name][0]
            if item["type"] == "function_call":
                told = {"output": result.get("output"), "error": result.get("error"), "status": "completed"}
                yield self._add(self._item("function_call_output", call_id=name, **told))
                yield self._done(item)
            elif result["response"]["decision"] == "approve":
                self.mcp_calls_run.append(item["name"])
                yield self._done(item)
            else:
                yield self._done(item, "failed")


class Session:
    """`setup` is the body that created it."""

    def __init__(self, server, setup):
        self.id = f"sess_{next(ids)}"
        self.server = server
        self.setup = setup
        self.metadata = setup.get("metadata") or {}
        self.turns = []
        self.keys = {}
        self.streams = []
        self.newly_followed = False
        self.expired = False
        self.halted = None

    @property
    def active(self):
        return next((turn for turn in self.turns if turn.status not in ENDED), None)

    def wire(self):
        turn, server = self.active, self.server
        actions = list(turn.pending.values()) if turn else []
        status = self.halted or ("requires_action" if actions else "in_progress" if turn else "idle")
        if server.repeats_actions and turn:
            actions += [action for action in server.past_actions if action["turn_id"] == turn.id]
        if server.shows_old_actions and turn:
            actions += [action for action in server.past_actions if action["turn_id"] != turn.id]
        return {
            "id": self.id,
            "object": "agent.session",
            "agent": self._agent(),
            "created_at": 1,
            "last_active_at": 1,
            "environment": {"type": "none"},
            "error": "The sandbox was lost." if self.halted == "failed" else None,
            "metadata": self.metadata,
            "required_actions": actions,
            "spend_control": {},
            "status": status,
            "vault_ids": [],
        }

    def _agent(self):
        agent = self.setup["agent"]
        functions = [tool for tool in agent.get("tools") or () if tool["type"] == "function"]
        return {
            "id": "agent_1",
            "model": agent["model"],
            "instructions": agent.get("instructions"),
            "multi_agent": {"enabled": False},
            "reasoning": {},
            "service_tier": "auto",
            "text": {"format": {"type": "text"}, "verbosity": "medium", **(agent.get("text") or {})},
            "tools": [{"defer_loading": False, **tool} for tool in functions],
        }

    def event(self, kind):
        return {"type": f"agent.session.{kind}", "session": self.wire()}

    def publish(self, event):
        data = json.dumps({**event, "event_id": f"event_{next(ids)}"})
        for stream in self.streams:
            for _ in range(2 if self.server.repeats_events else 1):
                stream.put(data)

    def subscribe(self):
        self.streams.append(stream := queue.SimpleQueue())
        self.newly_followed = True
        return stream

    def disconnect(self, how):
        """End every stream: `"close"` does it properly, and `"break"` in mid-body."""
        for stream in self.streams:
            stream.put(how)
        self.streams = []

    def advance(self, limit=None):
        """Play the active turn until it waits or ends, or for `limit` events."""
        turn = self.active
        for event in itertools.islice(turn.moves if turn and not self.halted else (), limit):
            if event is None:
                break
            self.publish(event)

    def accept(self, event):
        match event["type"].removeprefix("agent.session.input."):
            case "message":
                self._begin(event["input"])
            case "cancel" if self.active:
                self.active.end("cancelled")
            case "tool_result":
                self._answer(event["turn_id"], event["call_id"], event)
            case "mcp_approval_request_result":
                self._answer(self.turns[-1].id, event["request_id"], event)

    def _begin(self, messages):
        if not messages:
            raise Refusal(400, "input must not be empty")
        if self.active or self.halted:
            raise Refusal(409, "The session cannot accept additional input.", "active_turn_not_steerable")
        self.turns.append(turn := Turn(self, messages))
        self.server.turns.append(turn)
        self.publish(turn._event("created", turn=turn.wire()))

    def _answer(self, turn_id, name, event):
        turn = next((turn for turn in self.turns if turn.id == turn_id), None)
        if turn is None or name not in turn.results:
            raise Refusal(400, f"Unknown pending tool call: {name}")
        if name not in turn.pending:
            raise Refusal(409, f"{name} has a result already, or its turn has ended.", "conflict")
        del turn.pending[name]
        turn.results[name].append(event)
        if not turn.pending:
            turn.status = "in_progress"
