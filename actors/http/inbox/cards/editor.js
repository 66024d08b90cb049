// The step that edits a call's arguments, field by field or as JSON, and shows the difference as it is typed.

import { button, el, fill } from "../base/dom.js";
import { isObject, parse, same } from "../base/json.js";
import { FieldError } from "../forms/errors.js";
import { formFor } from "../forms/form.js";
import { difference } from "../values/values.js";
import { votesOf } from "./records.js";
import { rememberControl } from "./remember.js";
import { step } from "./steps.js";

// The draft's keys: whether the JSON is on show, the value that was carried over to this view, and its fields.
const [AS_JSON, CARRIED, FIELDS] = ["as JSON", "edit carried", "edit fields"];
// The arguments as they stood when the edit was begun.
const BEGUN = "edit begun";

const OUTDATED =
  "You began this edit before the request was changed. Check that it undoes nothing that should stay.";

export function editor(card) {
  const { draft, record } = card;
  const before = record.reviewed_arguments;
  const [slot, changes, remember] = [el("div"), el("div"), rememberControl(record, { editing: true })];
  let form;

  const edited = () => {
    const after = form.read();
    if (!isObject(after)) throw new FieldError(form.node, "The arguments must be one JSON object, in { }.");
    return after;
  };
  const compare = () => {
    try {
      const isOutdated = draft.get(BEGUN) && draft.get(BEGUN) !== JSON.stringify(before);
      fill(changes, isOutdated && el("p.notice.warn", OUTDATED), difference(before, edited()));
    } catch {
      fill(changes, el("p.quiet", "The changes show here once every field can be read."));
    }
  };
  const show = () => {
    const initial = draft.get(CARRIED) ? parse(draft.get(CARRIED)) : before;
    const place = {
      draft,
      key: FIELDS,
      label: "Arguments",
      initial,
      inValue: true,
      asJson: draft.get(AS_JSON),
    };
    form = formFor(record.metadata.schema, place);
    fill(slot, form.node);
    fill(switcher, draft.get(AS_JSON) ? "Edit as fields" : "Edit as JSON");
    compare();
  };
  const switchView = () =>
    card.checked(() => {
      const after = edited();
      draft.clear(FIELDS);
      draft.set(CARRIED, same(after, before) ? undefined : JSON.stringify(after));
      draft.set(AS_JSON, draft.get(AS_JSON) ? undefined : true);
      show();
    });
  const switcher = button("", switchView, "text.minor");
  const undo = button("Undo my changes", () => (draft.clear("edit"), show()), "text.minor");
  slot.addEventListener("input", () => {
    if (!draft.get(BEGUN)) draft.set(BEGUN, JSON.stringify(before));
    compare();
  });
  show();

  const blame = (refusal) => form.blame(refusal);
  const approval = () => ({ arguments: same(before, edited()) ? null : edited(), remember: remember.read() });
  const approve = () => card.decide("approve", approval, blame);
  const save = () => card.decide("amend", () => ({ arguments: edited() }), blame);
  // A vote may come while the editor is open, so the warning does not wait for one.
  const mayHaveVotes = votesOf(record).length > 0 || record.metadata.votes_needed > 1;
  const fields = [
    slot,
    el("div.links", switcher, undo),
    el("div.field", el("span.label", "Changes"), changes),
    mayHaveVotes && el("p.expiry", "A change clears any approvals that were given so far."),
    remember.node,
  ];
  // Enter in a field only ends the typing. An edit is approved by its button, after a look at the difference.
  const decider = button("Approve with changes", approve, "primary");
  return step(card, fields, decider, compare, button("Save without approving", save));
}
