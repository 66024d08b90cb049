// Calling the routes. Paths are relative, so the page works under any prefix.

import { parse } from "./json.js";
import { signedFetch } from "./token.js";

/** A tag for templates, which escapes each value: path`runs/${id}`. */
export const path = (parts, ...values) => String.raw({ raw: parts }, ...values.map(encodeURIComponent));

export const get = (url) => call(url, {});

export const post = (url, body) =>
  call(url, { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) });

/** Throws an Error that has the problem's members: `status`, `code`, and for a conflict `record`. */
async function call(url, options) {
  let response, text;
  try {
    response = await signedFetch(url, { ...options, signal: AbortSignal.timeout(60_000) });
    text = await response.text();
  } catch {
    throw new Error("The server did not answer. Try again once the page is connected.");
  }
  if (response.ok) return parse(text);
  const problem = response.headers.get("content-type") === "application/problem+json" ? parse(text) : {};
  const detail = problem.detail ?? `the server answered ${response.status}`;
  throw Object.assign(new Error(`Refused: ${detail}`), problem);
}

/** At least `count` items of a list where it has them, and whether there are more. */
export async function list(url, query, count) {
  const items = [];
  let cursor = null;
  do {
    const search = new URLSearchParams([...query, ["limit", Math.min(count - items.length, 1000)]]);
    if (cursor !== null) search.set("after", cursor);
    const page = await get(`${url}?${search}`);
    items.push(...page.items);
    cursor = page.cursor;
  } while (cursor !== null && items.length < count);
  return { items, more: cursor !== null };
}

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** `work`, one call at a time. Calls made meanwhile become one more, and a call that fails is tried again. */
export function coalesced(work, signal, pause = 200) {
  let wanted = false;
  let busy = false;
  return async () => {
    wanted = true;
    if (busy) return;
    for (busy = true; wanted && !signal.aborted;) {
      wanted = false;
      try {
        await work();
        await sleep(pause);
      } catch {
        wanted = true;
        await sleep(2000);
      }
    }
    busy = false;
  };
}
