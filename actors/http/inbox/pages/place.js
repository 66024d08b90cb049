// The reader's place in a list, kept with the history entry so that Back and a reload return to it.
//
// A distance from the top would not do, since items come and go meanwhile. The place is how many items were
// asked for, and where those on screen stood. The first of them that is still there is put back where it was.

import { button, el } from "../base/dom.js";

const PAGE = 50;
const SETTLED_MS = 150;

export class Place {
  /** How many items to ask for. */
  wanted = history.state?.wanted ?? PAGE;
  #toRestore = history.state?.onScreen ?? [];
  #restored = false;
  #list;

  /** The children of `list` have a `data-id`. `refresh` is called when more items are wanted. */
  constructor(list, refresh, signal) {
    this.#list = list;
    const more = () => ((this.wanted += PAGE), refresh(), this.#save());
    this.showMore = el("div.buttons.centred", { hidden: true }, button("Show more", more));
    let timer;
    const soon = () => (
      clearTimeout(timer),
      (timer = setTimeout(() => signal.aborted || this.#save(), SETTLED_MS))
    );
    addEventListener("scroll", soon, { signal });
    addEventListener("click", () => this.#save(), { signal, capture: true });
  }

  /** To be called whenever the list has been filled. `complete(id)` lets an item reach its full height first. */
  async restore(complete = () => {}) {
    if (this.#restored) return;
    await Promise.all(this.#toRestore.map(([id]) => complete(id)));
    const nodes = new Map([...this.#list.children].map((node) => [node.dataset.id, node]));
    const [id, top] = this.#toRestore.find(([id]) => nodes.has(id)) ?? [];
    if (id !== undefined && this.#list.isConnected)
      scrollBy(0, nodes.get(id).getBoundingClientRect().top - top);
    this.#restored = true;
  }

  #save() {
    if (!this.#restored) return;
    const shown = scrollY > 0 ? [...this.#list.children].filter(isInView) : [];
    const onScreen = shown.map((node) => [node.dataset.id, node.getBoundingClientRect().top]);
    history.replaceState({ wanted: this.wanted, onScreen }, "");
  }
}

export function isInView(node) {
  const { top, bottom } = node.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}
