// The page of one record, waiting or decided. Notifications link to it.

import { blank, el, fill } from "../base/dom.js";
import { Card } from "../cards/card.js";
import { get, nullIfMissing, path } from "../server/api.js";
import { onChange, refresher } from "../server/live.js";

export function recordPage(signal, id) {
  const body = el("div.cards");
  let card;
  const read = async () => {
    if (card?.waiting === false) return;
    const record = await get(path`records/${id}`).catch(nullIfMissing);
    if (!record) {
      card = null;
      fill(
        body,
        blank("There is no such request", "It may have been erased, or it may not be yours to see."),
      );
    } else if (card) card.update(record);
    else {
      card = new Card(record);
      fill(body, card.node);
      card.loadContext();
    }
  };
  onChange(refresher(read, signal), signal, ["timer_ended"]);
  document.title = "Request";
  return [el("h1.unshown", "Request"), body];
}
