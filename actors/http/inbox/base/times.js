// Showing moments, in the reader's own zone and always with their date.

import { el, fill } from "./dom.js";

const TO_THE_MINUTE = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
const TO_THE_SECOND = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const UNITS = [
  ["day", 86400],
  ["hour", 3600],
  ["minute", 60],
];

/** The date and the time. */
export function dated(moment, { seconds = false } = {}) {
  const date = new Date(moment);
  // Some locales put a narrow space before "PM", which would be marked as an unseen character.
  const text = (seconds ? TO_THE_SECOND : TO_THE_MINUTE).format(date).replace(/[\s\p{Cf}]+/gu, " ");
  return el("time", { datetime: date.toISOString() }, text);
}

/** How long ago or how soon, which is kept up to date, and then the date and the time. */
export function when(moment) {
  const date = new Date(moment);
  return [el("time.relative", { datetime: date.toISOString() }, relative(date)), " (", dated(date), ")"];
}

export function updateTimes() {
  for (const node of document.querySelectorAll("time.relative"))
    fill(node, relative(new Date(node.dateTime)));
}

function relative(date) {
  const seconds = (date - Date.now()) / 1000;
  const [unit, size] = UNITS.find(([, size]) => Math.abs(seconds) >= size) ?? [];
  if (!unit) return seconds > 1 ? "in under a minute" : "just now";
  return new Intl.RelativeTimeFormat("en").format(Math.trunc(seconds / size), unit);
}
