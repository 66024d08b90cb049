// The choice of whether an approval also passes later calls.

import { el } from "../base/dom.js";
import { may } from "../server/me.js";

/**
 * It is never kept in a draft, so a wider approval is always a choice made just now. The tool's wider keys are
 * those of the arguments that the agent asked for, so the editor offers none.
 */
export function rememberControl({ metadata }, { editing = false } = {}) {
  if (metadata.approvers || !may("remember")) return { node: null, read: () => false };
  const keys = editing ? [] : (metadata.grant_keys ?? []);
  const options = [false, true, ...keys];
  const labels = ["Just this once", "Remember for identical calls in this session"];
  labels.push(...keys.map((key) => `Remember for ${key} in this session`));
  const select = el(
    "select",
    { "aria-label": "Remember" },
    labels.map((label) => el("option", label)),
  );
  return { node: el("div.remember", select), read: () => options[select.selectedIndex] };
}
