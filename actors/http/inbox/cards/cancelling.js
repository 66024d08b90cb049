// The step that cancels a run, on a card and on a timeline.

import { el, submit } from "../base/dom.js";
import { runLink } from "../base/links.js";
import { text } from "../forms/inputs.js";
import { step } from "./steps.js";

/** `host` has `back()`, `cancelRun(reason)` and a `draft` for the reason. */
export function cancelling(host, run) {
  const reason = text({ draft: host.draft, key: "cancel", label: "Reason (optional)" });
  const scope = run.parent_id
    ? [
        `This ends only this run of ${run.agent}. Its parent is told, and goes on. To stop that too, cancel it on `,
        runLink(run.parent_id, "the parent's timeline"),
        ".",
      ]
    : "This ends the run and all that it waits for.";
  const cancel = () => host.cancelRun(reason.read()?.trim() || null);
  return step(host, [el("p", scope), reason.node], submit("Cancel the run", "danger"), cancel);
}
