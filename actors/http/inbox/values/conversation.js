// A run's messages.

import { button, el, fill } from "../base/dom.js";
import { isObject } from "../base/json.js";
import { foldedText } from "./folding.js";
import { value } from "./values.js";

const LONG_TEXT = 600;
const LONG_CALL = 300;
const SPEAKERS = { user: "User", assistant: "Agent", system: "System" };

/** Whether a person wrote a message. The results of tools may have the same role. */
export const isUsers = ({ role, content }) => role === "user" && !content[0]?.type.endsWith("_result");

/**
 * The last `recent` messages, and a button for those before them. The user's latest request is always shown.
 * The prompt of a run that has a parent was written by a model, and must not read as a person's words.
 */
export function conversation({ messages, parent_id }, recent) {
  const speakers = parent_id ? { ...SPEAKERS, user: "Parent agent" } : SPEAKERS;
  const message = (one) => messageOf(one, speakers);
  const node = el("div.conversation");
  const request = messages.findLastIndex(isUsers);
  const show = (count) => {
    const from = Math.max(messages.length - count, 0);
    const pinned = request >= 0 && request < from;
    const hidden = from - pinned;
    const more = hidden > 0 && button(`Show earlier messages (${hidden})`, () => show(count + 50), "text");
    return fill(node, pinned && message(messages[request]), more, messages.slice(from).map(message));
  };
  return show(recent);
}

/** What the model is sent in place of the conversation before a `history_compacted` event. */
export function compaction({ summary }) {
  const what = summary
    ? el("p.said", foldedText(summary, LONG_TEXT))
    : el("p.quiet", "Large results were cut to fit the model's context.");
  return el("div.message.results", el("span.speaker", "Compacted for the model"), what);
}

function messageOf({ role, content }, speakers) {
  if (content[0]?.type === "tool_result") return el("div.message.results", content.map(part));
  if (content[0]?.type === "background_result")
    return el("div.message.results", el("span.speaker", "Outcome of a background call"), content.map(part));
  return el("div.message", { "data-is": role }, el("span.speaker", speakers[role]), content.map(part));
}

function part(one) {
  switch (one.type) {
    case "text":
      return el("p.said", foldedText(one.text, LONG_TEXT));
    case "reasoning":
      return one.text && el("details", el("summary", "Reasoning"), el("p.said.quiet", one.text));
    case "tool_call":
      return el(
        "p.call",
        el("b", one.name),
        "(",
        foldedText(argumentsText(one.arguments ?? {}), LONG_CALL),
        ")",
      );
    case "background_result":
    case "tool_result": {
      const text = typeof one.content === "string" ? one.content : JSON.stringify(one.content ?? null);
      const name = `${one.name ?? "tool"} ${one.is_error ? "failed" : "gave"} `;
      const line = el(`p.call${one.is_error ? ".failed" : ""}`, el("b", name), foldedText(text, LONG_TEXT));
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
