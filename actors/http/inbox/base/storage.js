// The browser's localStorage, which belongs to one scheme, host and port. Two apps may be mounted there, so each
// name is tied to the page's path. A browser may forbid storage or have no room left, and then nothing is stored.

const keyOf = (name) => `actors ${name} for ${location.pathname}`;

export function stored(name) {
  try {
    return localStorage.getItem(keyOf(name));
  } catch {
    return null;
  }
}

/** Store a text, or with null remove it. Gives whether that worked. */
export function store(name, text) {
  try {
    if (text === null) localStorage.removeItem(keyOf(name));
    else localStorage.setItem(keyOf(name), text);
    return true;
  } catch {
    return false;
  }
}

/** Call `changed` when another tab stores or removes this name. */
export const onStored = (name, changed) =>
  addEventListener("storage", ({ key }) => [keyOf(name), null].includes(key) && changed());
