// The page that lists and searches runs.

import { badge, blank, el, facts } from "../base/dom.js";
import { runLink } from "../base/links.js";
import { dated } from "../base/times.js";
import { AGENT, METADATA, searchPage, SESSION } from "./filters.js";
import { liveRows } from "./rows.js";

const STATUSES = {
  running: ["running"],
  waiting: ["awaiting_approval", "awaiting_input", "awaiting_result", "awaiting_caller"],
  completed: ["completed"],
  failed: ["failed", "budget_exceeded"],
  cancelled: ["cancelled"],
};
const STATUS = {
  name: "status",
  label: "Status",
  options: {
    running: "Running",
    waiting: "Waiting",
    completed: "Completed",
    failed: "Failed",
    cancelled: "Cancelled",
  },
  query: (name) => STATUSES[name].map((status) => ["status", status]),
};

export function runsPage(signal) {
  const results = (query, signal) => {
    const nothing = query.length ? blank("No run matches") : blank("No runs yet");
    return liveRows("runs", query, { row: runRow, nothing }, signal);
  };
  return searchPage("Runs", [STATUS, AGENT, SESSION, METADATA], results, signal);
}

export function runRow(run) {
  const name = runLink(run.run_id, [el("b", run.tool ?? run.agent), " ", el("code.quiet", run.run_id)]);
  return el(
    "li",
    { "data-id": run.run_id },
    el("div.title", name, badge(run.status)),
    run.prompt && run.prompt !== run.tool && el("p.prompt", run.prompt),
    facts(dated(run.created_at)),
  );
}
