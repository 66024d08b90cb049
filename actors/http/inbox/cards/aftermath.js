// Following a call after it was let through, to say whether it then worked.
//
// This asks now and then and holds no stream, because a browser allows a host only six connections and a person may
// approve a call each second.

import { button, el, fill, toast } from "../base/dom.js";
import { isObject } from "../base/json.js";
import { runLink } from "../base/links.js";
import { get, path, sleep } from "../server/api.js";
import { foldedText } from "../values/folding.js";
import { nameOf } from "./records.js";

const FIRST_PAUSE_MS = 250;
const LONGEST_PAUSE_MS = 15_000;
const FOLLOW_MS = 3_600_000;
const LONG_ERROR = 200;

/**
 * A line that says what the call did. With `alarm`, bad news also goes under the page's header, and stays there
 * until it is dismissed, since by then the card may have gone or the person may be on another page.
 */
export function aftermathOf(record, { alarm }) {
  const node = el("span.aftermath");
  const follow = async () => {
    const until = Date.now() + FOLLOW_MS;
    for (let pause = FIRST_PAUSE_MS; Date.now() < until; pause = Math.min(pause * 2, LONGEST_PAUSE_MS)) {
      await sleep(pause);
      if (!alarm && !node.isConnected) return;
      const news = await newsOf(record).catch((error) => error.status === 404 && { final: true });
      if (!news) continue;
      fill(node, news.text).classList.toggle("failed", Boolean(news.bad));
      if (news.bad && alarm) raiseAlarm(record, news.text);
      if (news.final) return;
    }
  };
  follow();
  return node;
}

async function newsOf(record) {
  const { items } = await get(path`runs/${record.run_id}/history`);
  const closing = items.findLast((event) => event.record_id === record.id && event.outcome);
  const later = items.slice(closing.seq + 1).filter((event) => event.call_id === closing.call_id);
  // A further request is no news once it has been approved, by a grant or by someone quick.
  const passed = new Set(
    later.filter((event) => event.outcome === "approved").map((event) => event.record_id),
  );
  const end = later
    .filter((event) => !passed.has(event.record_id))
    .map(endOf)
    .find(Boolean);
  if (end) return { ...end, final: true };
  if (later.length) return { text: "The call has not finished yet." };
  const run = await get(path`runs/${record.run_id}`);
  return { text: run.status === "awaiting_caller" ? AWAITS_CALLER : "The call has not started yet." };
}

export const AWAITS_CALLER = "The call has not run yet. It runs when the program that made it asks again.";

function endOf(event) {
  const bad = (text) => ({ bad: true, text });
  if (event.kind === "tool_denied") return bad(`The call was then refused: ${event.reason}`);
  if (event.kind === "approval_requested")
    return bad("The call has not finished: it needs another approval.");
  if (event.in_doubt) return bad("The call is in doubt: it may or may not have taken effect.");
  if (event.kind !== "tool_completed") return null;
  if (!event.is_error) return { text: "The call succeeded." };
  const cause = (isObject(event.content) && event.content.error) || event.content;
  return bad(`The call then failed: ${typeof cause === "string" ? cause : JSON.stringify(cause)}`);
}

function raiseAlarm(record, text) {
  const what = el(
    "p",
    el("b", nameOf(record)),
    " ",
    foldedText(text, LONG_ERROR),
    " ",
    runLink(record.run_id, "See the run"),
  );
  const node = el(
    "div.alarm",
    { role: "alert" },
    what,
    button("Dismiss", () => node.remove(), "text"),
  );
  // The notice of the approval may still be up, and would now say the opposite.
  toast("");
  document.getElementById("alarms").append(node);
}
