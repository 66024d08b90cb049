// A form made from a JSON Schema, for an answer or for an edit of arguments. The server has the last word.
//
// A control stands at a `place`: `{label, initial, optional, depth, key, draft, root}`. `initial` is the value that
// it starts from, and it gives exactly that back for as long as nobody touches it. `key` names it in the draft,
// and `root` is the whole schema. Where the schema does not describe `initial`, the value's own shape is used.
// `inValue` says that `initial` is part of a value that is being edited, and `asJson` asks for one box of JSON.
//
// A control is `{node, read}`. `read(path, seen)` gives the value, or undefined for none, or throws a FieldError.
// It notes in `seen` which control stands at which path, so that a refusal by the server can be shown there.

import { button, el, fill, words } from "../base/dom.js";
import { member, parse, pathText, same } from "../base/json.js";
import { FieldError } from "./errors.js";
import { choice, choiceOrText, json, number, text } from "./inputs.js";
import { complaintAbout, complaintAfterRefusal } from "./rules.js";
import { isOfKind, optionName, optionsOf, resolved, typeOf, variantName, variantsOf } from "./schema.js";

// A value that is deeper than this, or has more parts, is written as JSON.
const DEEPEST = 12;
const MOST_PARTS = 200;

/** `read()` gives the value. `blame(refusal)` gives the FieldError for the server's refusal of that value. */
export function formFor(schema, place) {
  const root = schema ?? { type: "string" };
  const whole = control(root, { optional: false, depth: 0, root, ...place });
  let seen = new Map();
  const blame = ({ detail }) => {
    // The detail reads like "the answer does not fit the question: items[2].price: 0 is less than …".
    const [, path] = detail.split(": ");
    const at = seen.get(path) ?? seen.get("");
    return new FieldError(at.node, complaintAfterRefusal(at.schema), detail);
  };
  return { node: whole.node, read: () => whole.read([], (seen = new Map())), blame };
}

function control(given, place) {
  const schema = resolved(given, place.root);
  const { variants, nullable } = variantsOf(schema, place.root);
  // A default fills a control only where no value is being edited, since it would there be a change.
  const initial = place.initial === undefined && !place.inValue ? schema.default : place.initial;
  const optional = place.optional || nullable;
  const label = optional ? `${place.label} (optional)` : place.label;
  const isUnset = initial === null && nullable;
  const inner = oneOf(variants, { ...place, label, optional, initial: isUnset ? undefined : initial });
  if (schema.description) inner.node.append(el("span.hint", schema.description));

  const read = (path, seen) => {
    const bounds = variants.length === 1 ? variants[0] : {};
    seen.set(pathText(path), { node: inner.node, schema: bounds });
    const held = inner.read(path, seen);
    const found = held === "" && nullable && initial !== "" ? undefined : held;
    if (found === undefined && !optional) throw new FieldError(inner.node, needed(inner.node));
    // Leaving a member out would bring its default back, so null is given where it was there or had a default.
    if (found === undefined) return nullable && (!place.optional || initial !== undefined) ? null : undefined;
    const complaint = !(place.inValue && same(found, initial)) && complaintAbout(found, bounds);
    if (complaint) throw new FieldError(inner.node, complaint);
    return found;
  };
  return { node: inner.node, read };
}

const needed = (node) => (node.querySelector("[type=radio]") ? "Choose one." : "Fill this in.");

/** A choice among the variants, with the chosen one's own controls below it. */
function oneOf(variants, place) {
  const { initial, root } = place;
  const fitting = initial === undefined ? -1 : variants.findIndex((one) => isOfKind(initial, one, root));
  if (initial !== undefined && fitting < 0) return ofKind({}, place);
  if (variants.length <= 1) return ofKind(variants[0] ?? {}, place);
  if (variants.every(optionsOf)) {
    const namesOf = (one) =>
      one.title && optionsOf(one).length === 1 ? [one.title] : optionsOf(one).map(optionName);
    return choice(place, variants.flatMap(optionsOf), { names: variants.flatMap(namesOf) });
  }
  const names = variants.map((one) => variantName(one, root));
  const which = choice({ ...place, initial: fitting < 0 ? undefined : fitting }, [...variants.keys()], {
    names,
  });
  return shownBy(which, (index) => {
    const start = index === fitting ? { initial } : { initial: undefined, inValue: false };
    const [key, label] = [`${place.key}/as ${index}`, names[index]];
    return control(variants[index], {
      ...place,
      ...start,
      key,
      label,
      optional: false,
      depth: place.depth + 1,
      bare: true,
    });
  });
}

/** The control that `make(chosen)` gives, below the control `by`. It is made on demand, since a schema may be endless. */
function shownBy(by, make) {
  const slot = el("div.group");
  let shown;
  const show = () => fill(slot, (shown = by.read() === undefined ? undefined : make(by.read()))?.node);
  by.node.addEventListener("input", show);
  show();
  return { node: el("div.fields", by.node, slot), read: (path, seen) => shown?.read(path, seen) };
}

