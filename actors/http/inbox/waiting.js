// The page of what waits, oldest first. A card is made once and then updated, so a draft in it is never lost.
//
// A press that misses because the page moved is dropped (see aim.js), and to keep that rare the page moves as
// little as it can: a decided card keeps its place for as long as its leaving would shift a waiting card on screen.

import { isScrollingByHand } from "./aim.js";
import { coalesced, list } from "./api.js";
import { Card } from "./card.js";
import { button, el, fill } from "./dom.js";
import { onChange } from "./live.js";

// A timer asks nothing of a person, so it is left out.
const FOR_PEOPLE = ["approval", "input", "deferred", "in_doubt"].map((kind) => ["kind", kind]);
const PAGE = 50;
const TIDY_EVERY_MS = 1000;

export function waitingPage(signal) {
  const cards = new Map();
  // A list that was fetched before a decision may arrive after it.
  let closed = new Set();
  let [wanted, more] = [PAGE, false];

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

  const cardAt = (node) => cards.get(node.dataset.id);
  const inOrder = () => [...shown.children].map(cardAt);

  function loadContexts(entries) {
    for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
      onScreen.unobserve(target);
      cards.get(target.dataset.id)?.loadContext();
    }
  }

  function add(record) {
    const card = new Card(record, { done, gone: remove });
    card.node.dataset.id = record.id;
    const later = [...shown.children].find((node) => made(cardAt(node).record) > made(record));
    cards.set(record.id, card);
    shown.insertBefore(card.node, later ?? null);
    onScreen.observe(card.node);
  }

  /** The person has decided a card: go on to the next, or clear away their finished work if there is none. */
  function done(card) {
    const all = inOrder();
    const next =
      all.slice(all.indexOf(card)).find((one) => one.waiting) ?? all.findLast((one) => one.waiting);
    if (next) passFocus(card.node, next.node);
    else all.filter((one) => one.decidedHere).forEach(remove);
    count();
  }

  /** Take away the decided cards that can go without shifting a waiting card on screen. */
  function tidy() {
    const all = inOrder();
    if (!all.some((card) => card.mayLeave) || isScrollingByHand()) return;
    const anchor = all.findLast((card) => card.waiting && isInView(card));
    const holdsItsPlace = (card, index) => index < all.indexOf(anchor) && isInView(card);
    const top = anchor?.node.getBoundingClientRect().top;
    all.filter((card, index) => card.mayLeave && !holdsItsPlace(card, index)).forEach(remove);
    // Not every browser makes up by itself for what has gone from above the screen.
    if (anchor) scrollBy(0, anchor.node.getBoundingClientRect().top - top);
  }

  function remove({ node, record }) {
    passFocus(node, node.nextSibling ?? node.previousSibling ?? node.closest("main"));
    onScreen.unobserve(node);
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
    const page = await list("pending", FOR_PEOPLE, wanted);
    const listed = new Map(page.items.map((record) => [record.id, record]));
    more = page.more;
    for (const [id, record] of listed) {
      // A deleted run's id can be used again, and its records' ids with it.
      if (cards.has(id) && made(cards.get(id).record) !== made(record)) {
        remove(cards.get(id));
        add(record);
      } else if (cards.has(id)) cards.get(id).update(record);
      else if (!closed.has(id)) add(record);
    }
    await Promise.all([...cards].filter(([id]) => !listed.has(id)).map(([, card]) => card.check()));
    count();
  }, signal);

  onChange(refresh, signal);
  document.addEventListener("keydown", (event) => step(event, shown), { signal });
  const tidying = setInterval(tidy, TIDY_EVERY_MS);
  signal.addEventListener("abort", () => (onScreen.disconnect(), clearInterval(tidying)));
  return [el("h1.unshown", "Waiting"), shown, empty, el("div.buttons.centred", showMore)];
}

const made = (record) => Date.parse(record.created_at);

function isInView({ node }) {
  const { top, bottom } = node.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

/** The page scrolls to the focus only for someone who is using the keyboard. */
function passFocus(from, to) {
  if (!from.contains(document.activeElement)) return;
  to.focus({ preventScroll: true });
  if (to.matches(".card:focus-visible")) to.scrollIntoView({ block: "nearest" });
}

/** j and k go to the next and the previous card. No single key decides anything. */
function step(event, shown) {
  const typing = event.target.closest("input, textarea, select");
  if (!["j", "k"].includes(event.key) || typing || event.ctrlKey || event.metaKey || event.altKey) return;
  const here = event.target.closest(".card");
  (here ? here[event.key === "j" ? "nextSibling" : "previousSibling"] : shown.firstChild)?.focus();
}
