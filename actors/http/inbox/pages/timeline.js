// The page of one run: its events, and a slider that shows its state at any of them.

import { blank, button, el, fill, notice, refill, words } from "../base/dom.js";
import { dated } from "../base/times.js";
import { cancelling } from "../cards/cancelling.js";
import { get, nullIfMissing, path, post } from "../server/api.js";
import { ENDS, follow, refresher } from "../server/live.js";
import { may } from "../server/me.js";
import { stateOf } from "./run-state.js";

const NEARBY = 100;
const PAUSE_MS = 50;

export function timelinePage(signal, id) {
  const events = [];
  // The `seq` on show, or null to keep up with the run. It is kept with the history entry, for Back.
  let pinned = history.state?.pinned ?? null;
  let run;

  const go = (seq) => {
    pinned = seq === events.length - 1 ? null : seq;
    refresh();
  };
  const slider = el("input", {
    type: "range",
    min: 0,
    max: 0,
    "aria-label": "Event",
    oninput: () => go(slider.valueAsNumber),
  });
  const [title, place, listed, state] = [
    el("h1", "Run"),
    el("output"),
    el("ol.events.panel"),
    el("div.state.panel"),
  ];
  const cancel = cancelControl(() => run);
  const body = el("div", el("div.slider.panel", place, slider), el("div.timeline", listed, state));

  const read = async () => {
    const seq = Math.min(pinned ?? Infinity, Math.max(events.length - 1, 0));
    if (events.length) [slider.max, slider.value] = [events.length - 1, seq];
    run = await get(path`runs/${id}`, [["at", seq]]).catch(nullIfMissing);
    if (!run)
      fill(body, blank("There is no such run", "It may have been erased, or it may not be yours to see."));
    if (!run || !events.length) return;
    const event = events[seq];
    slider.ariaValueText = `${seq}, ${words(event.kind)}`;
    cancel.button.hidden = ENDS.includes(events.at(-1).kind) || !may("cancel");
    fill(place, `After event ${seq} of ${events.length - 1}`);
    fill(title, run.agent, el("code.quiet", id));
    showEvents(listed, events, seq, go);
    refill(state, stateOf(run, events.slice(0, seq + 1)));
  };
  const refresh = refresher(read, signal, { pause: PAUSE_MS });

  const changed = (event) => {
    if (event) events[event.seq] = event;
    refresh();
  };
  follow(path`runs/${id}/events`, changed, signal, { resume: true });
  state.addEventListener("click", () => history.replaceState({ pinned }, ""));
  document.title = "Timeline";
  return [el("div.page-head", title, cancel.button), cancel.form, body];
}

function cancelControl(currentRun) {
  const form = el("div.cancelling");
  const back = () => (fill(form), opener.focus());
  const cancelRun = (reason) =>
    post(path`runs/${currentRun().run_id}/cancel`, { reason }).then(back, (error) =>
      form.append(notice("bad", error.message)),
    );
  const host = { back, cancelRun, draft: new Map() };
  const opener = button("Cancel run…", () =>
    fill(form, cancelling(host, currentRun())).querySelector("input, textarea").focus(),
  );
  opener.hidden = true;
  return { button: opener, form };
}

function showEvents(listed, events, seq, go) {
  const hadFocus = listed.contains(document.activeElement);
  const rows = events.slice(Math.max(seq - NEARBY, 0), seq + NEARBY).map((event) => {
    const options = {
      type: "button",
      "aria-current": event.seq === seq && "step",
      onclick: () => go(event.seq),
    };
    const what = el("span.kind", words(event.kind), " ", el("span.gist.quiet", gistOf(event)));
    const row = el(
      "button",
      options,
      el("span.seq", event.seq),
      what,
      el("span.quiet", dated(event.at, { seconds: true })),
    );
    return el(event.seq > seq ? "li.later" : "li", row);
  });
  const current = fill(listed, rows).querySelector("[aria-current]");
  listed.scrollTop = current.offsetTop - listed.clientHeight / 2;
  if (hadFocus) current.focus({ preventScroll: true });
}

function gistOf({ call_id, result, outcome, by, grant, is_error }) {
  const who = grant ? "by a remembered approval" : by && `by ${by}`;
  return [call_id, result?.name, outcome, is_error && "with an error", who].filter(Boolean).join(" ");
}
