// What led to a record: the user's request and the conversation, the session, and the run's metadata.

import { button, el, facts, fill, notice } from "../base/dom.js";
import { runLink, sessionLink } from "../base/links.js";
import { get, nullIfMissing, path } from "../server/api.js";
import { conversation, isUsers } from "../values/conversation.js";
import { table } from "../values/values.js";

const RECENT = 5;

export async function contextOf(record) {
  const run = await get(path`runs/${record.run_id}`);
  const ancestors = await ancestorsOf(run);
  // A background call's own run holds nothing but the call.
  const source = run.in_background ? (ancestors[0] ?? run) : run;
  const root = ancestors.at(-1) ?? run;
  const talk = el("div.context-body");
  const whole = async () => {
    try {
      const { items } = await get(path`sessions/${root.session_id}/messages`);
      fill(talk, conversation({ messages: items }, 50));
    } catch (error) {
      talk.prepend(notice("bad", error.message));
    }
  };
  const request = root !== source && root.messages.findLast(isUsers);
  fill(
    talk,
    request && conversation({ ...root, messages: [request] }, 1),
    request && el("p.quiet", `${source.agent} was then asked:`),
    isBareCall(source) ? el("p.quiet", NO_CONVERSATION) : conversation(source, RECENT),
    !isBareCall(root) && root.session_id !== root.run_id && button("Show the whole session", whole, "text"),
  );
  return [origin(run), talk, whereabouts(run)];
}

/** The run's parent, its parent's parent and so on, as far as this person may read them. */
async function ancestorsOf(run) {
  const parent = run.parent_id && (await get(path`runs/${run.parent_id}`).catch(nullIfMissing));
  return parent ? [parent, ...(await ancestorsOf(parent))] : [];
}

/** A run that a program began with a call, and no prompt, has no conversation. */
export const isBareCall = (run) => !run.parent_id && run.messages[0]?.role !== "user";

export const NO_CONVERSATION = "A program made this call directly, so its conversation is not kept here.";

/** A link to the run that made this one, if any did. */
export const origin = (run) =>
  run.parent_id &&
  el("p.quiet", run.in_background ? "A background call of " : "A sub-agent of ", runLink(run.parent_id));

/** A run's session, owner and metadata. */
export function whereabouts({ session_id, owner, metadata }) {
  const given = Object.entries(metadata).filter(([, each]) => each !== null);
  return el(
    "div.whereabouts",
    facts(["Session ", sessionLink(session_id)], owner && `Owner ${owner}`),
    given.length > 0 && table(Object.fromEntries(given)),
  );
}
