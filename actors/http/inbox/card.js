// One waiting record: what it asks, what led there, and what became of it.

import { get, path, post } from "./api.js";
import { choicesFor } from "./choices.js";
import { contextOf } from "./conversation.js";
import { badge, button, el, fill, notice, runLink, toast, when } from "./dom.js";
import { isObject, same } from "./json.js";
import { difference, table } from "./values.js";

const KINDS = { approval: "Approval", input: "Question", deferred: "Awaits a result", in_doubt: "In doubt" };
const DONE = {
  approve: "Approved",
  deny: "Denied",
  amend: "Saved the arguments of",
  answer: "Answered",
  dismiss: "Dismissed",
  resolve: "Settled",
  retry: "Retrying",
};
// A decided card stays at least this long, so that its outcome can be read.
const LINGER_MS = 15_000;
// A notice shows this many characters of each argument.
const BRIEF = 60;

const isWaiting = (record) => ["pending", "waiting"].includes(record.status);

export class Card {
  /** False once its record is known to be decided. */
  waiting = true;
  /** True once the person has decided it on this page. */
  decidedHere = false;
  #decidedAt = Infinity;
  #busy = false;
  #touched = false;
  // The latest revision heard of. `record` is the one on show.
  #heard = 0;
  #what = el("div.what");
  #message = el("div.message-slot");
  #controls = el("fieldset.controls");
  #context = el("div", el("p.quiet", "Loading…"));

