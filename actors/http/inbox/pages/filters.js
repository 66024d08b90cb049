// A page with a search box and filters above its results. The filters are kept in the address, so a search can be
// reloaded, gone back to and sent to a colleague.

import { el, field, fill, formOf } from "../base/dom.js";
import { parseOrUndefined } from "../base/json.js";
import { clearErrors, FieldError } from "../forms/errors.js";
import { resetStatus } from "../server/status.js";

// The search waits for a pause in the typing.
const TYPING_MS = 300;
const LONGEST_SEARCH = 200;

// A filter is `{name, label}`, and perhaps `type` or `options` for its control. `query(text)` gives the pairs that
// the server is asked with, where those are more than its name and its text. One that is `prominent` is never folded.
export const AGENT = { name: "agent", label: "Agent" };
export const TOOL = { name: "tool", label: "Tool" };
export const SESSION = { name: "session", label: "Session" };
export const METADATA = {
  name: "metadata",
  label: "Metadata",
  placeholder: "name=value, …",
  query: metadataQuery,
};

/** A value is JSON if it can be read as that, so 7 is a number and "7" a text. */
function metadataQuery(text) {
  const pairs = text.split(/,(?=[^,="]+=)/).map((pair) => pair.match(/^([^=]+)=(.*)$/s));
  if (pairs.includes(null)) throw new Error("Write this as name=value, such as region=eu.");
  const typed = (written) => (parseOrUndefined(written) === undefined ? written : parseOrUndefined(written));
  const wanted = pairs.map(([, name, written]) => [name.trim(), typed(written.trim())]);
  return [["metadata", JSON.stringify(Object.fromEntries(wanted))]];
}

/** `results(query, signal)` gives the nodes for one search. It is called afresh for each. */
export function searchPage(title, filters, results, signal) {
  const given = new URLSearchParams(location.hash.replace(/^[^?]*/, ""));
  const search = { name: "text", label: "Search", type: "search", placeholder: "Search", prominent: true };
  const controls = [search, ...filters].map((filter) => controlFor(filter, given.get(filter.name) ?? ""));
  const body = el("div");
  let [current, typing, shown] = [null, null, null];

  function show() {
    clearTimeout(typing);
    const used = controls.filter((control) => control.read());
    const address = String(new URLSearchParams(used.map(({ name, read }) => [name, read()])));
    if (signal.aborted || address === shown) return;
    if (shown !== null)
      history.replaceState(null, "", `${location.hash.split("?")[0] || "#/"}${address && "?"}${address}`);
    shown = address;
    current?.abort();
    current = new AbortController();
    resetStatus();
    clearErrors(form);
    try {
      fill(body, results(used.flatMap(queryOf), AbortSignal.any([signal, current.signal])));
    } catch (error) {
      if (!(error instanceof FieldError)) throw error;
      fill(body);
      error.show();
    }
  }

  const [prominent, others] = [true, false].map((wanted) =>
    controls.filter((one) => !!one.prominent === wanted),
  );
  const more = el(
    "div.more-filters",
    { hidden: !others.some((one) => one.read()) },
    others.map((one) => one.node),
  );
  const toggle = el("button.plain", { type: "button", "aria-expanded": String(!more.hidden) }, "Filters");
  toggle.addEventListener("click", () => (toggle.ariaExpanded = !(more.hidden = !more.hidden)));
  const form = formOf(
    show,
    el(
      "div.search",
      prominent.map((one) => one.node),
      toggle,
    ),
    more,
  );
  form.role = "search";
  form.addEventListener("input", () => (clearTimeout(typing), (typing = setTimeout(show, TYPING_MS))));
  show();
  document.title = title;
  return [el("h1.unshown", title), form, body];
}

function queryOf({ name, node, read, query = (text) => [[name, text]] }) {
  try {
    return query(read());
  } catch (error) {
    throw new FieldError(node, error.message);
  }
}

function controlFor(filter, initial) {
  const { label, type, options, placeholder } = filter;
  if (type === "checkbox") {
    const box = el("input", { type, checked: initial === "true" });
    return { ...filter, node: el("label.choice", box, label), read: () => (box.checked ? "true" : "") };
  }
  const choices =
    options &&
    Object.entries({ "": "Any", ...options }).map(([value, name]) => el("option", { value }, name));
  const maxlength = type === "search" && LONGEST_SEARCH;
  const input = choices
    ? el("select", choices)
    : el("input", { type, placeholder, maxlength, autocapitalize: "off" });
  input.value = initial;
  input.ariaLabel = label;
  return {
    ...filter,
    node: type === "search" ? input : el("div.field", field(label, input)),
    read: () => input.value.trim(),
  };
}
