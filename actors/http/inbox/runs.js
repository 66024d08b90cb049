// The page that lists runs, newest first.

import { coalesced, list } from "./api.js";
import { badge, button, el, fill, runLink, when } from "./dom.js";
import { same } from "./json.js";
import { onChange } from "./live.js";

const PAGE = 50;
const FILTERS = {
  All: [],
  Running: ["running"],
  Waiting: ["awaiting_approval", "awaiting_input", "awaiting_result"],
  Completed: ["completed"],
  Failed: ["failed", "budget_exceeded"],
  Cancelled: ["cancelled"],
};

export function runsPage(signal) {
  let [wanted, last] = [PAGE, null];
  const options = Object.keys(FILTERS).map((name) => el("option", name));
  const filter = el(
    "select",
    { "aria-label": "Status", onchange: () => ((wanted = PAGE), refresh()) },
    options,
  );
  const rows = el("ul.runs.panel");
  const showMore = button("Show more", () => ((wanted += PAGE), refresh()));
  showMore.hidden = true;

  const refresh = coalesced(
    async () => {
      const statuses = FILTERS[filter.value].map((status) => ["status", status]);
      const page = await list("runs", [["newest_first", true], ...statuses], wanted);
      showMore.hidden = !page.more;
      if (same(page.items, last)) return;
      const focused = rows.contains(document.activeElement) && document.activeElement.href;
      fill(rows, page.items.length ? page.items.map(row) : el("li.quiet", "No runs."));
      [...rows.querySelectorAll("a")].find((link) => link.href === focused)?.focus();
      last = page.items;
    },
    signal,
    500,
  );

  document.title = "Runs";
  onChange(refresh, signal, [
    "run_started",
    "timer_set",
    "timer_ended",
    "run_completed",
    "run_failed",
    "run_cancelled",
    "budget_exceeded",
  ]);
  return [el("div.page-head", el("h1", "Runs"), filter), rows, el("div.buttons.centred", showMore)];
}

function row(run) {
  const name = runLink(run.run_id, [el("b", run.agent), el("code.quiet", run.run_id)]);
  return el("li", name, badge(run.status), el("span.quiet", when(run.created_at)));
}
