// What a record asks: its heading, its arguments or its question, and who is to decide it.

import { badge, el, facts } from "../base/dom.js";
import { same } from "../base/json.js";
import { recordLink, runLink } from "../base/links.js";
import { when } from "../base/times.js";
import { foldedText } from "../values/folding.js";
import { lines } from "../values/lines.js";
import { difference, table, value } from "../values/values.js";
import { isWaiting, KINDS } from "./records.js";

const LONG_REASON = 1000;

export const section = (label, ...children) => el("div.field", el("h3.label", label), children);

const said = (text, kind = "said") => text && el(`p.${kind}`, foldedText(text, LONG_REASON));

export function requestOf(record) {
  return [heading(record), BODIES[record.kind](record), sandbox(record)];
}

function heading(record) {
  const { agent, expires_at } = record.metadata;
  const verb = record.kind === "timer" ? "Wakes " : "Expires ";
  const deadline = expires_at && isWaiting(record) && el("span.expiry.while-waiting", verb, when(expires_at));
  return el(
    "header",
    el(
      "div.title",
      el("h2", recordLink(record.id, record.tool_name)),
      badge(record.kind, KINDS[record.kind]),
    ),
    facts(agent, when(record.created_at), runLink(record.run_id, "Timeline"), deadline),
  );
}

const BODIES = {
  approval: (record) => [
    said(record.request?.reason),
    table(record.reviewed_arguments),
    amendment(record),
    record.metadata.preview && section("Preview", lines(record.metadata.preview)),
  ],
  input: (record) => said(record.question, "said.question"),
  deferred: (record) => [
    el("p", "This call waits for a result from outside."),
    table(record.request ?? record.metadata.arguments),
  ],
  in_doubt: ({ metadata, request }) => [
    said(metadata.note),
    table(request),
    metadata.idempotency_key && section("Idempotency key", el("code.key", metadata.idempotency_key)),
  ],
  timer: (record) => [el("p", "A timer asks nothing of a person."), table(record.metadata.arguments)],
};

/** The conversation beside the card shows what the agent asked for, so a change from that must be spelled out. */
function amendment({ metadata, reviewed_arguments }) {
  const asked = metadata.requested_arguments;
  if (!asked || same(asked, reviewed_arguments)) return null;
  const label = `Last edited by ${metadata.edited_by ?? "someone"}. This is not what the agent asked for:`;
  return el("div.edited.field", el("h3.label", label), difference(asked, reviewed_arguments));
}

function sandbox({ metadata, decision }) {
  const given = decision?.metadata?.sandbox ?? metadata.sandbox;
  return given !== undefined && section("Sandbox", value(given));
}
