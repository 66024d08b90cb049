// A form made from a JSON Schema. What has no control of its own is written as JSON. The server has the last word.

import { el, field, words } from "./dom.js";
import { editable, isNumber, isObject, parse, same } from "./json.js";

const DEEPEST = 5;
let groups = 0;

/** `{node, read}`. `read()` gives the answer, or throws an Error that says what to correct. */
export function formFor(schema) {
  const { node, read } = schema ? control(schema, schema, "Answer", true, 0) : text("Answer", { long: true });
  return { node, read: () => needed(read(), "Answer") };
}

function needed(given, label) {
  if (given === undefined) throw new Error(`${label} is needed.`);
  return given;
}

/** Each control's `read()` gives undefined while it is left empty. */
function control(given, root, label, required, depth) {
  const schema = resolved(given, root);
  const variants = schema.anyOf ?? schema.oneOf ?? [schema.type].flat().map((type) => ({ type }));
  const real = variants.filter((variant) => variant.type !== "null");
  const only = real.length === 1 ? resolved(real[0], root) : {};
  const title = required ? label : `${label} (optional)`;
  const { node, read } = controlOf({ ...schema, type: undefined, ...only }, root, title, depth);
  if (schema.description) node.append(el("span.hint", schema.description));
  if (required) return { node, read: real.length < variants.length ? () => read() ?? null : read };
  const leftOut = (found) => same(found, []) && !schema.default?.length;
  return { node, read: () => (leftOut(read()) ? undefined : read()) };
}

function controlOf(schema, root, label, depth) {
  const [type, items] = [schema.type, resolved(schema.items, root)];
  if (schema.enum || "const" in schema) return choice(label, schema.enum ?? [schema.const], schema.default);
  if (type === "boolean") return choice(label, [true, false], schema.default);
  if (type === "string" && Array.isArray(schema.examples) && schema.examples.length)
    return choiceOrText(label, schema, depth);
  if (type === "string") return text(label, { initial: schema.default, long: depth === 0 });
  if (type === "integer" || type === "number") return number(label, schema.default);
  if (type === "array" && items.enum) return choice(label, items.enum, schema.default, "checkbox");
  if (type === "array" && items.type === "string") return lines(label, schema.default);
  if (type === "object" && schema.properties && depth < DEEPEST) return group(label, schema, root, depth);
  return json(label, schema.default);
}

function resolved(schema, root) {
  if (!isObject(schema)) return {};
  if (!schema.$ref?.startsWith("#/")) return schema;
  return {
    ...schema.$ref
      .split("/")
      .slice(1)
      .reduce((at, step) => at?.[step], root),
    ...schema,
  };
}

function group(label, schema, root, depth) {
  const members = Object.entries(schema.properties).map(([name, member]) => {
    const [title, required] = [member.title ?? words(name), (schema.required ?? []).includes(name)];
    return { name, title, required, ...control(member, root, title, required, depth + 1) };
  });
  const read = () => {
    const given = members.map((member) => [member, member.read()]);
    if (depth > 0 && given.every(([, found]) => found === undefined)) return undefined;
    for (const [member, found] of given) if (member.required) needed(found, member.title);
    return Object.fromEntries(given.map(([member, found]) => [member.name, found]));
  };
  const nodes = members.map((member) => member.node);
  return {
    node: depth ? el("fieldset.group", el("legend.label", label), nodes) : el("div.fields", nodes),
    read,
  };
}

function choice(label, options, initial, type = "radio") {
  const name = `choice-${++groups}`;
  const chosen = type === "radio" ? [initial] : (initial ?? []);
  const boxes = options.map((option) =>
    el("input", { type, name, checked: chosen.some((one) => same(one, option)) }),
  );
  const shown = (option) =>
    typeof option === "string"
      ? option
      : ({ true: "Yes", false: "No" }[JSON.stringify(option)] ?? JSON.stringify(option));
  const labels = options.map((option, index) => el("label.choice", boxes[index], el("span", shown(option))));
  const picked = () => options.filter((_, index) => boxes[index].checked);
  const node = el("fieldset.field", el("legend.label", label), el("div.choices", labels));
  return { node, read: type === "radio" ? () => picked()[0] : picked };
}

/** The examples as choices, and a box for any other text. Using one clears the other. */
function choiceOrText(label, schema, depth) {
  const offered = choice(label, schema.examples, schema.default);
  const initial = schema.examples.includes(schema.default) ? "" : schema.default;
  const own = text("Or in your own words", { initial, long: depth === 0 });
  offered.node.addEventListener("change", () => (own.node.lastChild.value = ""));
  own.node.addEventListener("input", () => {
    for (const box of offered.node.querySelectorAll("input")) box.checked = false;
  });
  return { node: el("div.fields", offered.node, own.node), read: () => own.read() ?? offered.read() };
}

function text(label, { initial, long, ...attributes }) {
  const box = el(long ? "textarea" : "input", { rows: long && 2, autocomplete: "off", ...attributes });
  box.value = initial ?? "";
  return { node: field(label, box), read: () => box.value || undefined };
}

function lines(label, initial) {
  const { node, read } = text(`${label}, one a line`, { initial: initial?.join("\n"), long: true });
  return { node, read: () => read()?.split("\n").filter(Boolean) ?? [] };
}

function number(label, initial) {
  const { node, read } = text(label, { initial: isNumber(initial) ? JSON.stringify(initial) : "" });
  return { node, read: () => parsed(read(), `${label} must be a number.`, isNumber) };
}

export function json(label, initial) {
  const written = initial == null ? "" : editable(initial);
  const rows = Math.min(written.split("\n").length + 1, 16);
  const attributes = { class: "code", rows, spellcheck: "false", autocapitalize: "off" };
  const { node, read } = text(`${label}, as JSON`, { initial: written, long: true, ...attributes });
  return { node, read: () => parsed(read(), `${label}: this is not valid JSON.`) };
}

function parsed(written, complaint, fits = () => true) {
  if (!written?.trim()) return undefined;
  try {
    const found = parse(written);
    if (fits(found)) return found;
  } catch {
    // One complaint serves for text that is not JSON and for JSON of the wrong type.
  }
  throw new Error(complaint);
}
