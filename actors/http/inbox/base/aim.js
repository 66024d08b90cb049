// Letting a press through only if it lands on the button that the person aimed at.
//
// People aim first and press later, and in between the page can change: a card comes, goes or grows, a banner
// appears, one button replaces another, the window is resized. The press would then decide something else.
//
// This module knows none of those causes. It only notes where each button stood and when, and where the pointer
// has been. A press counts if both of these hold:
//
// 1. The button already stood at that spot when the pointer arrived there, however long ago that was.
// 2. No other button has stood at that spot since the person took aim. That was at least a reaction time ago.
//    A mouse took aim when it arrived. A finger cannot be seen until it lands, so it may have been poised over
//    the spot ever since the person last did anything.
//
// Any other press is dropped, and the person is told. Scrolling by wheel or by finger is a way of aiming, so it
// counts as the pointer moving over a page that stands still. Keys need no such check, since they go to the
// focused element wherever it is, and the page gives a deciding button the focus only if it has just had it.

import { toast } from "./dom.js";

// These buttons decide, or lead to a decision. Back does neither, and nor does one that only changes a form.
const GUARDED = ":is(.controls, .cancelling, .grants) button:not(.back, .minor)";
// A pointer that stays within this many pixels is resting. A hand that takes hold of a mouse moves it less.
const JITTER_PX = 24;
// A person cannot hold back a press because of something that happened less than this long before.
const REACTION_MS = 500;
// A finger that comes down at the same spot again within this time has not left it.
const LIFTED_MS = 2000;
const LOOK_EVERY_MS = 100;
const MOST_KEPT = 1000;
const MOUSE_KEY = "actors mouse";

// A stay is one button at one place: `{ button, box, from, until }`. It also notes whether it was `pressed`, and
// whether it was `pointedAt` as it ended. These are the stays that go on, by button.
const standing = new Map();
// These are the stays that are over, oldest first.
let past = [];
// The pointer's positions, oldest first: `{ x, y, at }`.
let trail = [];
// Where in the window the pointer was last seen.
let pointer = [NaN, NaN];
// The time of the latest look. No two looks have the same time, even where the clock is coarse.
let now = 0;
// How far the person has scrolled by hand. It is added to every position, so such scrolling moves no button.
let scrolled = 0;
let lastScrollY = scrollY;
let byMouse = true;
let [scrolledAt, actedAt, refusedAt] = [-Infinity, -Infinity, -Infinity];

export function guardPresses() {
  const listen = (types, listener, passive = true) =>
    types.forEach((type) => addEventListener(type, listener, { capture: true, passive }));
  listen(["pointerover", "pointermove", "pointerdown"], pointed);
  const steered = () => (scrolledAt = performance.now());
  listen(["touchmove"], steered);
  // A passive listener could hear of the wheel only after the page had scrolled.
  listen(["wheel"], steered, false);
  listen(["scroll"], look);
  listen(["input"], () => (actedAt = look()));
  listen(["click"], judge, false);
  listen(["keydown"], dropHeldEnter, false);
  addEventListener("click", pressed);
  setInterval(() => document.hidden || look(), LOOK_EVERY_MS);
  carryOverReloads();
}

/** A mouse that rests through a reload arrived before everything that is on the new page. */
function carryOverReloads() {
  try {
    trail = JSON.parse(sessionStorage.getItem(MOUSE_KEY)) ?? [];
  } catch {
    return; // the browser forbids storage
  }
  addEventListener("pagehide", () => {
    const last = trail.slice(-1).map(({ x, y }) => ({ x, y: y - scrolled, at: 0 }));
    sessionStorage.setItem(MOUSE_KEY, JSON.stringify(byMouse ? last : []));
  });
}

/** Scrolling is the person's own if it follows straight on from a wheel or a swipe, as its momentum does. */
export const isScrollingByHand = () => performance.now() - scrolledAt < REACTION_MS;

/** Bring the stays up to date, and give the time. */
function look() {
  now = Math.max(performance.now(), now + 0.001);
  followScrolling();
  const boxes = new Map();
  for (const button of document.querySelectorAll(GUARDED)) {
    const box = boxOnScreen(button);
    if (box) boxes.set(button, box);
  }
  for (const [button, stay] of standing) {
    if (boxes.has(button) && sameBox(boxes.get(button), stay.box)) continue;
    standing.delete(button);
    keep(past, { ...stay, until: now, pointedAt: covers(stay.box, spot(...pointer)) });
  }
  for (const [button, box] of boxes)
    if (!standing.has(button)) standing.set(button, { button, box, from: now, until: Infinity });
  return now;
}

