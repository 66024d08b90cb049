// The bounds that a schema sets on one value, in a person's words. The server checks everything again.

import { counted } from "../base/dom.js";
import { approximate, isNumber } from "../base/json.js";

const length = (text) => [...text].length;
const hasTwins = (items) => new Set(items.map((item) => JSON.stringify(item))).size < items.length;

function matches(text, pattern) {
  try {
    return new RegExp(pattern, "u").test(text);
  } catch {
    return true; // a pattern that the browser cannot read is left to the server
  }
}

// The server takes any text for a `format`, and the tool would then fail on it. These catch only plain slips.
const FORMATS = new Map([
  ["date", [/^\d{4}-\d\d-\d\d$/, "a date, such as 2030-01-31"]],
  ["time", [/^\d\d:\d\d/, "a time, such as 14:30:00"]],
  ["date-time", [/^\d{4}-\d\d-\d\d[T ]\d\d:\d\d/i, "a date and time, such as 2030-01-31T14:30:00Z"]],
  ["email", [/.@./, "an email address"]],
]);

// For each keyword: whether a value breaks it, and what to ask for then.
const NUMBER = {
  type: [(value, type) => type === "integer" && !Number.isInteger(value), () => "Enter a whole number."],
  minimum: [(value, bound) => value < bound, (bound) => `Enter ${bound} or more.`],
  maximum: [(value, bound) => value > bound, (bound) => `Enter ${bound} or less.`],
  exclusiveMinimum: [(value, bound) => value <= bound, (bound) => `Enter more than ${bound}.`],
  exclusiveMaximum: [(value, bound) => value >= bound, (bound) => `Enter less than ${bound}.`],
};
const STRING = {
  format: [
    (text, format) => FORMATS.get(format)?.[0].test(text) === false,
    (format) => `Enter ${FORMATS.get(format)[1]}.`,
  ],
  pattern: [
    (text, pattern) => !matches(text, pattern),
    () => "This is not written in the form that is needed.",
  ],
  minLength: [
    (text, bound) => length(text) < bound,
    (bound) => `Use at least ${counted(bound, "character")}.`,
  ],
  maxLength: [
    (text, bound) => length(text) > bound,
    (bound) => `Use at most ${counted(bound, "character")}.`,
  ],
};
const LIST = {
  minItems: [(items, bound) => items.length < bound, (bound) => `Give at least ${bound}.`],
  maxItems: [(items, bound) => items.length > bound, (bound) => `Give at most ${bound}.`],
  uniqueItems: [(items, unique) => unique && hasTwins(items), () => "Give each only once."],
};

/** What to ask for if a value is out of bounds, or undefined. */
export function complaintAbout(value, schema) {
  const rules = isNumber(value)
    ? NUMBER
    : typeof value === "string"
      ? STRING
      : Array.isArray(value)
        ? LIST
        : {};
  const plain = (one) => (isNumber(one) ? approximate(one) : one);
  for (const [keyword, [breaks, wanted]] of Object.entries(rules))
    if (keyword in schema && breaks(plain(value), plain(schema[keyword])))
      return wanted(plain(schema[keyword]));
}

/** What to ask for when the server has refused a value for a reason that only it can check. */
export function complaintAfterRefusal(schema) {
  if (schema.multipleOf) return `Enter a multiple of ${approximate(schema.multipleOf)}.`;
  return "This was not accepted.";
}
