// Showing what is wrong at the field where it is wrong.

import { el } from "../base/dom.js";

let made = 0;

/** Something to correct in the field `node`. `detail` is the server's own account, for whoever wants it. */
export class FieldError extends Error {
  constructor(node, message, detail) {
    super(message);
    Object.assign(this, { node, detail });
  }

  /** It stays until the field is changed or the form is sent again. */
  show() {
    const id = `error-${++made}`;
    const more = this.detail && el("details.hint", el("summary", "The server's reason"), this.detail);
    const said = el("div.error", el("p", { id, role: "alert" }, this.message), more);
    const input = this.node.querySelector("input, textarea, button");
    this.node.append(said);
    input?.setAttribute("aria-invalid", "true");
    input?.setAttribute("aria-describedby", id);
    input?.focus({ preventScroll: true });
    said.scrollIntoView({ block: "center" });
    this.node.addEventListener("input", () => clearErrors(this.node), { once: true });
  }
}

export function clearErrors(node) {
  for (const said of node.querySelectorAll(".error")) said.remove();
  for (const input of node.querySelectorAll("[aria-invalid]"))
    for (const name of ["aria-invalid", "aria-describedby"]) input.removeAttribute(name);
}
