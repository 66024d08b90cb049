// What can be done about each kind of record: the first choices, and the steps that they open.

import { button, el, formOf, notice, submit } from "../base/dom.js";
import { parseOrUndefined } from "../base/json.js";
import { FieldError } from "../forms/errors.js";
import { formFor } from "../forms/form.js";
import { text } from "../forms/inputs.js";
import { may } from "../server/me.js";
import { cancelling } from "./cancelling.js";
import { editor } from "./editor.js";
import { rememberControl } from "./remember.js";
import { step } from "./steps.js";

/** Someone who may not decide is told why, and is offered only what they may still do. */
export function choicesFor(card) {
  const { why_not, voted, kind } = card.record;
  const why = why_not ? [why_not[0].toUpperCase(), why_not.slice(1)] : voted && VOTED[kind];
  return [why && el("p.why-not", why), CHOICES[kind](card, !why_not)];
}

const VOTED = {
  approval: "You have approved this. It waits for someone else.",
  in_doubt: "You have approved running it again. That waits for someone else.",
};

const CHOICES = {
  approval(card, mayDecide) {
    const remember = rememberControl(card.record);
    const approve = () => card.decide("approve", () => ({ remember: remember.read() }));
    const mayApprove = mayDecide && !card.record.voted;
    return [
      mayApprove && remember.node,
      row(
        card,
        mayApprove && button("Approve", approve, "primary"),
        isQualified(card, "deny") && opener(card, "Deny…", "deny"),
        isQualified(card, "amend") && card.record.metadata.schema && opener(card, "Edit…", "edit"),
      ),
    ];
  },
  input(card, mayDecide) {
    const dismiss = may("dismiss") && opener(card, "Dismiss…", "dismiss");
    if (!mayDecide) return row(card, dismiss);
    const form = formFor(card.record.schema, { draft: card.draft, key: "answer", label: "Answer" });
    const answer = () => card.decide("answer", () => ({ value: form.read() }), form.blame);
    return formOf(answer, form.node, row(card, submit("Send answer"), dismiss));
  },
  deferred: (card, mayDecide) =>
    row(
      card,
      mayDecide && opener(card, "Give the result…", "result", "primary"),
      mayDecide && opener(card, "Report a failure…", "failure"),
    ),
  in_doubt: (card, mayDecide) =>
    row(
      card,
      mayDecide && opener(card, "It took effect…", "result"),
      mayDecide && opener(card, "It did not…", "failure"),
      isQualified(card, "retry") && !card.record.voted && opener(card, "Run it again…", "retry"),
    ),
  timer: (card) => row(card),
};

/** `why_not` speaks of the main action. The host may allow others all the same, but a record's approvers do not. */
const isQualified = ({ record }, action) => may(action) && !(record.why_not && record.metadata.approvers);

const opener = (card, label, name, kind) => button(label, () => card.open(name), kind);

const row = (card, ...buttons) =>
  el("div.buttons", buttons, may("cancel") && opener(card, "Cancel run…", "cancel", "text.last"));

/** The steps have names, so that a draft can say which one was open. */
export const STEPS = {
  edit: editor,
  cancel: (card) => cancelling(card, card.record.run),
  dismiss: (card) =>
    confirmation(card, "The agent is told that no answer is coming.", "Dismiss the question", "dismiss"),
  retry: (card) =>
    confirmation(
      card,
      "If the first attempt took effect, running it again may repeat that effect.",
      "Run it again",
      "retry",
    ),
  deny(card) {
    const reason = text({ draft: card.draft, key: "deny", label: "Reason, which the agent is told" });
    const deny = () => card.decide("deny", () => ({ reason: reason.read()?.trim() || null }));
    return step(card, reason.node, submit("Deny", "danger"), deny);
  },
  failure(card) {
    const box = text({
      draft: card.draft,
      key: "failure",
      label: "What went wrong, which the agent is told",
    });
    const read = () => {
      if (!box.read()?.trim()) throw new FieldError(box.node, "Say what went wrong.");
      return { error: box.read() };
    };
    return step(card, box.node, submit("Record the failure", "danger"), () => card.decide("resolve", read));
  },
  result(card) {
    const label = "Result for the agent, as JSON or plain text";
    const box = text({ draft: card.draft, key: "result", label }, { long: true });
    return step(card, box.node, submit("Record the result"), () => recordResult(card, box.read() ?? ""));
  },
};

/** A result cannot be taken back, so one that looks like a slip is asked about first. */
function recordResult(card, written) {
  const found = parseOrUndefined(written);
  const ask = (warning, label) =>
    card.ask(confirmation(card, warning, label, "resolve", { result: written }));
  if (!written.trim())
    ask(
      "The result is empty. The agent is told that the call worked and gave nothing.",
      "Record an empty result",
    );
  else if (found === undefined && /^\s*[[{"]|[\]}]\s*$/.test(written))
    ask(
      "This looks like JSON, but it has a mistake. The agent would get it as plain text.",
      "Record it as text",
    );
  else card.decide("resolve", () => ({ result: found === undefined ? written : found }));
}

const confirmation = (card, warning, label, action, body = {}) =>
  step(card, notice("warn", warning), submit(label, "danger"), () => card.decide(action, () => body));
