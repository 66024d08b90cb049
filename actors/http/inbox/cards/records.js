// Reading a record, whichever its kind. An approval keeps its ending in `decision`, and the others in `metadata`.

import { brief, callText } from "../values/values.js";

export const KINDS = {
  approval: "Approval",
  input: "Question",
  deferred: "Awaits a result",
  in_doubt: "In doubt",
};

export const isWaiting = (record) => ["pending", "waiting"].includes(record.status);

export const votesOf = (record) => record.metadata.votes ?? [];

/** `{outcome, by, reason, decision_id}`, and for an approval perhaps `override_arguments` and `grant`. */
export function endingOf({ status, decision, metadata }) {
  if (!decision) return { ...metadata, outcome: metadata.outcome ?? status, by: metadata.decided_by };
  return { ...decision.metadata, outcome: status, by: decision.decided_by, reason: decision.reason };
}

/** The arguments as they were decided, or as they now stand. */
export const argumentsOf = (record) =>
  record.decision?.metadata?.override_arguments ??
  record.reviewed_arguments ??
  record.metadata.arguments ??
  record.request;

/** What tells a request from its neighbours: the question, or the call with its arguments. */
export const nameOf = (record) =>
  record.kind === "input" ? brief(record.question) : callText(record.tool_name, argumentsOf(record));
