// The page that finds who decided what, and exports it.

import { badge, blank, button, el, facts, fill, listed, notice } from "../base/dom.js";
import { recordLink, runLink } from "../base/links.js";
import { dated } from "../base/times.js";
import { byGrant, outcomeName } from "../cards/outcome.js";
import { section } from "../cards/request.js";
import { getBlob } from "../server/api.js";
import { brief, callText, difference, table, value } from "../values/values.js";
import { AGENT, METADATA, searchPage, SESSION, TOOL } from "./filters.js";
import { liveRows } from "./rows.js";

/** The start of the reader's own day, so many days after a date. */
function midnight(date, days) {
  const moment = new Date(`${date}T00:00`);
  moment.setDate(moment.getDate() + days);
  return moment.toISOString();
}

const FILTERS = [
  { name: "by", label: "Decided by" },
  { name: "from", label: "From", type: "date", query: (date) => [["since", midnight(date, 0)]] },
  { name: "to", label: "To", type: "date", query: (date) => [["until", midnight(date, 1)]] },
  TOOL,
  AGENT,
  SESSION,
  METADATA,
];
const RESULTS = {
  pending: "The call has not finished",
  succeeded: "The call succeeded",
  failed: "The call failed",
  not_run: "The call did not run",
  cancelled: "The call was cancelled",
  in_doubt: "The call was left in doubt",
  asked_again: "The call asked again",
};

export function auditPage(signal) {
  const results = (query, signal) => {
    const nothing = query.length ? blank("No decision matches") : blank("No decisions yet");
    return [exporter(query), liveRows("audit", query, { row, nothing }, signal)];
  };
  return searchPage("Audit", FILTERS, results, signal);
}

/** A plain link could not carry the token, so the file is fetched and then handed to the browser. */
function exporter(query) {
  const complaint = el("div.slot");
  const save = async () => {
    fill(complaint);
    opener.disabled = true;
    try {
      const href = URL.createObjectURL(await getBlob("audit.csv", query));
      el("a", { href, download: "audit.csv" }).click();
      URL.revokeObjectURL(href);
    } catch (error) {
      fill(complaint, notice("bad", error.message));
    }
    opener.disabled = false;
  };
  const opener = button("Export as CSV", save, "text");
  return [el("div.summary", el("span", "Decisions, newest first"), opener), complaint];
}

function row(entry) {
  const { tool, erased, record_id, run_id } = entry;
  const name =
    entry.kind === "input" && !erased
      ? brief(entry.request)
      : erased
        ? tool
        : callText(tool, entry.arguments);
  return el(
    "li",
    { "data-id": record_id },
    el("div.title", el("code", erased ? name : recordLink(record_id, name)), badge(entry.outcome)),
    el("p", whoDecided(entry)),
    facts(
      dated(entry.at),
      entry.agent,
      entry.edited && `Last edited by ${entry.edited_by ?? "someone"}`,
      RESULTS[entry.result],
      erased ? "Its run and its arguments were erased" : runLink(run_id, "Timeline"),
    ),
    particulars(entry),
  );
}

function whoDecided({ via, by, outcome, reason, grant_approval_id }) {
  if (via === "grant") return byGrant(by[0], grant_approval_id);
  const names = by.length > 0 && [" by ", el("b", listed(by))];
  const how = {
    person: [outcomeName(outcome), names],
    deadline: "Nobody decided before the deadline",
    cancel: ["Its run was cancelled", names],
    runtime: "Ended by the runtime",
  }[via];
  return [how, reason ? `: ${reason}` : "."];
}

/** These are made when they are first opened, since a list of long arguments would be slow to build. */
function particulars(entry) {
  const body = el("div.fields");
  const show = () =>
    fill(
      body,
      section("Requested", dated(entry.requested_at)),
      entry.arguments && section("Arguments", table(entry.arguments)),
      entry.requested_arguments && section("Edits", difference(entry.requested_arguments, entry.arguments)),
      entry.answer !== null && section("Answer", value(entry.answer)),
      Object.keys(entry.metadata).length > 0 && section("Metadata", table(entry.metadata)),
    );
  return el("details", { ontoggle: show }, el("summary", "Details"), body);
}
