// A run's messages.

import { get, path } from "./api.js";
import { button, el, fill, notice, runLink } from "./dom.js";
import { isObject } from "./json.js";
import { value } from "./values.js";

const LONG = 600;
const SPEAKERS = { user: "User", assistant: "Agent", system: "System" };

/** The last `recent` messages, and a button for those before them. */
export function conversation(messages, recent) {
  const node = el("div.conversation");
  const show = (count) => {
    const hidden = Math.max(messages.length - count, 0);
    const more = hidden > 0 && button(`Show earlier messages (${hidden})`, () => show(count + 50), "text");
    return fill(node, more, messages.slice(hidden).map(message));
  };
  return show(recent);
}

/** What led to a record: its run's messages, and on request the whole session's. */
export async function contextOf(record) {
  const run = await get(path`runs/${record.run_id}`);
  // A background call's own run holds nothing but the call.
  const { messages } = run.in_background ? await get(path`runs/${run.parent_id}`).catch(() => run) : run;
  const node = el("div.context-body");
  const whole = async () => {
    try {
      fill(node, conversation((await get(path`sessions/${run.session_id}/messages`)).items, 50));
    } catch (error) {
      node.prepend(notice("bad", error.message));
    }
  };
  return fill(
    node,
    origin(run),
    (run.in_background || !run.parent_id) &&
      run.session_id !== run.run_id &&
      button("Show the whole session", whole, "text"),
    conversation(messages, 5),
  );
}

/** A link to the run that made this one, if any did. */
export const origin = (run) =>
  run.parent_id &&
  el("p.quiet", run.in_background ? "A background call of " : "A sub-agent of ", runLink(run.parent_id));

/** What the model is sent in place of the conversation before a `history_compacted` event. */
export function compaction({ summary }) {
  const what = summary
    ? el("p.said", shortened(summary))
    : el("p.quiet", "Large results were cut to fit the model's context.");
  return el("div.message.results", el("span.speaker", "Compacted for the model"), what);
}

function message({ role, content }) {
  if (content[0]?.type === "tool_result") return el("div.message.results", content.map(part));
  if (content[0]?.type === "background_result")
    return el("div.message.results", el("span.speaker", "Outcome of a background call"), content.map(part));
  return el("div.message", { "data-is": role }, el("span.speaker", SPEAKERS[role]), content.map(part));
}

function part(one) {
  switch (one.type) {
    case "text":
      return el("p.said", shortened(one.text));
    case "reasoning":
      return one.text && el("details", el("summary", "Reasoning"), el("p.said.quiet", one.text));
    case "tool_call":
      return el("p.call", el("b", one.name), "(", shortened(argumentsText(one.arguments ?? {})), ")");
    case "background_result":
    case "tool_result": {
      const text = typeof one.content === "string" ? one.content : JSON.stringify(one.content ?? null);
      const name = `${one.name ?? "tool"} ${one.is_error ? "failed" : "gave"} `;
      const line = el(`p.call${one.is_error ? ".failed" : ""}`, el("b", name), shortened(text));
      return [line, ...(one.images ?? []).map(part)];
    }
    default:
      // An image from elsewhere is named and not fetched, since the request would tell its host who looked.
      return one.url.startsWith("data:image/")
        ? el("img", { src: one.url, alt: "An attached image" })
        : value(one.url);
  }
}

function argumentsText(given) {
  if (!isObject(given)) return JSON.stringify(given);
  return Object.entries(given)
    .map(([name, each]) => `${name}=${JSON.stringify(each)}`)
    .join(", ");
}

function shortened(text) {
  if (text.length <= LONG) return text;
  const node = el("span");
  return fill(
    node,
    text.slice(0, LONG),
    "… ",
    button("Show all", () => fill(node, text), "text"),
  );
}