function followScrolling() {
  const distance = scrollY - lastScrollY;
  lastScrollY = scrollY;
  if (!distance || !isScrollingByHand()) return;
  scrolled += distance;
  scrolledAt = actedAt = now;
  const last = trail.at(-1);
  if (byMouse && last) keep(trail, { x: last.x, y: last.y + distance, at: now });
}

/** The window's own position is part of a spot, because a window can move under a resting pointer too. */
const spot = (x, y) => ({ x: x + screenX, y: y + screenY + scrolled });

function boxOnScreen(button) {
  const { left, top, bottom, width, height } = button.getBoundingClientRect();
  const shown = bottom > 0 && top < innerHeight && button.checkVisibility({ visibilityProperty: true });
  return shown ? { ...spot(left, top), width, height } : null;
}

const sameBox = (one, other) => Object.keys(one).every((key) => Math.abs(one[key] - other[key]) < 1);

const covers = (box, { x, y }) =>
  x >= box.x && x <= box.x + box.width && y >= box.y && y <= box.y + box.height;

function keep(list, item) {
  if (list.push(item) > MOST_KEPT) list.shift();
}

function pointed(event) {
  const at = look();
  // A browser sends `pointerover` when the page changes under an idle mouse, so it does not show what is in use.
  if (event.type !== "pointerover") byMouse = event.pointerType === "mouse";
  if (event.type === "pointerdown" && !byMouse && at - actedAt > LIFTED_MS) trail = [];
  pointer = [event.clientX, event.clientY];
  // Zooming changes a resting pointer's place in the page, but not on the screen.
  const [x, y] = [event.screenX, event.screenY + scrolled];
  // A position that is noted already keeps its first time, so no amount of jitter can crowd out the arrival.
  const rest = restOf({ x, y });
  if (!rest.some((one) => Math.hypot(one.x - x, one.y - y) < 2)) keep(trail, { x, y, at });
}

/** The last stretch of the trail, for as long as it has been near a position. */
function restOf({ x, y }) {
  return trail.slice(trail.findLastIndex((one) => Math.hypot(one.x - x, one.y - y) > JITTER_PX) + 1);
}

function wasAimedAt(button, event) {
  const { box } = standing.get(button) ?? {};
  if (!box) return false;
  // A browser gives a button the taps that narrowly miss it. Such a tap is taken to be on the button's edge.
  const within = (value, from, size) => Math.min(Math.max(value, from + 1), from + size - 1);
  const { x, y } = spot(event.clientX, event.clientY);
  const point = { x: within(x, box.x, box.width), y: within(y, box.y, box.height) };

  const arrived = restOf({ x: event.screenX, y: event.screenY + scrolled })[0]?.at ?? now;
  const aimed = Math.min(byMouse ? arrived : actedAt, now - REACTION_MS);
  const onArrival = [standing.get(button), ...past].find(
    (stay) => stay.button === button && stay.from <= arrived && arrived < stay.until,
  );
  const isRival = (stay) => stay.button !== button && !stay.pressed && stay.until > aimed;
  // A button that slips a little from under the pointer, as when a notice above it grows, may be followed.
  const wasThere = onArrival && (covers(onArrival.box, point) || onArrival.pointedAt);
  return wasThere && !past.some((stay) => isRival(stay) && covers(stay.box, point));
}

function judge(event) {
  look();
  const button = event.target.closest(GUARDED);
  // A click that has no count comes from the keyboard or from assistive software.
  if (!button || event.detail === 0) return;
  const doubleTap = !byMouse && now - refusedAt < REACTION_MS;
  if (!doubleTap && wasAimedAt(button, event)) return;
  event.preventDefault();
  event.stopPropagation();
  const again = byMouse ? "move the pointer away and back" : "tap again";
  toast(`Nothing was done, because the page changed as you aimed. Check the request, then ${again}.`);
  if (byMouse) return;
  // A finger cannot show a new aim by moving, so being told counts as one.
  actedAt = refusedAt = now;
  trail = [];
}

/** The person is done with the button that they pressed, and with any that the press has just taken away. */
function pressed(event) {
  actedAt = look();
  const stay = standing.get(event.target.closest(GUARDED));
  if (stay) stay.pressed = true;
  past = past.filter((stay) => stay.until !== now);
}

/** Enter repeats while it is held, and would go on to submit the step that its first press opened. */
function dropHeldEnter(event) {
  if (event.repeat && event.key === "Enter" && !event.target.matches("textarea")) event.preventDefault();
}
