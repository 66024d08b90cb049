// The page of one session: the approvals that it remembers, and its timers and background calls.

import { blank, button, el, facts, fill, notice, refill, toast } from "../base/dom.js";
import { listLink, recordLink, runLink } from "../base/links.js";
import { dated, when } from "../base/times.js";
import { nameOf } from "../cards/records.js";
import { get, nullIfMissing, path, post } from "../server/api.js";
import { onChange, refresher, RUN_CHANGES } from "../server/live.js";
import { may } from "../server/me.js";
import { callText } from "../values/values.js";
import { runRow } from "./runs.js";

export function sessionPage(signal, name) {
  const [body, complaint] = [el("div.fields"), el("div.slot")];
  let shown;

  const revoke = async (grant) => {
    try {
      await post(path`sessions/${name}/revoke`, { key: grant.key });
      fill(complaint);
      toast(`Revoked. The agent must ask again for ${covered(grant)}`);
    } catch (error) {
      fill(complaint, notice("bad", error.message));
    }
    refresh();
  };
  const read = async () => {
    const session = await get(path`sessions/${name}`).catch(nullIfMissing);
    if (JSON.stringify(session) === shown) return;
    shown = JSON.stringify(session);
    refill(body, session ? contents(session, revoke) : blank("There is no such session"));
  };
  const refresh = refresher(read, signal);
  onChange(refresh, signal, RUN_CHANGES);
  document.title = "Session";
  return [el("div.page-head", el("h1", "Session", el("code.quiet", name))), complaint, body];
}

function contents({ session_id: session, grants, timers, background_calls }, revoke) {
  const part = (title, rows, kind = "rows") => [
    el("h2.label", title),
    el(`ul.${kind}.panel`, rows.length ? rows : el("li.quiet", "None.")),
  ];
  return [
    facts(
      listLink("", { session }, "What waits"),
      listLink("runs", { session }, "Its runs"),
      listLink("audit", { session }, "Its decisions"),
    ),
    part(
      "Remembered approvals",
      grants.map((grant) => grantRow(grant, revoke)),
      "rows.grants",
    ),
    part("Timers", timers.map(timerRow)),
    part("Background calls", background_calls.map(runRow)),
  ];
}

const covered = ({ tool, key, arguments: given }) => (given ? callText(tool, given) : `${tool}, for ${key}`);

function grantRow(grant, revoke) {
  const { agent, by, created_at, approval_id } = grant;
  return el(
    "li",
    el("div.title", el("code", covered(grant)), may("revoke") && button("Revoke", () => revoke(grant))),
    facts(
      agent,
      by && `Given by ${by}`,
      dated(created_at),
      approval_id ? recordLink(approval_id, "The approval") : "Set in advance",
    ),
  );
}

const timerRow = (timer) =>
  el(
    "li",
    el("code", nameOf(timer)),
    facts(["Wakes ", when(timer.metadata.expires_at)], runLink(timer.run_id, "Timeline")),
  );
