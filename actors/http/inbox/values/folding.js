// Showing the start of something long. What is left out is counted on the button that shows it, with a warning if
// it holds characters that would be marked.

import { button, counted, el, fill } from "../base/dom.js";
import { start, unseenIn } from "../base/unseen.js";

// One press shows at most this many items or characters, so that it cannot freeze the page.
const MOST_ITEMS = 1000;
const MOST_CHARACTERS = 100_000;

/** The nodes of the `first` items, and a button for the rest. `textOf(item)` is what is searched for the warning. */
export function folded(items, { first, noun, show, textOf, wrap = (fold) => fold }) {
  // Folding away only a few would save no room.
  const count = items.length <= first + 3 && first ? items.length : first;
  const rest = items.slice(count);
  const more = () => folded(rest, { first: MOST_ITEMS, noun, show, textOf, wrap });
  const label = counted(rest.length, `more ${noun}`);
  const fold = rest.length > 0 && foldButton(label, rest.map(textOf).join("\n"), more, wrap);
  return [items.slice(0, count).map(show), fold];
}

/** The `first` characters of a text, and a button for the rest. */
export function foldedText(text, first) {
  const shown = start(text, first);
  const rest = text.slice(shown.length);
  if (!rest) return text;
  const more = () => foldedText(rest, MOST_CHARACTERS);
  return [shown, foldButton(counted([...rest].length, "more character"), rest, more, (fold) => fold)];
}

function foldButton(label, hiddenText, more, wrap) {
  const warning = !unseenIn(hiddenText).next().done && el("mark.warning", "with invisible characters");
  const unfold = () => {
    const parent = node.parentNode;
    // The button goes, so the keyboard's place is kept on what held it.
    parent.tabIndex = -1;
    parent.focus({ preventScroll: true });
    node.replaceWith(fill(document.createDocumentFragment(), more()));
  };
  const node = wrap(button([`Show ${label}`, warning && " ", warning], unfold, "fold.minor"));
  return node;
}
