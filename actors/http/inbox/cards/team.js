// Who must approve a record, who has, and why this person may not.

import { counted, el, listed } from "../base/dom.js";
import { dated, when } from "../base/times.js";
import { isWaiting, votesOf } from "./records.js";

export function teamOf(record) {
  const { approvers, votes_needed, escalates_at, escalated_at } = record.metadata;
  const votes = votesOf(record);
  if (!approvers) return null;
  const standing = votes.length
    ? `${counted(votes.length, "approval")} given, ${votes_needed} more needed`
    : `${counted(votes_needed, "approval")} needed`;
  return el(
    "div.team",
    record.kind === "in_doubt" && el("p", "One approver can record what happened. To run it again:"),
    isWaiting(record) && el("p.while-waiting", el("b", standing)),
    approvers.map((rule) => el("p.quiet", ruleText(rule))),
    votes.length > 0 && el("ul.votes", votes.map(vote)),
    escalated_at && el("p.expiry", "Escalated ", when(escalated_at)),
    escalates_at && isWaiting(record) && el("p.quiet.while-waiting", "Escalates ", when(escalates_at)),
  );
}

function ruleText({ count, roles = [], exclude = [], escalate_to = [] }) {
  const any = (names) => listed(names, "disjunction");
  return [
    `Needs ${count === 1 ? "1 person" : `${count} people`}`,
    roles.length > 0 && ` with the role ${any(roles)}`,
    exclude.length > 0 && `, other than ${listed(exclude)}`,
    ".",
    escalate_to.length > 0 && ` Once it is escalated, the role ${any(escalate_to)} counts too.`,
  ];
}

const vote = ({ by, roles = [], at, reason }) =>
  el(
    "li",
    el("b", by),
    roles.length > 0 && ` (${roles.join(", ")})`,
    " approved, ",
    dated(at),
    reason && `: ${reason}`,
  );
