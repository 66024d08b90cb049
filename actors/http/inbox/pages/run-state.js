// A run as it stood just after one of its events.

import { badge, counted, el, facts, words } from "../base/dom.js";
import { approximate } from "../base/json.js";
import { recordLink, runLink } from "../base/links.js";
import { when } from "../base/times.js";
import { AWAITS_CALLER } from "../cards/aftermath.js";
import { isBareCall, NO_CONVERSATION, origin, whereabouts } from "../cards/context.js";
import { byGrant } from "../cards/outcome.js";
import { nameOf } from "../cards/records.js";
import { compaction, conversation } from "../values/conversation.js";
import { table } from "../values/values.js";

const RECENT = 20;

/** `events` ends with the event on show. */
export function stateOf(run, events) {
  const { kind, run_id, seq, at, ...fields } = events.at(-1);
  const compacted = events.findLast((event) => event.kind === "history_compacted");
  const kept = Object.fromEntries(Object.entries(run.map).filter(([key]) => !key.startsWith("__")));
  const started = kind === "tool_detached" ? "Started the background call " : "Started the sub-agent ";
  const section = (name, object) => Object.keys(object).length > 0 && [el("h2.label", name), table(object)];
  return [
    isBareCall(run) ? facts(badge(run.status)) : facts(badge(run.status), ...spending(run)),
    origin(run),
    fields.child_id && el("p.quiet", started, runLink(fields.child_id)),
    run.error && el("div.notice.bad", run.error),
    run.status === "awaiting_caller" && el("div.notice.warn", AWAITS_CALLER),
    fields.grant && el("div.notice.plain", byGrant(fields.by, fields.grant_approval_id)),
    run.pending.map(wait),
    !ENDED.includes(run.status) && subAgents(events),
    compacted && compaction(compacted),
    isBareCall(run) ? el("p.quiet", NO_CONVERSATION) : el("h2.label", "Conversation"),
    conversation(run, RECENT),
    whereabouts(run),
    section("Kept by tools", kept),
    section(`This event: ${words(kind)}`, fields),
    fields.record_id && el("p", recordLink(fields.record_id, "See this event's request")),
  ];
}

const ENDED = ["completed", "failed", "budget_exceeded", "cancelled"];

function spending({ steps, usage, cost_usd }) {
  const cost = cost_usd === null ? "cost unknown" : `$${approximate(cost_usd).toFixed(4)}`;
  return [counted(steps, "step"), counted(usage.input_tokens + usage.output_tokens, "token"), cost];
}

const wait = (record) =>
  record.kind === "timer"
    ? el("p.quiet", `${record.tool_name} sleeps, and wakes `, when(record.metadata.expires_at))
    : el("div.notice.warn", "Waits on ", recordLink(record.id, nameOf(record)));

/** A run lists only its own requests, so those of a sub-agent that has not ended are reached through its timeline. */
function subAgents(events) {
  const ended = new Set(
    events.filter((event) => event.kind === "tool_completed").map((event) => event.call_id),
  );
  const live = events.filter(
    (event) => event.kind === "tool_started" && event.child_id && !ended.has(event.call_id),
  );
  return live.map((event) => el("div.notice.warn", "Waits on the sub-agent ", runLink(event.child_id)));
}
