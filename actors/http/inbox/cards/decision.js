// One decision on its way to the server.
//
// It has an id, with which the server answers a repeat as it answered the first. So a decision whose reply was
// lost is sent again as the same object. A different decision must be a new one, or it would get the old answer.

import { counted } from "../base/dom.js";
import { same } from "../base/json.js";
import { path, post } from "../server/api.js";
import { endingOf, isWaiting, nameOf } from "./records.js";

const DONE = {
  approve: "Approved",
  deny: "Denied",
  amend: "Saved the arguments of",
  answer: "Answered",
  dismiss: "Dismissed",
  resolve: "Settled",
  retry: "Retrying",
};

export class Decision {
  // `crypto.randomUUID` is missing from a page that came over plain HTTP from another machine.
  #id = crypto.getRandomValues(new BigUint64Array(2)).join("-");

  /** It names the revision of `record`, which is the one that the person saw. */
  constructor(record, action, fields) {
    this.action = action;
    this.url = path`records/${record.id}/${action}`;
    this.body = { ...fields, revision: record.revision };
  }

  repeats = (other) => other?.url === this.url && same(other.body, this.body);

  /** Gives the record as the decision left it. */
  send = () => post(this.url, { ...this.body, decision_id: this.#id });

  /** Whether this is the decision that ended a record. */
  ended = (record) => endingOf(record).decision_id === this.#id;

  /** Whether it counted as a vote, and left the record waiting for others. */
  wasVote = (record) => isWaiting(record) && this.action !== "amend";

  /** What it did, in words. */
  account(record) {
    if (!this.wasVote(record)) return `${DONE[this.action]} ${nameOf(record)}`;
    return `You approved ${nameOf(record)}: ${counted(record.metadata.votes_needed, "more approval")} needed`;
  }
}
