// What can be done about each kind of record. `card` has `record`, `decide`, `open`, `back` and `cancelRun`.

import { button, el, field, fill, notice } from "./dom.js";
import { formFor, json } from "./form.js";
import { isObject, parse, same } from "./json.js";
import { difference } from "./values.js";

export const choicesFor = (card) => CHOICES[card.record.kind](card);

const CHOICES = {
  approval(card) {
    const remember = rememberControl(card.record);
    const approve = () => card.decide("approve", () => ({ remember: remember.read() }));
    return [
      remember.node,
      row(
        card,
        button("Approve", approve, "primary"),
        button("Deny…", () => card.open(denial(card))),
        card.record.metadata.schema && button("Edit…", () => card.open(editor(card))),
      ),
    ];
  },
  input(card) {
    const form = formFor(card.record.schema);
    const answer = () => card.decide("answer", () => ({ value: form.read() }));
    const dismiss = button("Dismiss", () => card.decide("dismiss", () => ({})));
    return formOf(answer, form.node, row(card, submit("Send answer"), dismiss));
  },
  deferred: (card) =>
    row(
      card,
      button("Give the result…", () => card.open(result(card)), "primary"),
      button("Report a failure…", () => card.open(failure(card))),
    ),
  in_doubt: (card) =>
    row(
      card,
      button("It took effect…", () => card.open(result(card))),
      button("It did not…", () => card.open(failure(card))),
      button("Run it again…", () => card.open(retry(card))),
    ),
};

function row(card, ...buttons) {
  return el(
    "div.buttons",
    buttons,
    button("Cancel run…", () => card.open(cancelling(card)), "text.last"),
  );
}

const submit = (label, kind = "primary") => el(`button.${kind}`, { type: "submit" }, label);

function formOf(action, ...children) {
  const onsubmit = (event) => {
    event.preventDefault();
    action();
  };
  return el("form.fields", { onsubmit }, children);
}

/** A second step: some fields, a button that decides, and a way back. */
function step(card, fields, decider, action, ...others) {
  return formOf(action, fields, el("div.buttons", decider, others, button("Back", card.back, "text.back")));
}

function rememberControl(record) {
  const keys = record.metadata.grant_keys ?? [];
  const options = [false, true, ...keys];
  const labels = ["Just this once", "Remember for identical calls in this session"];
  labels.push(...keys.map((key) => `Remember for ${key} in this session`));
  const select = el(
    "select",
    { "aria-label": "Remember" },
    labels.map((label) => el("option", label)),
  );
  return { node: el("div.remember", select), read: () => options[select.selectedIndex] };
}

function denial(card) {
  const reason = el("input", { autocomplete: "off" });
  const deny = () => card.decide("deny", () => ({ reason: reason.value.trim() || null }));
  return step(card, field("Reason, which the agent is told", reason), submit("Deny", "danger"), deny);
}

function editor(card) {
  const before = card.record.reviewed_arguments;
  const [box, remember, changes] = [json("Arguments", before), rememberControl(card.record), el("div")];
  const edited = () => {
    const after = box.read();
    if (!isObject(after)) throw new Error("Arguments must be one JSON object.");
    return after;
  };
  const compare = () => {
    try {
      fill(changes, difference(before, edited()));
    } catch (error) {
      fill(changes, el("p.quiet", error.message));
    }
  };
  box.node.addEventListener("input", compare);
  compare();
  const approval = () => ({ arguments: same(before, edited()) ? null : edited(), remember: remember.read() });
  const save = button("Save without approving", () => card.decide("amend", () => ({ arguments: edited() })));
  const fields = [box.node, el("div.field", el("span.label", "Changes"), changes), remember.node];
  return step(card, fields, submit("Approve with changes"), () => card.decide("approve", approval), save);
}

function result(card) {
  const box = el("textarea.code", { rows: 3, spellcheck: "false" });
  const read = () => {
    try {
      return { result: parse(box.value) };
    } catch {
      return { result: box.value };
    }
  };
  const fields = field("Result for the agent, as JSON or plain text", box);
  return step(card, fields, submit("Record the result"), () => card.decide("resolve", read));
}

function failure(card) {
  const box = el("input", { required: true, autocomplete: "off" });
  const fail = () => card.decide("resolve", () => ({ error: box.value }));
  return step(
    card,
    field("What went wrong, which the agent is told", box),
    submit("Record the failure", "danger"),
    fail,
  );
}

function retry(card) {
  const warning = notice(
    "warn",
    "If the first attempt took effect, running it again may repeat that effect.",
  );
  return step(card, warning, submit("Run it again", "danger"), () => card.decide("retry", () => ({})));
}

export function cancelling(card) {
  const reason = el("input", { autocomplete: "off" });
  const fields = [
    el("p", "This ends the run and all that it waits for."),
    field("Reason (optional)", reason),
  ];
  return step(card, fields, submit("Cancel the run", "danger"), () =>
    card.cancelRun(reason.value.trim() || null),
  );
}