  /** `done(card)` is called when the person has decided it, and `gone(card)` when it is to leave at once. */
  constructor(record, { done, gone }) {
    this.record = record;
    this.done = () => done(this);
    this.gone = () => gone(this);
    const options = {
      tabindex: -1,
      "data-is": record.kind,
      "aria-label": `${KINDS[record.kind]}: ${record.tool_name}`,
    };
    const aside = el("aside.context", el("h3.label", "What led here"), this.#context);
    this.node = el(
      "article.card",
      options,
      el("div.decision", this.#what, this.#message, this.#controls),
      aside,
    );
    this.node.addEventListener("focusin", () => (this.#touched = true));
    this.node.addEventListener("keydown", (event) => event.key === "Escape" && this.#inStep && this.back());
    this.#show(record);
  }

  /** Whether it has been decided for long enough. One that was decided under the person's hands waits for Close. */
  get mayLeave() {
    return performance.now() - this.#decidedAt >= LINGER_MS && (this.decidedHere || !this.#touched);
  }

  async loadContext() {
    const retry = () => button("Try again", () => this.loadContext(), "text");
    fill(
      this.#context,
      await contextOf(this.record).catch((error) => el("p.quiet", error.message, " ", retry())),
    );
  }

  #show(record) {
    this.record = record;
    fill(this.#what, heading(record), request(record));
    fill(this.#message);
    fill(this.#controls, el("div.fields", choicesFor(this)));
  }

  get #inStep() {
    return this.waiting && this.#controls.childElementCount > 1;
  }

  open = (step) => {
    this.opener = document.activeElement;
    this.#controls.firstChild.hidden = true;
    this.#controls.append(step);
    fill(this.#message);
    (step.querySelector("input, textarea") ?? step.querySelector("button.text")).focus();
  };

  back = () => {
    this.#controls.lastChild.remove();
    this.#controls.firstChild.hidden = false;
    fill(this.#message);
    this.opener.focus();
  };

  /** `read()` gives the body, or throws what is wrong with the fields. The revision is the one on show. */
  decide = (action, read) =>
    this.#attempt(async () => {
      const body = { ...read(), revision: this.record.revision };
      const said = `${DONE[action]} ${nameOf(this.record, body.arguments)}`;
      const record = await post(path`records/${this.record.id}/${action}`, body);
      toast(said);
      if (isWaiting(record)) this.#show(record);
      else this.#succeeded(said);
    });

  cancelRun = (reason) =>
    this.#attempt(async () => {
      const run = await post(path`runs/${this.record.run_id}/cancel`, { reason });
      const name = nameOf(this.record);
      const said =
        run.status === "cancelled" ? `Cancelled the run of ${name}` : `The run of ${name} had ended`;
      toast(said);
      this.#succeeded(said);
    });

  #succeeded(said) {
    this.decidedHere = true;
    this.#finish(el("div.notice.good", said));
    this.done();
  }

  async #attempt(work) {
    const focused = document.activeElement;
    if (this.node.contains(focused)) this.node.focus({ preventScroll: true });
    this.#busy = this.#controls.disabled = true;
    let failure;
    await work().catch((error) => (failure = error));
    this.#busy = this.#controls.disabled = false;
    if (failure?.record) this.update(failure.record, "Your decision was not recorded. ");
    else if (failure) {
      fill(this.#message, notice("bad", failure.message));
      focused.focus();
      this.check().catch(() => {}); // news that came while it was busy was passed over
    }
  }

  /** The record is no longer listed: find out why. */
  async check() {
    if (this.#busy || !this.waiting) return;
    try {
      this.update(await get(path`records/${this.record.id}`));
    } catch (error) {
      if (error.status !== 404) throw error;
      this.gone();
    }
  }

  update(record, preface = "") {
    if (this.#busy || !this.waiting || record.revision <= Math.max(this.record.revision, this.#heard)) return;
    this.#heard = record.revision;
    if (isWaiting(record)) this.#amended(record, preface);
    else this.#finish(notice("warn", preface, outcomeOf(record)));
  }

  /** Nothing can be decided until the change has been seen. */
  #amended(record, preface) {
    const [before, after] = [this.record.reviewed_arguments, record.reviewed_arguments];
    if (same(before, after) && !preface) {
      this.record = record;
      fill(this.#what, heading(record), request(record));
      return;
    }
    fill(this.#message, notice("warn", `${preface}Someone changed this request while it was open.`));
    const review = button("Review the new version", () => (this.#show(record), this.node.focus()), "primary");
    this.#takeFocusFromControls();
    fill(
      this.#controls,
      el("div.fields", !same(before, after) && difference(before, after), el("div.buttons", review)),
    );
  }

  /** The outcome is laid over the controls, which keep their room, so the cards below stay where they are. */
  #finish(outcome) {
    this.waiting = false;
    this.#decidedAt = performance.now();
    this.#takeFocusFromControls();
    this.node.classList.add("decided");
    fill(this.#message);
    this.#controls.append(el("div.outcome", outcome, button("Close", this.gone)));
  }

  #takeFocusFromControls() {
    if (this.#controls.contains(document.activeElement)) this.node.focus({ preventScroll: true });
  }
}

/** What tells a request from its neighbours: the question, or the call with its arguments. */
function nameOf(record, edited) {
  const brief = (shown) => JSON.stringify(shown).replace(new RegExp(`^(.{${BRIEF}}).+`, "su"), "$1…");
  if (record.kind === "input") return brief(record.question);
  const given = edited ?? record.reviewed_arguments ?? record.metadata.arguments ?? record.request;
  const pairs = Object.entries(isObject(given) ? given : {}).map(([name, each]) => `${name}=${brief(each)}`);
  return `${record.tool_name}(${pairs.join(", ")})`;
}

function outcomeOf({ status, decision, metadata }) {
  const [outcome, by] = [metadata.outcome ?? status, decision?.decided_by ?? metadata.decided_by];
  const reason = decision?.reason ?? metadata.reason;
  const edited = decision?.metadata?.override_arguments ? ", with other arguments" : "";
  return `Already ${outcome}${by ? ` by ${by}` : ""}${edited}${reason ? `: ${reason}` : "."}`;
}

function heading(record) {
  const { agent, expires_at } = record.metadata;
  const facts = [
    el("span", agent),
    when(record.created_at),
    expires_at && el("span.expiry", "expires ", when(expires_at)),
  ];
  return el(
    "header",
    el("div.title", el("h2", record.tool_name), badge(record.kind, KINDS[record.kind])),
    el("p.facts", facts, runLink(record.run_id, "Timeline")),
  );
}

function request(record) {
  switch (record.kind) {
    case "approval":
      return [
        record.request?.reason && el("p.said", record.request.reason),
        table(record.reviewed_arguments),
      ];
    case "input":
      return el("p.said.question", record.question);
    case "deferred":
      return [
        el("p", "This call waits for a result from outside."),
        table(record.request ?? record.metadata.arguments),
      ];
    default:
      return [el("p.said", record.metadata.note), table(record.request)];
  }
}
