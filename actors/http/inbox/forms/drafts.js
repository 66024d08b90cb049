// What a person has typed or chosen on a card and not yet sent.
//
// A draft holds only the fields that they touched, each under a key of its own. So after someone else's amendment
// the touched fields keep their text, and the others take the new values. Drafts are stored in the browser, apart
// for each person, until their request is decided or a week has passed.

import { parseOrUndefined } from "../base/json.js";
import { store, stored } from "../base/storage.js";

const KEEP_MS = 7 * 86_400_000;

export class Draft {
  #id;
  #fields;

  /** A deleted run's id can be used again, so a record is known by when it was made too. */
  constructor(person, record) {
    this.#id = JSON.stringify([person, record.id, record.created_at]);
    this.#fields = new Map(all().get(this.#id)?.fields);
  }

  get = (key) => this.#fields.get(key);

  set(key, value) {
    if (value === undefined) this.#fields.delete(key);
    else this.#fields.set(key, value);
    this.#save();
  }

  /** Forget the keys that begin with `prefix`. */
  clear(prefix = "") {
    for (const key of this.#fields.keys()) if (key.startsWith(prefix)) this.#fields.delete(key);
    this.#save();
  }

  #save() {
    const drafts = all();
    if (this.#fields.size) drafts.set(this.#id, { at: Date.now(), fields: [...this.#fields] });
    else drafts.delete(this.#id);
    save(drafts);
  }
}

export const dropOldDrafts = () => save([...all()].filter(([, { at }]) => Date.now() - at < KEEP_MS));

const all = () => new Map(parseOrUndefined(stored("drafts")));

const save = ([...drafts]) => store("drafts", drafts.length ? JSON.stringify(drafts) : null);
