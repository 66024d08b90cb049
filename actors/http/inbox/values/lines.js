// Showing text of several lines as its lines, with their numbers, and the difference between two such texts.

import { counted, el } from "../base/dom.js";
import { editScript } from "./edit-script.js";
import { folded, foldedText } from "./folding.js";

const FIRST_LINES = 12;
const FIRST_CHANGES = 40;
const LONG_LINE = 500;
// This many unchanged lines are shown on each side of a change.
const AROUND = 2;

/** A text's lines, each with its line end. */
const split = (text) => text.match(/[^\n]*\n|[^\n]+/g) ?? [];
const withoutEnd = (line) => line.replace(/\r?\n$/, "");

export function lines(text, first = FIRST_LINES) {
  const rows = split(text).map((line, index) => ({ line, number: index + 1 }));
  const ends = lineEnds(text);
  const shown = foldedRows(rows, first, "line", ends);
  return el("div.lines", el("div.caption", counted(rows.length, "line"), ends.note), shown);
}

export function lineDifference(before, after) {
  const [rows, ends] = [editScript(split(before), split(after)), lineEnds(before + after)];
  const total = (sign) => rows.filter((one) => one.sign === sign).length;
  const caption = `${counted(total("−"), "line")} removed, ${total("+").toLocaleString("en")} added`;
  const shown = stretches(rows).map((stretch, index, all) =>
    stretch[0].sign
      ? foldedRows(paired(stretch), FIRST_CHANGES, "changed line", ends)
      : unchanged(stretch, index > 0 ? AROUND : 0, index < all.length - 1 ? AROUND : 0, ends),
  );
  return el("div.lines", el("div.caption", caption, ends.note), shown);
}

/** Line ends are named once if they are all CRLF, and marked line by line if they are of both kinds. */
function lineEnds(text) {
  const [crlf, lf] = [text.includes("\r\n"), /(?<!\r)\n/.test(text)];
  return { mixed: crlf && lf, note: crlf && (lf ? ", CRLF where marked" : ", CRLF") };
}

/** The rows in runs, which are changed and unchanged by turns. */
function stretches(rows) {
  const found = [];
  for (const one of rows) {
    if (found.length && !found.at(-1)[0].sign === !one.sign) found.at(-1).push(one);
    else found.push([one]);
  }
  return found;
}

function unchanged(rows, head, tail, ends) {
  const show = (one) => row(one, ends);
  if (rows.length <= head + tail + 1) return rows.map(show);
  const end = rows.length - tail;
  const middle = foldedRows(rows.slice(head, end), 0, "unchanged line", ends);
  return [rows.slice(0, head).map(show), middle, rows.slice(end).map(show)];
}

/** Where as many lines came as went, each is given the `other` that it replaces or is replaced by. */
function paired(rows) {
  const [went, came] = ["−", "+"].map((sign) => rows.filter((one) => one.sign === sign));
  const against = (others) => (one, index) => ({ ...one, other: others[index].line });
  return went.length === came.length ? [...went.map(against(came)), ...came.map(against(went))] : rows;
}

const foldedRows = (rows, first, noun, ends) =>
  folded(rows, { first, noun, show: (one) => row(one, ends), textOf: (one) => one.line });

function row({ line, number, sign, other }, ends) {
  const text = withoutEnd(line);
  const isCompared = other !== undefined && text.length <= LONG_LINE;
  const lacksEnd = sign && !line.endsWith("\n") && other?.endsWith("\n");
  const end = lacksEnd ? "no line end" : ends.mixed && line.endsWith("\r\n") && "CRLF";
  return el(
    `${{ "−": "del", "+": "ins" }[sign] ?? "div"}.line`,
    el("span.line-number", number),
    el("span.sign", sign),
    el(
      "code",
      isCompared ? withChangedWords(text, withoutEnd(other)) : foldedText(text, LONG_LINE),
      end && el("span.line-end", end),
    ),
  );
}

/** A line with the stretch from its first changed word to its last picked out. */
function withChangedWords(text, other) {
  const [ours, theirs] = [text, other].map((one) => one.split(/( +)/));
  const most = Math.min(ours.length, theirs.length);
  let [head, tail] = [0, 0];
  while (head < most && ours[head] === theirs[head]) head++;
  while (head + tail < most && ours.at(-1 - tail) === theirs.at(-1 - tail)) tail++;
  const part = (from, to) => ours.slice(from, to).join("");
  return [part(0, head), el("b.changed", part(head, ours.length - tail)), part(ours.length - tail)];
}
