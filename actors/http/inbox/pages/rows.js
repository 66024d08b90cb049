// A list of rows that keeps up with the server, newest first.

import { el, refill } from "../base/dom.js";
import { list } from "../server/api.js";
import { onChange, refresher, RUN_CHANGES } from "../server/live.js";
import { Place } from "./place.js";

const PAUSE_MS = 500;

/** `row(item)` gives an item's node, with a `data-id`. A row whose item has not changed keeps its node. */
export function liveRows(url, query, { row, nothing }, signal) {
  const rows = el("ul.rows.panel", { hidden: true });
  let nodes = new Map();
  const read = async () => {
    const page = await list(url, [["newest_first", true], ...query], place.wanted);
    const keyed = page.items.map((item) => [JSON.stringify(item), item]);
    nodes = new Map(keyed.map(([key, item]) => [key, nodes.get(key) ?? row(item)]));
    const wanted = [...nodes.values()];
    const isAsShown =
      wanted.length === rows.children.length && wanted.every((node, at) => node === rows.children[at]);
    if (!isAsShown) refill(rows, wanted);
    [rows.hidden, nothing.hidden, place.showMore.hidden] = [!nodes.size, nodes.size > 0, !page.more];
    await place.restore();
  };
  const refresh = refresher(read, signal, { pause: PAUSE_MS });
  const place = new Place(rows, refresh, signal);
  nothing.hidden = true;
  onChange(refresh, signal, RUN_CHANGES);
  return [rows, nothing, place.showMore];
}
