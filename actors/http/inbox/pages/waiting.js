// The page of what waits, oldest first. A card is made once and then updated, so nothing typed in it is disturbed.
//
// A press that misses because the page moved is dropped (see aim.js), and to keep that rare the page moves as
// little as it can: a decided card keeps its place for as long as its leaving would shift a waiting card on screen.

import { isScrollingByHand } from "../base/aim.js";
import { blank, el, fill } from "../base/dom.js";
import { Card } from "../cards/card.js";
import { KINDS } from "../cards/records.js";
import { get, list } from "../server/api.js";
import { onChange, refresher } from "../server/live.js";
import { AGENT, METADATA, searchPage, SESSION, TOOL } from "./filters.js";
import { isInView, Place } from "./place.js";

// A timer asks nothing of a person, so it is left out.
const FOR_PEOPLE = Object.keys(KINDS).map((kind) => ["kind", kind]);
const FILTERS = [
  { name: "decidable", label: "I can decide", type: "checkbox", prominent: true },
  { name: "kind", label: "Kind", options: KINDS },
  AGENT,
  TOOL,
  SESSION,
  METADATA,
];
const TIDY_EVERY_MS = 1000;
// When the last request has been decided, this many of the latest decisions stay in view.
const RECEIPTS = 3;

export const waitingPage = (signal) => searchPage("Inbox", FILTERS, queue, signal);

function queue(filters, signal) {
  const query = filters.some(([name]) => name === "kind") ? filters : [...FOR_PEOPLE, ...filters];
  const cards = new Map();
  // A list that was fetched before a decision may arrive after it.
  let closed = new Set();
  let [onShow, more] = [0, false];

  const [shown, summary, receipts] = [el("div.cards"), el("p.summary"), el("div.receipts.fields")];
  const nothing = filters.length
    ? blank("Nothing matches")
    : blank("Nothing is waiting", "New requests appear here.");
  const empty = el("div", { hidden: true }, nothing, receipts);
  const onScreen = new IntersectionObserver(loadContexts, { rootMargin: "800px" });

  const cardAt = (node) => cards.get(node.dataset.id);
  const inOrder = () => [...shown.children].map(cardAt);

  function loadContexts(entries) {
    for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
      onScreen.unobserve(target);
      cardAt(target)?.loadContext();
    }
  }

  function add(record) {
    const card = new Card(record, { done, gone: remove });
    const later = inOrder().find((one) => made(one.record) > made(record));
    cards.set(record.id, card);
    shown.insertBefore(card.node, later?.node ?? null);
    onScreen.observe(card.node);
  }

  /** The person has had their say on a card: go on to the next, or clear away their finished work if none waits. */
  function done(card) {
    const all = inOrder();
    const isNext = (one) => one.waiting && one !== card;
    const next = all.slice(all.indexOf(card)).find(isNext) ?? all.findLast(isNext);
    if (next) passFocus(card.node, next.node);
    else if (!card.waiting) {
      const finished = all.filter((one) => one.receipt);
      finished.forEach(remove);
      fill(
        receipts,
        finished.slice(-RECEIPTS).map((one) => one.receipt),
      );
    }
    refresh();
  }

  /** Take away the cards that have left the list, where that shifts no waiting card on screen. */
  function tidy() {
    const all = inOrder();
    if (!all.some((card) => card.mayLeave) || isScrollingByHand()) return;
    const anchor = all.findLast((card) => card.waiting && !card.mayLeave && isInView(card.node));
    const holdsItsPlace = (card, index) => index < all.indexOf(anchor) && isInView(card.node);
    const top = anchor?.node.getBoundingClientRect().top;
    all.filter((card, index) => card.mayLeave && !holdsItsPlace(card, index)).forEach(remove);
    // Not every browser makes up by itself for what has gone from above the screen.
    if (anchor) scrollBy(0, anchor.node.getBoundingClientRect().top - top);
  }

  function remove({ node, record }) {
    if (signal.aborted) return;
    passFocus(node, node.nextSibling ?? node.previousSibling ?? node.closest("main"));
    onScreen.unobserve(node);
    node.remove();
    cards.delete(record.id);
    closed.add(record.id);
    showIfEmpty();
  }

  function showIfEmpty() {
    [empty.hidden, place.showMore.hidden] = [cards.size > 0 || more, !more];
    if (empty.hidden) fill(receipts);
  }

  function take(records) {
    for (const record of records) {
      const card = cards.get(record.id);
      // A deleted run's id can be used again, and its records' ids with it.
      if (card && made(card.record) !== made(record)) {
        remove(card);
        add(record);
      } else if (card) card.update(record);
      else if (!closed.has(record.id)) add(record);
    }
  }

  async function read() {
    closed = new Set();
    const page = await list("pending", query, place.wanted);
    const listed = new Set(page.items.map((record) => record.id));
    [onShow, more] = [listed.size, page.more];
    recount();
    take(page.items);
    for (const [id, card] of cards) card.listed = listed.has(id);
    await Promise.all([...cards].filter(([id]) => !listed.has(id)).map(([, card]) => card.check()));
    showIfEmpty();
    await place.restore((id) => cards.get(id)?.loadContext());
  }

  async function count() {
    const matching = more ? await countOf(query, onShow) : onShow.toLocaleString("en");
    const total = filters.length ? await countOf(FOR_PEOPLE, onShow) : matching;
    if (!signal.aborted) showCounts(summary, filters.length ? matching : null, total);
  }

  const refresh = refresher(read, signal);
  // Counting a very long queue can take a while, so the list does not wait for it, and it is done less often.
  const recount = refresher(count, signal, { pause: 0, ease: 4 });
  const place = new Place(shown, refresh, signal);
  onChange(refresh, signal);
  document.addEventListener("keydown", (event) => step(event, shown), { signal });
  const tidying = setInterval(tidy, TIDY_EVERY_MS);
  signal.addEventListener("abort", () => (onScreen.disconnect(), clearInterval(tidying)));
  return [filters.length > 0 && summary, shown, empty, place.showMore];
}

const made = (record) => Date.parse(record.created_at);

/** Where `authorize` must be asked about each record, the server counts only so many, and this says "3,000+". */
async function countOf(query, atLeast) {
  const { count, cursor } = await get("pending/count", query);
  return cursor === null ? count.toLocaleString("en") : `${Math.max(count, atLeast).toLocaleString("en")}+`;
}

function showCounts(summary, matching, total) {
  fill(document.getElementById("count"), total).hidden = total === "0";
  fill(summary, matching !== null && `${matching} of ${total} waiting`);
  document.title = total === "0" ? "Inbox" : `(${total}) Inbox`;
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
