// The page of one run: its events, and a slider that shows its state at any of them.

import { coalesced, get, path, post } from "./api.js";
import { cancelling } from "./choices.js";
import { compaction, conversation, origin } from "./conversation.js";
import { badge, button, el, fill, notice, runLink, when, words } from "./dom.js";
import { approximate } from "./json.js";
import { follow } from "./live.js";
import { table } from "./values.js";

const NEARBY = 100;
const ENDS = ["run_completed", "run_failed", "run_cancelled", "budget_exceeded"];

const isCompaction = (event) => event.kind === "history_compacted";

export function timelinePage(id, signal) {
  const events = [];
  // The `seq` on show, or null to keep up with the run.
  let pinned = null;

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
  const cancel = cancelControl(id);

  const refresh = coalesced(
    async () => {
      if (!events.length) return;
      const seq = pinned ?? events.length - 1;
      [slider.max, slider.value] = [events.length - 1, seq];
      slider.ariaValueText = `${seq}, ${words(events[seq].kind)}`;
      cancel.button.hidden = ENDS.includes(events.at(-1).kind);
      const run = await get(path`runs/${id}?at=${seq}`);
      fill(place, `After event ${seq} of ${events.length - 1}`);
      fill(title, run.agent, el("code.quiet", id));
      showEvents(listed, events, seq, go);
      fill(state, stateOf(run, events[seq], events.slice(0, seq + 1).findLast(isCompaction)));
    },
    signal,
    50,
  );

  const changed = (event) => {
    if (event) events[event.seq] = event;
    refresh();
  };
  const body = el("div", el("div.slider.panel", place, slider), el("div.timeline", listed, state));
  get(path`runs/${id}?at=0`).catch(
    (error) => error.status === 404 && fill(body, notice("bad", error.message)),
  );
  follow(path`runs/${id}/events`, changed, signal, { resume: true });
  document.title = "Timeline";
  return [el("div.page-head", title, cancel.button), cancel.form, body];
}

function cancelControl(id) {
  const form = el("div.cancelling");
  const back = () => (fill(form), opener.focus());
  const cancelRun = (reason) =>
    post(path`runs/${id}/cancel`, { reason }).then(back, (error) =>
      form.append(notice("bad", error.message)),
    );
  const opener = button("Cancel run…", () =>
    fill(form, cancelling({ back, cancelRun })).querySelector("input").focus(),
  );
  opener.hidden = true;
  return { button: opener, form };
}

function showEvents(listed, events, seq, go) {
  const hadFocus = listed.contains(document.activeElement);
  const rows = events.slice(Math.max(seq - NEARBY, 0), seq + NEARBY).map((event) => {
    const time = el("span.quiet", new Date(event.at).toLocaleTimeString());
    const gist = el(
      "span.gist.quiet",
      [event.call_id, event.result?.name, event.outcome, event.by && `by ${event.by}`].filter(Boolean).join(" "),
    );
    const options = {
      type: "button",
      "aria-current": event.seq === seq && "step",
      onclick: () => go(event.seq),
    };
    const row = el("button", options, el("span.seq", event.seq), el("span", words(event.kind)), gist, time);
    return el(event.seq > seq ? "li.later" : "li", row);
  });
  const current = fill(listed, rows).querySelector("[aria-current]");
  listed.scrollTop = current.offsetTop - listed.clientHeight / 2;
  if (hadFocus) current.focus({ preventScroll: true });
}

function stateOf(run, { kind, run_id, seq, at, ...fields }, compacted) {
  const cost = run.cost_usd === null ? "cost unknown" : `$${approximate(run.cost_usd).toFixed(4)}`;
  const facts = [
    `${run.steps} step${run.steps === 1 ? "" : "s"}`,
    `${run.usage.input_tokens + run.usage.output_tokens} tokens`,
    cost,
  ];
  const kept = Object.fromEntries(Object.entries(run.map).filter(([key]) => !key.startsWith("__")));
  const asks = run.pending.filter((one) => one.kind !== "timer");
  const timers = run.pending.filter((one) => one.kind === "timer");
  const started = kind === "tool_detached" ? "Started the background call " : "Started the sub-agent ";
  const section = (name, object) => Object.keys(object).length > 0 && [el("h2.label", name), table(object)];
  return [
    el(
      "p.facts",
      badge(run.status),
      facts.map((fact) => el("span", fact)),
    ),
    origin(run),
    fields.child_id && el("p.quiet", started, runLink(fields.child_id)),
    run.error && el("div.notice.bad", run.error),
    asks.length > 0 && el("div.notice.warn", `Waits on ${asks.map((one) => one.tool_name).join(", ")}.`),
    timers.map((one) => el("p.quiet", `${one.tool_name} sleeps, and wakes `, when(one.metadata.expires_at))),
    compacted && compaction(compacted),
    el("h2.label", "Conversation"),
    conversation(run.messages, 20),
    section("Kept by tools", kept),
    section(`This event: ${words(kind)}`, fields),
  ];
}
