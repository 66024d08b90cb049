// JSON that keeps every number as it was written. A double would round 9007199254740993.

export const supported = typeof JSON.rawJSON === "function";

export function parse(text) {
  return JSON.parse(text, (_, value, { source }) =>
    typeof value === "number" && String(value) !== source ? JSON.rawJSON(source) : value,
  );
}

/** The value that a text spells, or undefined if it is not JSON. */
export function parseOrUndefined(text) {
  try {
    return parse(text);
  } catch {
    return undefined;
  }
}

export const isNumber = (value) => typeof value === "number" || JSON.isRawJSON(value);

export const isObject = (value) =>
  typeof value === "object" && value !== null && !Array.isArray(value) && !JSON.isRawJSON(value);

export const isMultiline = (value) => typeof value === "string" && value.includes("\n");

export const approximate = (value) => Number(JSON.stringify(value));

export const same = (left, right) => JSON.stringify(left) === JSON.stringify(right);

/** An object's own member. A key such as "constructor" would otherwise find one that every object inherits. */
export const member = (object, key) => (Object.hasOwn(object, key) ? object[key] : undefined);

/** A place inside a value, as in `files[0].content`. A key that could be taken for a path stands in quotes. */
export function pathText(steps) {
  const spelled = (step) =>
    typeof step === "string" && /^[\p{L}\p{N}_$-]+$/u.test(step) ? `.${step}` : `[${JSON.stringify(step)}]`;
  return steps.map(spelled).join("").replace(/^\./, "");
}