function ofKind(schema, place) {
  const { initial, depth } = place;
  if (place.asJson) return json(place);
  const type = schema.type ?? (initial === undefined ? schema.properties && "object" : typeOf(initial));
  const long = depth === 0;
  if (optionsOf(schema)) return listedValue(optionsOf(schema), place);
  if (type === "boolean") return choice(place, [true, false]);
  if (type === "string" && schema.examples?.length && !place.inValue)
    return choiceOrText(place, schema.examples, { long });
  if (type === "string") return text(place, { long });
  if (type === "integer" || type === "number") return number(place);
  const parts = Object.keys({ ...schema.properties, ...initial }).length;
  if (depth >= DEEPEST || parts > MOST_PARTS) return json(place);
  if (type === "array") return listOf(schema, place);
  return type === "object" && parts > 0 ? objectOf(schema, place) : json(place);
}

/** A needed member that can have only one value asks nothing. It is how a variant says which it is. */
function listedValue(options, place) {
  const isFixed = options.length === 1 && place.depth > 0 && !place.optional;
  return isFixed ? { node: el("div", { hidden: true }), read: () => options[0] } : choice(place, options);
}

/** The place of a member or an item. */
const within = (place, step, own) => ({
  draft: place.draft,
  root: place.root,
  key: `${place.key}/${JSON.stringify(step)}`,
  depth: place.depth + 1,
  ...own,
});

/** An optional object has a switch, since its members' defaults would otherwise set it. */
function objectOf(schema, place) {
  if (place.optional) {
    const initial = place.initial === undefined ? undefined : true;
    const set = choice({ ...place, key: `${place.key}/set`, initial }, [true], { names: ["Set"] });
    return shownBy(set, () => objectOf(schema, { ...place, optional: false, bare: true }));
  }
  const [initial, properties] = [place.initial ?? {}, schema.properties ?? {}];
  const members = Object.keys({ ...initial, ...properties }).map((name) => {
    const described = member(properties, name) ?? schema.additionalProperties;
    // An edit may not leave out an argument, and nothing says that a member which the schema lacks is optional.
    const isArgument = place.depth === 0 && place.inValue && Object.hasOwn(initial, name);
    const isKept = isArgument || !Object.hasOwn(properties, name);
    const optional = !isKept && !(schema.required ?? []).includes(name);
    const label = place.inValue ? name : (described?.title ?? words(name));
    const inValue = place.inValue && place.initial !== undefined;
    return [
      name,
      control(described, within(place, name, { label, optional, inValue, initial: member(initial, name) })),
    ];
  });
  const read = (path, seen) => {
    const found = members.map(([name, one]) => [name, one.read([...path, name], seen)]);
    return Object.fromEntries(found.filter(([, each]) => each !== undefined));
  };
  const nodes = members.map(([, one]) => one.node);
  const isBare = place.depth === 0 || place.bare;
  return {
    node: isBare ? el("div.fields", nodes) : el("fieldset.group", el("legend.label", place.label), nodes),
    read,
  };
}

/**
 * A draft knows items by their position. If an amendment has added, removed or moved any since the draft was
 * `begun`, it would fall on other items, so it goes on with the list that it was begun on.
 */
function itemsToEdit(items, begun) {
  const old = begun ? parse(begun) : items;
  const hasMoved = (item, index) => !same(item, old[index]) && old.some((one) => same(one, item));
  return old.length !== items.length || items.some(hasMoved) ? old : items;
}

/** Items have ids, which they keep when others are removed. Those below the initial length are the initial items. */
function listOf(schema, place) {
  const { draft, label, root } = place;
  const key = `${place.key}/items`;
  const options = optionsOf(resolved(schema.items, root));
  const unlessEmpty = (items) =>
    items?.length || !place.optional || place.initial !== undefined ? (items ?? []) : undefined;
  if (options && (place.initial ?? []).every((one) => isOfKind(one, { enum: options }))) {
    const boxes = choice(place, options, { many: true });
    return { node: boxes.node, read: () => unlessEmpty(boxes.read()) };
  }

  const begunKey = `${place.key}/begun`;
  const initial = itemsToEdit(place.initial ?? [], draft.get(begunKey));
  const fewest = place.initial || place.optional ? 0 : Math.min(schema.minItems ?? 0, MOST_PARTS);
  let ids = draft.get(key) ?? [...Array(Math.max(initial.length, fewest)).keys()];
  let items;
  const change = (next, focused) => {
    draft.set(key, (ids = next));
    show();
    (items[focused]?.node.querySelector("input, textarea") ?? add).focus();
    rows.dispatchEvent(new Event("input", { bubbles: true }));
  };
  const remove = (id) => {
    draft.clear(`${key}/${id}.`);
    change(ids.filter((other) => other !== id));
  };
  const item = (id, index) => {
    const inValue = place.inValue && id < initial.length;
    const own = {
      label: `Item ${index + 1}`,
      optional: false,
      inValue,
      initial: initial[id],
      key: `${key}/${id}.`,
    };
    return control(schema.prefixItems?.[index] ?? schema.items, within(place, id, own));
  };
  const show = () => {
    items = ids.map(item);
    const row = ({ node }, index) =>
      el(
        "div.item",
        node,
        button(`Remove item ${index + 1}`, () => remove(ids[index]), "text.minor"),
      );
    fill(rows, items.map(row));
  };
  const oninput = () => place.inValue && draft.set(begunKey, JSON.stringify(initial));
  const rows = el("div.fields", { oninput });
  const nextId = () => Math.max(initial.length - 1, ...ids) + 1;
  const add = button("Add an item", () => change([...ids, nextId()], ids.length), "minor");
  show();
  const read = (path, seen) => unlessEmpty(items.map((one, index) => one.read([...path, index], seen)));
  return { node: el("fieldset.group", el("legend.label", label), rows, add), read };
}
