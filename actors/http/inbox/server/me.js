// Who is signed in. The corner shows it, and offers to sign out where the inbox holds the token.

import { button, el, fill } from "../base/dom.js";
import { get } from "./api.js";
import { forgetToken } from "./token.js";

// A host's own sign-in can change at any time without a word to the page, so the answer is trusted only this long.
const TRUSTED_MS = 5000;

/** The server's latest answer: `name`, `roles`, `actions` and `sign_in`. */
export let me = null;
let askedAt = -Infinity;

export const may = (action) => me.actions.includes(action);

/** Bring `me` up to date. If it is now someone else, the page starts again, since it shows what the last could do. */
export async function identify({ afresh = false } = {}) {
  if (!afresh && performance.now() - askedAt < TRUSTED_MS) return;
  const [before, now] = [me, await get("me")];
  [me, askedAt] = [now, performance.now()];
  if (before && JSON.stringify(before) !== JSON.stringify(now)) location.reload();
  else if (!before) show();
}

function show() {
  const signOut = () => (forgetToken(), location.reload());
  fill(
    document.getElementById("me"),
    el("span.who", el("b", me.name ?? "Signed in"), me.roles.length > 0 && ` (${me.roles.join(", ")})`),
    me.sign_in === "token" && button("Sign out", signOut, "text"),
  );
}
