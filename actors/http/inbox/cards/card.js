// One record on the page: it sends the person's decisions, and keeps up with everyone else's.

import { button, el, fill, notice, toast } from "../base/dom.js";
import { same } from "../base/json.js";
import { runLink } from "../base/links.js";
import { Draft } from "../forms/drafts.js";
import { clearErrors, FieldError } from "../forms/errors.js";
import { get, nullIfMissing, path, post } from "../server/api.js";
import { me } from "../server/me.js";
import { difference } from "../values/values.js";
import { aftermathOf } from "./aftermath.js";
import { choicesFor, STEPS } from "./choices.js";
import { contextOf } from "./context.js";
import { Decision } from "./decision.js";
import { decidedValue, outcomeOf } from "./outcome.js";
import { endingOf, isWaiting, KINDS, nameOf, votesOf } from "./records.js";
import { requestOf } from "./request.js";
import { Steps } from "./steps.js";
import { teamOf } from "./team.js";

// A decided card stays at least this long, so that its outcome can be read.
const LINGER_MS = 15_000;

export class Card {
  /** False once its record is known to be decided. */
  waiting = true;
  /** The notice that says what the person decided, once they have decided it on this page. */
  receipt = null;
  #overSince = Infinity;
  #busy = false;
  #touched = false;
  // The latest version heard of. `record` is the one on show, and differs while a change awaits review.
  #latest;
  // The last decision that was sent and is not known to have arrived.
  #sent = null;
  #request = el("div.request");
  #team = el("div.slot");
  #message = el("div.slot");
  #steps = new Steps();
  #context = el("div.context-parts", el("p.quiet", "Loading…"));
  #contextLoaded = null;

