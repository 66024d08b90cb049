// The page of what waits, oldest first. A card is made once and then updated, so a draft in it is never lost.

import { coalesced, list } from "./api.js";
import { Card } from "./card.js";
import { button, el, fill } from "./dom.js";
import { onChange } from "./live.js";

const PAGE = 50;
const SHIFT_MS = 400;

export function waitingPage(signal) {
  const cards = new Map();
  // A list that was fetched before a decision may arrive after it.
  let closed = new Set();
  let [wanted, more, shiftTimer] = [PAGE, false, null];

  const shown = el("div.cards");
  const empty = el(
    "div.empty",
    { hidden: true },
    el("h2", "Nothing is waiting"),
    el("p.quiet", "New requests appear here."),
  );
  const showMore = button("Show more", () => ((wanted += PAGE), refresh()));
  const onScreen = new IntersectionObserver(loadContexts, { rootMargin: "800px" });
  showMore.hidden = true;

  function loadContexts(entries) {
    for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
      onScreen.unobserve(target);
      cards.get(target.dataset.id)?.loadContext();
    }
  }

  function add(record) {
    const card = new Card(record, remove);
    card.node.dataset.id = record.id;
    const later = [...shown.children].find((node) => made(cards.get(node.dataset.id).record) > made(record));
    cards.set(record.id, card);
    shown.insertBefore(card.node, later ?? null);
    onScreen.observe(card.node);
    if (later) shift();
  }

  /** Cards have just moved, so a click now was aimed at something else. */
  function shift() {
    shown.classList.add("shifting");
    clearTimeout(shiftTimer);
    shiftTimer = setTimeout(() => shown.classList.remove("shifting"), SHIFT_MS);
  }

  function remove({ node, record }) {
    if (node.contains(document.activeElement))
      (node.nextSibling ?? node.previousSibling ?? node.closest("main")).focus();
    onScreen.unobserve(node);
    if (node.nextSibling) shift();
    node.remove();
    cards.delete(record.id);
    closed.add(record.id);
    count();
  }

  function count() {
    if (signal.aborted) return;
    const waiting = [...cards.values()].filter((card) => card.waiting).length;
    const label = `${waiting}${more ? "+" : ""}`;
    fill(document.getElementById("count"), label).hidden = !waiting;
    document.title = waiting ? `(${label}) Inbox` : "Inbox";
    [empty.hidden, showMore.hidden] = [cards.size > 0 || more, !more];
  }

  const refresh = coalesced(async () => {
    closed = new Set();
    const page = await list("pending", [], wanted);
    const listed = new Map(page.items.map((record) => [record.id, record]));
    more = page.more;
    for (const [id, record] of listed) {
      if (cards.has(id)) cards.get(id).update(record);
      else if (!closed.has(id)) add(record);
    }
    await Promise.all([...cards].filter(([id]) => !listed.has(id)).map(([, card]) => card.check()));
    count();
  }, signal);

  onChange(refresh, signal);
  document.addEventListener("keydown", (event) => step(event, shown), { signal });
  signal.addEventListener("abort", () => onScreen.disconnect());
  return [el("h1.unshown", "Waiting"), shown, empty, el("div.buttons.centred", showMore)];
}

const made = (record) => Date.parse(record.created_at);

/** j and k go to the next and the previous card. No single key decides anything. */
function step(event, shown) {
  const typing = event.target.closest("input, textarea, select");
  if (!["j", "k"].includes(event.key) || typing || event.ctrlKey || event.metaKey || event.altKey) return;
  const here = event.target.closest(".card");
  (here ? here[event.key === "j" ? "nextSibling" : "previousSibling"] : shown.firstChild)?.focus();
}
