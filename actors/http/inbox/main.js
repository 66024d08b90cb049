// Which page the address names.

import { guardPresses } from "./base/aim.js";
import { blank, el, fill, notice } from "./base/dom.js";
import { supported } from "./base/json.js";
import { onStored } from "./base/storage.js";
import { updateTimes } from "./base/times.js";
import { dropOldDrafts } from "./forms/drafts.js";
import { auditPage } from "./pages/audit.js";
import { recordPage } from "./pages/record.js";
import { runsPage } from "./pages/runs.js";
import { sessionPage } from "./pages/session.js";
import { timelinePage } from "./pages/timeline.js";
import { waitingPage } from "./pages/waiting.js";
import { onChange, refresher } from "./server/live.js";
import { resetStatus } from "./server/status.js";
import { takeTokenFromAddress } from "./server/token.js";

// Each page's address, the tab that it belongs to, and the function that makes it from a signal and an id.
const PAGES = [
  [/^(?:#\/?)?(?:\?.*)?$/, "waiting", waitingPage],
  [/^#\/records\/(.+)$/, "waiting", recordPage],
  [/^#\/runs(?:\?.*)?$/, "runs", runsPage],
  [/^#\/runs\/(.+)$/, "runs", timelinePage],
  [/^#\/sessions\/(.+)$/, "runs", sessionPage],
  [/^#\/audit(?:\?.*)?$/, "audit", auditPage],
];

const view = document.getElementById("view");
let current = new AbortController();

function show() {
  current.abort();
  current = new AbortController();
  const [tab, page, id] = named(location.hash);
  document.getElementById("count").hidden = true;
  for (const link of document.querySelectorAll("nav a"))
    link.ariaCurrent = link.id === `to-${tab}` ? "page" : null;
  resetStatus();
  fill(view, page(current.signal, id));
}

function named(address) {
  const [pattern, tab, page] = PAGES.find(([pattern]) => pattern.test(address)) ?? [];
  try {
    if (pattern) return [tab, page, decodeURIComponent(address.match(pattern)[1] ?? "")];
  } catch {
    // An id with a broken escape names nothing.
  }
  return [null, missingPage];
}

function missingPage(signal) {
  document.title = "No such page";
  onChange(
    refresher(() => {}, signal),
    signal,
  );
  const home = el("a", { href: "#/" }, "See what is waiting");
  return [
    el("h1.unshown", "No such page"),
    blank("There is no such page", "The address may be cut short. ", home),
  ];
}

function begin() {
  takeTokenFromAddress();
  // The lists put themselves back where they were, once they have loaded.
  history.scrollRestoration = "manual";
  addEventListener("hashchange", () => {
    show();
    view.focus({ preventScroll: true });
    scrollTo(0, 0);
  });
  addEventListener("signedin", show);
  // The tabs share one token, so a tab must not go on under one name while it sends another's.
  onStored("token", () => location.reload());
  guardPresses();
  dropOldDrafts();
  setInterval(updateTimes, 10_000);
  show();
}

const TOO_OLD =
  "This browser cannot read large numbers exactly, so it could show a wrong amount. Please update it.";

if (supported) begin();
else fill(view, notice("bad", TOO_OLD));
