// Showing JSON values, and the difference between two sets of arguments.

import { el } from "../base/dom.js";
import { isMultiline, isNumber, isObject, member, pathText, same } from "../base/json.js";
import { start } from "../base/unseen.js";
import { folded, foldedText } from "./folding.js";
import { lineDifference, lines } from "./lines.js";

const FIRST_ROWS = 20;
const LONG_STRING = 600;
// A list or an object whose JSON is this short is shown on one line.
const SHORT_JSON = 60;
// A call's name shows this many characters of each argument, and this many arguments.
const BRIEF = 60;
const BRIEF_ARGUMENTS = 8;

/** A string stands in quotes, so that "7" is not taken for 7 and a trailing space shows. */
export function value(shown) {
  if (isMultiline(shown)) return lines(shown);
  if (typeof shown === "string")
    return el("code.value.string", '"', el("span.content", foldedText(shown, LONG_STRING)), '"');
  const text = JSON.stringify(shown ?? null);
  if (text.length > SHORT_JSON && !isNumber(shown)) return lines(JSON.stringify(shown, null, 2));
  return el(`code.value${isNumber(shown) ? ".number" : ""}`, stringsApart(text));
}

/** Neighbouring strings in a right-to-left script would be drawn as one run, and so in reverse order. */
const stringsApart = (json) =>
  json
    .split(/("(?:[^"\\]|\\.)*")/s)
    .map((part, index) => (index % 2 ? el("span", { dir: "ltr" }, part) : part));

export function table(object) {
  if (!isObject(object)) return el("div.table.whole", value(object));
  const rows = entries(object).flatMap(([key, each]) => [...leaves(each, [key])]);
  return rows.length ? rowsOf("dl.table", rows, value) : el("p.quiet", "No arguments.");
}

export function difference(before, after) {
  const rows = [...changes(before, after, [])];
  return rows.length ? rowsOf("dl.table.difference", rows, change) : el("p.quiet", "No changes yet.");
}

/** What tells a call from its neighbours, as in `refund(order=7)`. */
export function callText(tool, given) {
  const pairs = Object.entries(isObject(given) ? given : {}).map(([name, each]) => `${name}=${brief(each)}`);
  return `${tool}(${pairs.slice(0, BRIEF_ARGUMENTS).join(", ")}${pairs.length > BRIEF_ARGUMENTS ? ", …" : ""})`;
}

export function brief(shown, length = BRIEF) {
  const text = JSON.stringify(shown);
  return text.length > length ? `${start(text, length)}…` : text;
}

/** Each row is a path, and then what `show` takes. */
function rowsOf(selector, rows, show) {
  const row = ([path, ...values]) => el("div.row", el("dt", pathText(path)), el("dd", show(...values)));
  const wrap = (fold) => el("div.row", el("dt", "…"), el("dd", fold));
  return el(
    selector,
    folded(rows, { first: FIRST_ROWS, noun: "value", show: row, textOf: JSON.stringify, wrap }),
  );
}

const entries = (whole) =>
  Array.isArray(whole) ? [...whole.entries()] : isObject(whole) ? Object.entries(whole) : [];

const holdsText = (whole) => isMultiline(whole) || entries(whole).some(([, each]) => holdsText(each));

/** A list or an object is taken apart if it holds text of several lines, which JSON would show as one. */
function* leaves(whole, path) {
  if (isMultiline(whole) || !holdsText(whole)) yield [path, whole];
  else for (const [key, each] of entries(whole)) yield* leaves(each, [...path, key]);
}

function change(old, fresh) {
  const areTexts = typeof old === "string" && typeof fresh === "string";
  if (areTexts && (isMultiline(old) || isMultiline(fresh))) return lineDifference(old, fresh);
  return [side("del", "−", old), side("ins", "+", fresh)];
}

const side = (tag, sign, shown) =>
  shown !== undefined &&
  el(`${tag}.side`, el("span.sign", sign), isObject(shown) && holdsText(shown) ? table(shown) : value(shown));

function* changes(before, after, path) {
  const areLists = Array.isArray(before) && Array.isArray(after);
  if (!areLists && !(isObject(before) && isObject(after))) {
    if (!same(before, after)) yield [path, before, after];
    return;
  }
  for (const key of new Set([...entries(before), ...entries(after)].map(([key]) => key)))
    yield* changes(member(before, key), member(after, key), [...path, key]);
}
