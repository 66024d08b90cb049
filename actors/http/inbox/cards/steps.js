// A card's controls, as a stack: the first choices, and over them each step that has been opened.

import { button, el, fill, formOf } from "../base/dom.js";

/** A step: some fields, a button that decides, perhaps others, and a way back. */
export function step({ back }, fields, decider, action, ...others) {
  return formOf(action, fields, el("div.buttons", decider, others, button("Back", back, "text.back")));
}

export class Steps {
  node = el("fieldset.controls");
  // For each open step, the control that had the focus before it.
  #openers = [];

  get depth() {
    return this.#openers.length;
  }

  get top() {
    return this.node.lastChild;
  }

  reset(...first) {
    this.#openers = [];
    fill(this.node, el("div.fields", first));
  }

  /** The focus goes to a step's first field, or else to Back, and never to the button that decides. */
  open(next, { focus = true } = {}) {
    this.#openers.push(document.activeElement);
    this.top.hidden = true;
    this.node.append(next);
    if (focus) (next.querySelector("input, textarea") ?? next.querySelector(".back")).focus();
  }

  back() {
    this.top.remove();
    this.top.hidden = false;
    const opener = this.#openers.pop();
    (this.top.contains(opener) ? opener : this.node.closest("[tabindex]")).focus();
  }
}
