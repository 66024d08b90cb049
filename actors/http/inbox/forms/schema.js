// Reading a JSON Schema for a form: what kinds of value it takes, and what they are called.

import { words } from "../base/dom.js";
import { approximate, isNumber, isObject, member, same } from "../base/json.js";

const TYPE_NAMES = {
  string: "Text",
  integer: "A whole number",
  number: "A number",
  boolean: "Yes or no",
  array: "A list",
  object: "Fields",
};
// References may lead in a circle, so they are followed only this far.
const MOST_HOPS = 20;

/** A schema with its `$ref` and its `allOf` merged into it. */
export function resolved(schema, root, hops = 0) {
  if (!isObject(schema) || hops > MOST_HOPS) return {};
  const { $ref, allOf = [], ...own } = schema;
  const steps = typeof $ref === "string" && /^#(\/|$)/.test($ref) ? $ref.split("/").slice(1) : null;
  const target = steps?.reduce((at, step) => at?.[step], root);
  return [...[target, ...allOf].map((part) => resolved(part, root, hops + 1)), own].reduce(merged);
}

function merged(base, more) {
  const both = { ...base, ...more };
  if (base.properties && more.properties) {
    const joined = Object.entries(more.properties).map(([name, each]) => [
      name,
      { ...member(base.properties, name), ...each },
    ]);
    both.properties = { ...base.properties, ...Object.fromEntries(joined) };
  }
  if (base.required && more.required) both.required = [...base.required, ...more.required];
  return both;
}

/** The alternatives that a schema offers besides null, and whether it takes null. A plain schema is one. */
export function variantsOf(schema, root) {
  const { anyOf, oneOf, title, description, default: _, ...shared } = schema;
  const given = anyOf ?? oneOf ?? [schema.type].flat().map((type) => ({ type }));
  const all = given.map((one) => merged(shared, resolved(one, root)));
  const variants = all.filter((one) => one.type !== "null");
  return { variants, nullable: variants.length < all.length };
}

/** The values that a schema lists, if it takes no others. */
export const optionsOf = (schema) => ("const" in schema ? [schema.const] : schema.enum);

export function typeOf(value) {
  if (isNumber(value)) return "number";
  return value === null ? "null" : Array.isArray(value) ? "array" : typeof value;
}

/** Whether a value is of a variant's kind. That is enough to tell variants apart, and is no validation. */
export function isOfKind(value, variant, root) {
  if (optionsOf(variant)) return optionsOf(variant).some((option) => same(option, value));
  if (variant.type === "integer") return isNumber(value) && Number.isInteger(approximate(value));
  if (typeof variant.type === "string" && variant.type !== typeOf(value)) return false;
  if (!isObject(value)) return true;
  const hasItsTag = ([name, tag]) => !Object.hasOwn(value, name) || same(value[name], tag);
  return (
    (variant.required ?? []).every((name) => Object.hasOwn(value, name)) &&
    tagsOf(variant, root).every(hasItsTag)
  );
}

/** The members that can have only one value, as pairs. Such a member says which variant an object is. */
const tagsOf = (variant, root) =>
  Object.entries(variant.properties ?? {})
    .map(([name, each]) => [name, optionsOf(resolved(each, root))])
    .filter(([, options]) => options?.length === 1)
    .map(([name, [tag]]) => [name, tag]);

export const optionName = (option) =>
  typeof option === "string"
    ? option
    : ({ true: "Yes", false: "No", null: "None" }[JSON.stringify(option)] ?? JSON.stringify(option));

export function variantName(variant, root) {
  const [tag] = tagsOf(variant, root);
  if (variant.title) return variant.title;
  if (optionsOf(variant)) return optionsOf(variant).map(optionName).join(", ");
  if (tag) return optionName(tag[1]);
  const members = variant.required?.length ? variant.required : Object.keys(variant.properties ?? {});
  return members.map(words).join(", ") || (TYPE_NAMES[variant.type] ?? "Something else");
}
