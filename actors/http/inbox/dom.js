// Making elements. Every string becomes a text node, with its unseen characters marked.

import { UNSEEN } from "./json.js";

const MOST_MARKS = 2000;

/** `el("p.note", {title: "…", onclick}, ...children)`. Children that are null or false are left out. */
export function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.className = classes.join(" ");
  const options = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(options)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  return fill(node, children);
}

export function fill(node, ...children) {
  node.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (child instanceof Node) node.append(child);
    else if (child || child === 0) appendText(node, String(child));
  }
  return node;
}

const codeOf = (character) => `U+${character.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}`;

function appendText(node, text) {
  let from = 0;
  let marks = 0;
  for (const found of text.matchAll(UNSEEN)) {
    if (++marks > MOST_MARKS) break;
    const title = "A character that is invisible or changes the direction of text";
    node.append(text.slice(from, found.index), el("mark.unseen", { title }, codeOf(found[0])));
    from = found.index + found[0].length;
  }
  node.append(text.slice(from).replace(UNSEEN, (character) => `⟦${codeOf(character)}⟧`));
}

export const button = (label, onclick, kind = "plain") =>
  el(`button.${kind}`, { type: "button", onclick }, label);

export const field = (label, control) => el("label.field", el("span.label", label), control);

export const notice = (kind, ...children) => el(`div.notice.${kind}`, { role: "alert" }, children);

export const words = (name) => name.replaceAll("_", " ");

export const badge = (name, label = words(name)) => el("span.badge", { "data-is": name }, label);

export const runLink = (id, label = id) => el("a", { href: `#/runs/${encodeURIComponent(id)}` }, label);

let toastTimer;

export function toast(text) {
  const node = fill(document.getElementById("toast"), text);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => fill(node), 8000);
}

export function when(moment) {
  const date = new Date(moment);
  return el("time.relative", { datetime: date.toISOString(), title: date.toLocaleString() }, relative(date));
}

export function updateTimes() {
  for (const node of document.querySelectorAll("time.relative"))
    fill(node, relative(new Date(node.dateTime)));
}

function relative(date) {
  const seconds = (date - Date.now()) / 1000;
  const units = [
    ["day", 86400],
    ["hour", 3600],
    ["minute", 60],
  ];
  const [unit, size] = units.find(([, size]) => Math.abs(seconds) >= size) ?? [];
  if (!unit) return seconds > 1 ? "in under a minute" : "just now";
  return new Intl.RelativeTimeFormat("en").format(Math.trunc(seconds / size), unit);
}