  /** In a list, `done(card)` is called when the person has had their say, and `gone(card)` when it is to leave. */
  constructor(record, { done, gone } = {}) {
    this.record = this.#latest = record;
    this.draft = new Draft(me.name, record);
    this.done = () => done?.(this);
    this.gone = gone && (() => gone(this));
    const label = `${KINDS[record.kind] ?? "Timer"}: ${record.tool_name}`;
    this.node = el(
      "article.card",
      { tabindex: -1, "data-is": record.kind, "data-id": record.id, "aria-label": label },
      el(
        "div.decision",
        el("div.what", this.#request, this.#team),
        el("div.acting", this.#message, this.#steps.node),
      ),
      el("div.context", el("h3.label", "What led here"), this.#context),
    );
    this.node.addEventListener("focusin", () => (this.#touched = true));
    this.node.addEventListener("keydown", ({ key }) => key === "Escape" && this.#mayGoBack && this.back());
    this.#show(record);
    if (!isWaiting(record))
      this.#finish(record, el("div.notice.plain", outcomeOf(record), this.#sequel(record)));
  }

  /** Whether it has been out of the list for long enough. One that left under the person's hands waits for Close. */
  get mayLeave() {
    return performance.now() - this.#overSince >= LINGER_MS && (this.receipt !== null || !this.#touched);
  }

  /** A card that still waits may stop matching the list's filters, as after a vote under "I can decide". */
  set listed(isListed) {
    if (this.waiting) this.#overSince = isListed ? Infinity : Math.min(this.#overSince, performance.now());
  }

  loadContext() {
    const again = () => ((this.#contextLoaded = null), this.loadContext());
    return (this.#contextLoaded ??= contextOf(this.record)
      .catch((error) => el("p.quiet", error.message, " ", button("Try again", again, "text")))
      .then((parts) => fill(this.#context, parts)));
  }

  #show(record) {
    this.record = this.#latest = record;
    fill(this.#request, requestOf(record));
    fill(this.#team, teamOf(record));
    fill(this.#message);
    this.#showChoices();
  }

  #showChoices() {
    this.#takeFocusFromControls();
    this.#steps.reset(isWaiting(this.record) && choicesFor(this));
    const open = isWaiting(this.record) && this.draft.get("step");
    if (open) this.#steps.open(STEPS[open](this), { focus: false });
  }

  get #mayGoBack() {
    return this.waiting && !this.#busy && this.#steps.depth > 0;
  }

  open(name) {
    this.draft.set("step", name);
    this.ask(STEPS[name](this));
  }

  /** Open a step that a draft does not note, such as a question about what was just typed. */
  ask(step) {
    fill(this.#message);
    this.#steps.open(step);
  }

  back = () => {
    fill(this.#message);
    this.#steps.back();
    if (!this.#steps.depth) this.draft.set("step", undefined);
  };

  /** What `read()` gives, or undefined if it finds something to correct, which is then shown at its field. */
  checked(read) {
    clearErrors(this.node);
    try {
      return read();
    } catch (error) {
      if (!(error instanceof FieldError)) throw error;
      error.show();
    }
  }

  /** `read()` gives the body, and `blame(refusal)` finds the field that the server refused. */
  async decide(action, read, blame) {
    const fields = this.checked(read);
    if (!fields) return;
    const decision = new Decision(this.record, action, fields);
    if (!decision.repeats(this.#sent)) this.#sent = decision;
    await this.#attempt(async () => this.#accepted(await this.#sent.send()), blame);
  }

  #accepted(record) {
    const [said, isVote] = [this.#sent.account(record), this.#sent.wasVote(record)];
    this.draft.clear();
    this.#sent = null;
    if (!isWaiting(record)) return this.#succeeded(record, said);
    toast(said);
    this.#show(record);
    if (isVote) this.#hadTheirSay();
  }

  cancelRun = (reason) =>
    this.#attempt(async () => {
      const run = await post(path`runs/${this.record.run_id}/cancel`, { reason });
      const name = nameOf(this.record);
      this.#succeeded(
        this.record,
        run.status === "cancelled" ? `Cancelled the run of ${name}` : `The run of ${name} had ended`,
      );
    });

  #succeeded(record, said) {
    toast(said);
    this.receipt = el("div.notice.good", said, this.#sequel(record, { alarm: true }));
    this.#finish(record, this.receipt);
    this.#hadTheirSay();
  }

  #hadTheirSay() {
    this.done();
    this.#touched = false;
  }

  /** A link to the run, and for a call that was let through, what it then did. */
  #sequel(record, { alarm = false } = {}) {
    const isLetThrough = ["approved", "retried"].includes(endingOf(record).outcome);
    return el(
      "p.sequel",
      runLink(record.run_id, "See the run"),
      " ",
      isLetThrough && aftermathOf(record, { alarm }),
    );
  }

  async #attempt(work, blame) {
    const focused = document.activeElement;
    if (this.node.contains(focused)) this.node.focus({ preventScroll: true });
    fill(this.#message);
    this.#busy = this.#steps.node.disabled = true;
    let failure;
    await work().catch((error) => (failure = error));
    this.#busy = this.#steps.node.disabled = false;
    if (!failure) return;
    if (failure.status === 409 && failure.record)
      return this.update(failure.record, "Your decision was not recorded. ");
    focused.focus({ preventScroll: true });
    if (failure.status === 422 && blame) blame(failure).show();
    else this.#complain(failure);
    // News that came while it was busy was passed over.
    this.check().catch(() => {});
  }

  #complain({ message, status }) {
    const advice = !(status < 500) && " It is safe to press again: nothing is done twice.";
    fill(this.#message, notice("bad", message, advice)).scrollIntoView({ block: "nearest" });
  }

  /** Ask the server how the record stands. */
  async check() {
    if (this.#busy || !this.waiting) return;
    const record = await get(path`records/${this.record.id}`).catch(nullIfMissing);
    if (record) this.update(record);
    else this.gone?.();
  }

  /** Take in news of the record. It may be older than what is on show, since replies can overtake each other. */
  update(record, preface = "") {
    const latest = this.#latest;
    const isNewer = record.revision - latest.revision || votesOf(record).length - votesOf(latest).length;
    const isKnown = !isNewer && same([record.metadata, record.why_not], [latest.metadata, latest.why_not]);
    if (this.#busy || !this.waiting || isNewer < 0 || isKnown) return;
    this.#latest = record;
    if (!isWaiting(record)) this.#ended(record, preface);
    else if (preface || this.record !== latest || !same(reviewed(record), reviewed(latest)))
      this.#amended(preface);
    else this.#moved(record);
  }

  #ended(record, preface) {
    // The person's own decision has gone through, and only its reply was lost.
    if (this.#sent?.ended(record)) return this.#accepted(record);
    const link = el("p.sequel", runLink(record.run_id, "See the run"));
    this.#finish(
      record,
      el("div.notice.warn", el("p", { role: "alert" }, preface, outcomeOf(record, { already: true })), link),
    );
  }

  /** A vote, an escalation or a new deadline changes nothing that was reviewed. */
  #moved(record) {
    const before = this.record;
    this.record = record;
    if (record.revision !== before.revision) fill(this.#request, requestOf(record));
    fill(this.#team, teamOf(record));
    if (record.why_not === before.why_not && record.voted === before.voted) return;
    fill(this.#message);
    this.#showChoices();
  }

  /** Nothing can be decided until the change has been seen. */
  #amended(preface) {
    const [before, after] = [this.record, this.#latest].map(reviewed);
    const who = (!same(before.arguments, after.arguments) && this.#latest.metadata.edited_by) || "Someone";
    const review = button(
      "Review the new version",
      () => (this.#show(this.#latest), this.node.focus()),
      "primary",
    );
    fill(this.#message, notice("warn", `${preface}${who} changed this request while it was open.`));
    this.#takeFocusFromControls();
    this.#steps.reset(
      !same(before.arguments, after.arguments) && difference(before.arguments, after.arguments),
      !same(before.sandbox, after.sandbox) &&
        difference({ sandbox: before.sandbox }, { sandbox: after.sandbox }),
      el("div.buttons", review),
    );
  }

  /** The outcome is laid over the controls, which keep their room, so the cards below stay where they are. */
  #finish(record, outcome) {
    const decided = decidedValue(record, this.record.reviewed_arguments);
    this.waiting = false;
    this.#overSince = performance.now();
    this.draft.clear();
    this.#takeFocusFromControls();
    this.node.classList.add("decided");
    fill(this.#message);
    fill(this.#team, teamOf(record));
    const close = this.gone && button("Close", this.gone);
    // The card shows the arguments from before the person's own edit, so those that were approved are added.
    const isNews = !this.receipt || record.kind === "approval";
    this.#steps.node.append(el("div.outcome", el("div.fields", outcome, isNews && decided), close));
  }

  #takeFocusFromControls() {
    if (this.#steps.node.contains(document.activeElement)) this.node.focus({ preventScroll: true });
  }
}

/** What an approval covers. */
const reviewed = (record) => ({ arguments: record.reviewed_arguments, sandbox: record.metadata.sandbox });
