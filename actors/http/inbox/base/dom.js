// Making elements. Every string becomes a text node, with its unseen characters marked.

import { bracketed, codeOf, replaceUnseen, unseenIn } from "./unseen.js";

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

function appendText(node, text) {
  let from = 0;
  let marks = 0;
  for (const found of unseenIn(text)) {
    if (++marks > MOST_MARKS) break;
    const title = "A character that is invisible or changes the direction of text";
    node.append(text.slice(from, found.index), el("mark.unseen", { title }, codeOf(found[0])));
    from = found.index + found[0].length;
  }
  node.append(marks > MOST_MARKS ? replaceUnseen(text.slice(from), bracketed) : text.slice(from));
}

/** Fill a node afresh. If a link in it had the focus, the link with the same address gets it. */
export function refill(node, ...children) {
  const focused = node.contains(document.activeElement) && document.activeElement.href;
  [...fill(node, children).querySelectorAll("a")].find((link) => link.href === focused)?.focus();
}

export const button = (label, onclick, kind = "plain") =>
  el(`button.${kind}`, { type: "button", onclick }, label);

export const submit = (label, kind = "primary") => el(`button.${kind}`, { type: "submit" }, label);

export function formOf(action, ...children) {
  const onsubmit = (event) => {
    event.preventDefault();
    action();
  };
  return el("form.fields", { onsubmit, novalidate: true }, children);
}

export const field = (label, control) => el("label.field", el("span.label", label), control);

export const notice = (kind, ...children) => el(`div.notice.${kind}`, { role: "alert" }, children);

/** What stands in the place of a list or a page that has nothing to show. */
export const blank = (title, ...text) => el("div.empty", el("h2", title), el("p.quiet", text));

/** Short facts in a row. Those that are null or false are left out. */
export const facts = (...each) =>
  el(
    "p.facts",
    each.filter(Boolean).map((fact) => el("span", fact)),
  );

export const words = (name) => name.replaceAll("_", " ");

export const badge = (name, label = words(name)) => el("span.badge", { "data-is": name }, label);

/** "1 line", "1,200 lines". */
export const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

/** "a, b and c", or with the type "disjunction", "a or b". */
export const listed = (names, type = "conjunction") => new Intl.ListFormat("en-GB", { type }).format(names);

let toastTimer;

export function toast(text) {
  const node = fill(document.getElementById("toast"), text);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => fill(node), 8000);
}
