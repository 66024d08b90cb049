// Keeping a page up to date: an event stream says when to read the server again.
// This reads with fetch: an EventSource can tell neither why it was refused nor that the line has gone silent.

import { parse } from "../base/json.js";
import { sleep } from "./api.js";
import { identify } from "./me.js";
import { readingGave, streamIs } from "./status.js";
import { signedFetch } from "./token.js";

const SILENCE_MS = 40_000;
const HIDDEN_MS = 20_000;
const RETRY_MS = 2000;

/**
 * A function that calls `read`, one call at a time. Calls made meanwhile become one more, and one that fails is
 * tried again. After a reading it pauses for `pause` ms, or for `ease` times as long as the reading took if that is
 * more, so a slow server is asked less often.
 */
export function refresher(read, signal, { pause = 200, ease = 1 } = {}) {
  let wanted = false;
  let busy = false;
  return async () => {
    wanted = true;
    if (busy) return;
    for (busy = true; wanted && !signal.aborted;) {
      wanted = false;
      const began = performance.now();
      const failure = await identify()
        .then(read)
        .then(
          () => null,
          (error) => error,
        );
      if (!signal.aborted) readingGave(read, failure);
      wanted ||= Boolean(failure);
      await sleep(failure ? RETRY_MS : Math.max(pause, ease * (performance.now() - began)));
    }
    busy = false;
  };
}

/** Until `signal` aborts: `changed()` on each connect, when anything may have changed, and `changed(event)`. */
export async function follow(url, changed, signal, { resume = false } = {}) {
  const place = { id: null };
  for (let failures = 0; !signal.aborted;) {
    // A browser allows a host six connections in all, so a hidden tab gives its own up and only polls.
    if (document.hidden) {
      changed();
      await whileHidden();
      continue;
    }
    const opened = () => {
      failures = 0;
      streamIs("live");
      changed();
    };
    const state = await connect(url, resume ? place : {}, opened, changed, signal).catch(() => "offline");
    if (signal.aborted || document.hidden || state === "closed") continue;
    // A refusal does not say what to show, so a reading finds out: the person is signed out, or the run is gone.
    if (state !== "offline") changed();
    streamIs(state === "refused" ? "connecting" : state);
    if (state === "ended") return;
    await sleep(Math.min(500 * 2 ** failures++, 4000));
  }
}

function whileHidden() {
  return new Promise((resolve) => {
    const signal = AbortSignal.timeout(HIDDEN_MS);
    signal.addEventListener("abort", resolve);
    document.addEventListener("visibilitychange", resolve, { signal });
  });
}

async function connect(url, place, opened, changed, signal) {
  const own = new AbortController();
  const abort = () => own.abort();
  document.addEventListener("visibilitychange", abort, { signal: own.signal });
  signal.addEventListener("abort", abort, { signal: own.signal });
  let watchdog = setTimeout(abort, SILENCE_MS);
  try {
    const response = await signedFetch(url, {
      signal: own.signal,
      headers: place.id ? { "last-event-id": place.id } : {},
    });
    if ([204, 404].includes(response.status)) return "ended";
    if (!response.ok) return [401, 403].includes(response.status) ? "refused" : "offline";
    opened();
    let heard = false;
    for await (const frame of frames(response.body)) {
      clearTimeout(watchdog);
      watchdog = setTimeout(abort, SILENCE_MS);
      if (frame.event === "problem") return "offline";
      if (frame.data) changed(parse(frame.data));
      heard ||= Boolean(frame.data);
      place.id = frame.id ?? place.id;
    }
    return heard ? "closed" : "offline";
  } finally {
    clearTimeout(watchdog);
    abort();
  }
}

async function* frames(body) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", chunk; !(chunk = await reader.read()).done;) {
    const blocks = (rest + chunk.value).split("\n\n");
    rest = blocks.pop();
    for (const block of blocks) {
      yield Object.fromEntries(
        [...block.matchAll(/^(\w+): (.*)$/gm)].map(([, name, value]) => [name, value]),
      );
    }
  }
}

const WAITS = ["approval", "input", "result"].flatMap((face) => [`${face}_requested`, `${face}_decided`]);
const CHANGES = [...WAITS, "record_amended", "vote_cast", "record_escalated"];

export const ENDS = ["run_completed", "run_failed", "run_cancelled", "budget_exceeded"];
/** The further kinds of event that add a run to a list, or change its status there. */
export const RUN_CHANGES = ["run_started", "timer_set", "timer_ended", ...ENDS];

/** Call `refresh` now, and whenever a request comes, changes or goes, or an event of the `further` kinds happens. */
export function onChange(refresh, signal, further = []) {
  const kinds = [...CHANGES, ...further].map((kind) => `&kind=${kind}`);
  follow(`events?after=now${kinds.join("")}`, refresh, signal);
}
