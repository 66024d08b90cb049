// Which page the address names.

import { guardPresses } from "./aim.js";
import { fill, notice, updateTimes } from "./dom.js";
import { supported } from "./json.js";
import { runsPage } from "./runs.js";
import { timelinePage } from "./timeline.js";
import { waitingPage } from "./waiting.js";

const view = document.getElementById("view");
let current = new AbortController();

function show() {
  current.abort();
  current = new AbortController();
  const [runs, id] = location.hash.match(/^#\/runs(?:\/(.+))?$/) ?? [];
  document.getElementById("count").hidden = true;
  document.getElementById("to-waiting").ariaCurrent = runs ? null : "page";
  document.getElementById("to-runs").ariaCurrent = runs ? "page" : null;
  fill(
    view,
    id
      ? timelinePage(decodeURIComponent(id), current.signal)
      : (runs ? runsPage : waitingPage)(current.signal),
  );
}

if (supported) {
  addEventListener("hashchange", () => {
    show();
    view.focus({ preventScroll: true });
    scrollTo(0, 0);
  });
  guardPresses();
  setInterval(updateTimes, 10_000);
  show();
} else {
  fill(
    view,
    notice(
      "bad",
      "This browser cannot read large numbers exactly, so it could show a wrong amount. Please update it.",
    ),
  );
}
