// The controls for one value: text, a number, a choice, and JSON for whatever has no other.
//
// Each takes a `place`, as form.js describes it, and gives `{node, read}`. `read()` gives undefined while the
// control is empty, and throws a FieldError if what it holds cannot be read.

import { el, field } from "../base/dom.js";
import { isMultiline, isNumber, parseOrUndefined, same } from "../base/json.js";
import { editableJson, withCodes, withoutCodes } from "../base/unseen.js";
import { FieldError } from "./errors.js";
import { optionName } from "./schema.js";

const MOST_ROWS = 14;
// A text that is longer than this gets a box that wraps it.
const ONE_ROW = 60;
const CODE = { class: "code", spellcheck: "false", autocapitalize: "off", autocorrect: "off" };
let groups = 0;

/** A labelled box that shows the draft's text, or else `written`, and keeps what is typed in the draft. */
function box({ draft, key, label }, written, { long, ...attributes } = {}) {
  const shown = draft.get(key) ?? written;
  const rows = Math.min(shown.split("\n").length + 1, MOST_ROWS);
  const oninput = () => draft.set(key, input.value === written ? undefined : input.value);
  const isLong = long || isMultiline(shown) || shown.length > ONE_ROW;
  const input = el(isLong ? "textarea" : "input", {
    rows: isLong && rows,
    autocomplete: "off",
    oninput,
    ...attributes,
  });
  input.value = shown;
  return { node: el("div.field", field(label, input)), input };
}

/** A text box turns every line end into LF, so a text whose lines all end in CRLF gets those back when it is read. */
export function text(place, { long = false } = {}) {
  const initial = place.initial ?? "";
  const isCrlf = initial.includes("\r\n") && !/(?<!\r)\n/.test(initial);
  const plain = isCrlf ? initial.replaceAll("\r\n", "\n") : initial;
  const { node, input } = box(place, withCodes(plain), { long, ...(isMultiline(initial) && CODE) });
  if (withCodes(plain) !== plain) node.append(el("span.hint", "⟦U+…⟧ stands for one invisible character."));
  const read = () => withoutCodes(isCrlf ? input.value.replaceAll("\n", "\r\n") : input.value);
  // Emptying a text that was there gives the empty text, where a box that was never filled gives none.
  return { node, input, read: () => read() || (typeof place.initial === "string" ? "" : undefined) };
}

export function number(place) {
  const { node, input } = box(place, isNumber(place.initial) ? JSON.stringify(place.initial) : "");
  return { node, read: () => parsed(input.value, node, "Enter a number, such as 12 or 3.5.", isNumber) };
}

export function json(place) {
  const written = place.initial === undefined ? "" : editableJson(place.initial);
  const { node, input } = box({ ...place, label: `${place.label}, as JSON` }, written, {
    long: true,
    ...CODE,
  });
  const complaint = "This is not valid JSON. Check its quotes, commas and brackets.";
  return { node, read: () => parsed(input.value, node, complaint) };
}

function parsed(written, node, complaint, fits = () => true) {
  if (!written.trim()) return undefined;
  const found = parseOrUndefined(written);
  if (found === undefined || !fits(found)) throw new FieldError(node, complaint);
  return found;
}

/** Radio buttons, or with `many` check boxes. An optional choice of one can be put back to "Not set". */
export function choice(place, options, { names = options.map(optionName), many = false } = {}) {
  const { draft, label, initial } = place;
  // An amendment may put another kind of control at this place, so each kind has its own key in the draft.
  const key = `${place.key}/chosen`;
  const mayUnset = !many && place.optional && !options.includes(null);
  const [values, labels] = mayUnset
    ? [
        [...options, undefined],
        [...names, "Not set"],
      ]
    : [options, names];
  const was = many ? (initial ?? []) : [mayUnset && initial === null ? undefined : initial];
  const spelled = (one) => JSON.stringify(one) ?? "";
  const chosen = draft.get(key) ?? was.map(spelled);
  const picked = () => values.filter((_, index) => boxes[index].checked);
  const oninput = () => draft.set(key, picked().map(spelled));
  const shared = { type: many ? "checkbox" : "radio", name: `choice-${++groups}`, oninput };
  const boxes = values.map((one) => el("input", { ...shared, checked: chosen.includes(spelled(one)) }));
  const shown = labels.map((name, index) => el("label.choice", boxes[index], el("span", name)));
  const node = el("fieldset.field", el("legend.label", label), el("div.choices", shown));
  const clear = () => (boxes.forEach((one) => (one.checked = false)), oninput());
  // Check boxes have an order of their own, which must not count as a change to a list that nobody touched.
  const readMany = () => (draft.get(key) ? picked() : initial);
  return { node, clear, read: many ? readMany : () => picked()[0] };
}

/** The examples as choices, and a box for any other text. Using one clears the other. */
export function choiceOrText(place, examples, options) {
  const isOffered = examples.some((one) => same(one, place.initial));
  const offered = choice(place, examples);
  const [key, initial] = [`${place.key}/own`, isOffered ? undefined : place.initial];
  const own = text({ ...place, key, initial, label: "Or in your own words" }, options);
  offered.node.addEventListener("input", () => place.draft.set(key, (own.input.value = "")));
  own.node.addEventListener("input", offered.clear);
  return { node: el("div.fields", offered.node, own.node), read: () => own.read() || offered.read() };
}
