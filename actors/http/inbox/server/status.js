// The mark in the corner and the banner, which say whether the page can be believed.
//
// The page is live only while two things hold: its stream is open, and its latest reading of the server worked.

import { el, field, fill, formOf, notice, submit } from "../base/dom.js";
import { identify } from "./me.js";
import { offer } from "./token.js";

const LABELS = {
  connecting: "Connecting",
  live: "Live",
  ended: "Ended",
  offline: "Disconnected",
  stale: "Out of date",
  refused: "Signed out",
};

let stream;
// For each function with which the page reads the server, the error of its latest call, or null if that worked.
const readings = new Map();

export function resetStatus() {
  stream = "connecting";
  readings.clear();
  show();
}

export function streamIs(state) {
  stream = state;
  show();
}

export function readingGave(read, error) {
  readings.set(read, error);
  show();
}

function show() {
  const failure = [...readings.values()].find(Boolean);
  const state = stateWith(failure);
  const explanation = {
    offline: "Disconnected. What you see may be out of date. Reconnecting…",
    stale: `What you see may be out of date. ${failure?.message}`,
  }[state];
  const [mark, banner, signIn] = ["link", "banner", "sign-in"].map((id) => document.getElementById(id));
  if (mark.dataset.is !== state) fill(mark, LABELS[state]).dataset.is = state;
  if (banner.textContent !== (explanation ?? "")) fill(banner, explanation).hidden = !explanation;
  document.getElementById("me").hidden = state === "refused";
  signIn.hidden = state !== "refused";
  if (signIn.hidden) fill(signIn);
  else if (!signIn.firstChild)
    fill(signIn, el("h2", "Sign in"), failure.sign_in === "token" ? tokenForm() : HOST);
}

function stateWith(failure) {
  if (failure?.status === 401) return "refused";
  if (stream === "offline") return stream;
  if (failure) return "stale";
  return readings.size ? stream : "connecting";
}

const HOST = el("p", "This inbox is part of another site. Sign in there, and this page goes on by itself.");

function tokenForm() {
  const [box, complaint] = [el("input", { type: "password", autocomplete: "current-password" }), el("div")];
  const signIn = async () => {
    offer(box.value.trim());
    try {
      await identify({ afresh: true });
      dispatchEvent(new Event("signedin"));
    } catch (error) {
      fill(complaint, notice("bad", error.status === 401 ? "That token was not accepted." : error.message));
    }
  };
  // A password manager expects a name beside a password, though a token needs none.
  const name = el("input", { autocomplete: "username", hidden: true });
  const how =
    "Paste your token. Or open the link with ?token=, if the server printed one when it last started.";
  return formOf(
    signIn,
    el("p", how),
    name,
    field("Token", box),
    complaint,
    el("div.buttons", submit("Sign in")),
  );
}
