// Following an event stream, and showing whether the page is connected.
// This reads with fetch: an EventSource can tell neither why it was refused nor that the line has gone silent.

import { sleep } from "./api.js";
import { fill } from "./dom.js";
import { parse } from "./json.js";
import { signedFetch } from "./token.js";

const SILENCE_MS = 40_000;
const HIDDEN_MS = 20_000;

const STATES = {
  live: ["Live"],
  ended: ["Ended"],
  offline: ["Disconnected", "Disconnected. What you see may be out of date. Reconnecting…"],
  refused: [
    "Signed out",
    "To sign in, open the link with ?token= that the server printed when it last started. " +
      "If this inbox is part of another site, sign in to that site.",
  ],
};

function show(state) {
  const [label, explanation] = STATES[state];
  const link = document.getElementById("link");
  if (link.dataset.is === state) return;
  fill(link, label).dataset.is = state;
  fill(document.getElementById("banner"), explanation).hidden = !explanation;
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
      show("live");
      changed();
    };
    const state = await connect(url, resume ? place : {}, opened, changed, signal).catch(() => "offline");
    if (signal.aborted || document.hidden || state === "closed") continue;
    show(state);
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

/** Call `refresh` whenever something starts or stops waiting, or an event of the `further` kinds happens. */
export function onChange(refresh, signal, further = []) {
  const kinds = [...WAITS, "record_amended", ...further].map((kind) => `&kind=${kind}`);
  follow(`events?after=now${kinds.join("")}`, refresh, signal);
}
