// Saying how a record ended.

import { el, listed } from "../base/dom.js";
import { same } from "../base/json.js";
import { recordLink } from "../base/links.js";
import { dated } from "../base/times.js";
import { difference, value } from "../values/values.js";
import { argumentsOf, endingOf, votesOf } from "./records.js";

const inWords = (outcome) => (outcome === "failed" ? "recorded as failed" : outcome);

export const outcomeName = (outcome) => inWords(outcome).replace(/^./, (first) => first.toUpperCase());

/** A sentence. With `already`, it is for someone who had the request open as it ended. */
export function outcomeOf(record, { already = false } = {}) {
  const { outcome, by, reason, grant, grant_approval_id, override_arguments } = endingOf(record);
  if (grant) return byGrant(by, grant_approval_id);
  const voters = ["approved", "retried"].includes(outcome) ? votesOf(record).map((vote) => vote.by) : [];
  const names = voters.length ? listed(voters) : by;
  return [
    already ? `Already ${inWords(outcome)}` : outcomeName(outcome),
    names && ` by ${names}`,
    override_arguments && ", with other arguments",
    !already && [", ", dated(record.updated_at)],
    reason ? `: ${reason}` : ".",
  ];
}

/** Nobody looked at a call that a grant passed, so it must not read as that person's decision. */
export const byGrant = (by, approvalId) => [
  "Nobody was asked: this was passed by a remembered approval",
  approvalId
    ? [", from ", recordLink(approvalId, by ? `an earlier approval by ${by}` : "an earlier approval"), "."]
    : `, which ${by ?? "the host"} gave earlier.`,
];

/** What was decided, where that is more than the card shows: other arguments than `shown`, an answer or a result. */
export function decidedValue(record, shown) {
  const labelled = (label, node) => el("div.field", el("span.label", label), node);
  if (record.status === "approved" && !same(shown, argumentsOf(record)))
    return labelled("The arguments that were approved", difference(shown, argumentsOf(record)));
  const given = record.answer ?? record.response;
  const result = endingOf(record).outcome === "failed" ? "What went wrong" : "The result";
  return given !== undefined && labelled(record.kind === "input" ? "The answer" : result, value(given));
}
