// Calling the routes. Paths are relative, so the page works under any prefix.

import { parse } from "../base/json.js";
import { signedFetch } from "./token.js";

const PATIENCE_MS = 60_000;
const LONGEST_PAGE = 1000;

/** A tag for templates, which escapes each value: path`runs/${id}`. */
export const path = (parts, ...values) => String.raw({ raw: parts }, ...values.map(encodeURIComponent));

/** `query` is a list of pairs, since a name may be repeated. */
export const get = (url, query = []) => call(withQuery(url, query), {});

export const post = (url, body) =>
  call(url, { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) });

/** A reply as a file's content. It may be long, so it has no deadline. */
export const getBlob = (url, query) => call(withQuery(url, query), { signal: null }, (reply) => reply.blob());

const withQuery = (url, query) => (query.length ? `${url}?${new URLSearchParams(query)}` : url);

/** Throws an Error that has the problem's members: `status`, `code`, `detail`, and for a conflict `record`. */
async function call(url, options, read = async (reply) => parse(await reply.text())) {
  let response, problem;
  try {
    response = await signedFetch(url, { signal: AbortSignal.timeout(PATIENCE_MS), ...options });
    if (response.ok) return await read(response);
    const isProblem = response.headers.get("content-type") === "application/problem+json";
    problem = isProblem ? parse(await response.text()) : { status: response.status };
  } catch {
    throw new Error("The server did not answer.");
  }
  const detail = problem.detail ?? `the server answered ${response.status}`;
  throw Object.assign(new Error(response.status < 500 ? `Refused: ${detail}` : `Failed: ${detail}`), problem);
}

/** For `.catch`: a thing that is not there becomes null. */
export function nullIfMissing(error) {
  if (error.status !== 404) throw error;
  return null;
}

const after = (cursor) => (cursor === null ? [] : [["after", cursor]]);

/** At least `count` items of a list where it has them, and whether there are more. */
export async function list(url, query, count) {
  const items = [];
  let cursor = null;
  do {
    const limit = Math.min(count - items.length, LONGEST_PAGE);
    const page = await get(url, [...query, ["limit", limit], ...after(cursor)]);
    items.push(...page.items);
    cursor = page.cursor;
  } while (cursor !== null && items.length < count);
  return { items, more: cursor !== null };
}

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
