// Links to the inbox's own pages. main.js reads these addresses.

import { el } from "./dom.js";

const linkTo =
  (page) =>
  (id, label = id) =>
    el("a", { href: `#/${page}/${encodeURIComponent(id)}` }, label);

export const runLink = linkTo("runs");
export const recordLink = linkTo("records");
export const sessionLink = linkTo("sessions");

/** A link to a list with these filters. The page "" is the list of what waits. */
export const listLink = (page, filters, label) =>
  el("a", { href: `#/${page}?${new URLSearchParams(filters)}` }, label);
