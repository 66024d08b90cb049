// Signing in with the token of a `?token=` link.
//
// A cookie would go to every port of the host, so the token is kept in localStorage, which belongs to one scheme,
// host and port, and is sent as a header. A link's token is kept only once the server has accepted it, so an old
// or mistyped link signs nobody out. A host that has a sign-in of its own needs none of this: its cookies go with
// each request as usual.

// Two apps may be mounted on one origin, each with its own token.
const KEY = `actors token for ${location.pathname}`;

let fromLink = takeFromAddress();

function takeFromAddress() {
  const address = new URL(location);
  const token = address.searchParams.get("token");
  if (token === null) return null;
  address.searchParams.delete("token");
  history.replaceState(null, "", address);
  // Anything else is no token, and might not fit in a header.
  return /^[!-~]+$/.test(token) ? token : null;
}

/** `fetch`, with the token if there is one. It is read each time, so signing in one tab signs in the others. */
export async function signedFetch(url, options) {
  const onTrial = fromLink;
  const token = onTrial ?? stored();
  const headers = { ...options.headers, ...(token && { "actors-token": token }) };
  const response = await fetch(url, { ...options, headers });
  if (onTrial && response.status === 401) {
    fromLink = null;
    return signedFetch(url, options);
  }
  if (onTrial && response.ok) store(onTrial);
  return response;
}

function stored() {
  try {
    return localStorage.getItem(KEY);
  } catch {
    return null;
  }
}

function store(token) {
  try {
    localStorage.setItem(KEY, token);
    fromLink = null;
  } catch {
    // The browser forbids storage, so the token stays in memory and serves until the page is left.
  }
}
