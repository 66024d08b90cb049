// Showing JSON values, and the difference between two sets of arguments.

import { el } from "./dom.js";
import { isNumber, isObject, same } from "./json.js";

/** A string stands in quotes, so that "7" is not taken for 7 and a trailing space shows. */
export function value(shown) {
  if (typeof shown === "string") return el("code.value.string", '"', el("span.content", shown), '"');
  return el(`code.value${isNumber(shown) ? ".number" : ""}`, JSON.stringify(shown ?? null, null, 2));
}

export function table(object) {
  if (!isObject(object)) return el("div.table.whole", value(object));
  const rows = Object.entries(object).map(([name, each]) =>
    el("div.row", el("dt", name), el("dd", value(each))),
  );
  return rows.length ? el("dl.table", rows) : el("p.quiet", "No arguments.");
}

export function difference(before, after) {
  const rows = [...changes(before, after, "")].map(([name, old, fresh]) =>
    el("div.row", el("dt", name), el("dd", side("del", "−", old), side("ins", "+", fresh))),
  );
  return rows.length ? el("dl.table.difference", rows) : el("p.quiet", "No changes yet.");
}

const side = (tag, sign, shown) => shown !== undefined && el(tag, el("span.sign", sign), value(shown));

function* changes(before, after, name) {
  const lists = Array.isArray(before) && Array.isArray(after);
  if (!lists && !(isObject(before) && isObject(after))) {
    if (!same(before, after)) yield [name, before, after];
    return;
  }
  const [old, fresh] = [new Map(Object.entries(before)), new Map(Object.entries(after))];
  for (const key of new Set([...old.keys(), ...fresh.keys()])) {
    yield* changes(old.get(key), fresh.get(key), lists ? `${name}[${key}]` : name ? `${name}.${key}` : key);
  }
}
