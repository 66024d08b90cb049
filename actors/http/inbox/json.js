// JSON that keeps every number as it was written. A double would round 9007199254740993.

export const supported = typeof JSON.rawJSON === "function";

// Controls, format characters (those that change direction among them), odd spaces and blank glyphs.
export const UNSEEN = /(?![ \n\t])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]/gu;

export function parse(text) {
  return JSON.parse(text, (_, value, { source }) =>
    typeof value === "number" && String(value) !== source ? JSON.rawJSON(source) : value,
  );
}

export const isNumber = (value) => typeof value === "number" || JSON.isRawJSON(value);

export const isObject = (value) =>
  typeof value === "object" && value !== null && !Array.isArray(value) && !JSON.isRawJSON(value);

export const approximate = (value) => Number(JSON.stringify(value));

export const same = (left, right) => JSON.stringify(left) === JSON.stringify(right);

/** For a text box, where a character cannot be marked: each unseen one is written as its escape. */
export function editable(value) {
  const escape = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(value, null, 2).replace(UNSEEN, (found) => found.split("").map(escape).join(""));
}
