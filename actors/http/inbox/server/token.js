// Signing in with a token, from a `?token=` link or from the sign-in form.
//
// A cookie would go to every port of the host, so the token is kept in the browser's storage and sent as a header.
// A new token is kept only once the server has accepted it, so an old or mistyped link signs nobody out. A host
// that has a sign-in of its own needs none of this: its cookies go with each request as usual.

import { store, stored } from "../base/storage.js";

// A token that is not stored: it has not been accepted yet, or the browser forbids storage.
let offered = null;

/** Send this token from now on, unless the server refuses it. Other text might not fit in a header. */
export const offer = (token) => (offered = /^[!-~]+$/.test(token) ? token : null);

export function takeTokenFromAddress() {
  const address = new URL(location);
  if (!address.searchParams.has("token")) return;
  offer(address.searchParams.get("token"));
  address.searchParams.delete("token");
  history.replaceState(null, "", address);
}

export function forgetToken() {
  offered = null;
  store("token", null);
}

/** `fetch`, with the token if there is one. It is read each time, so signing in one tab signs in the others. */
export async function signedFetch(url, options) {
  const onTrial = offered;
  const token = onTrial ?? stored("token");
  const headers = { ...options.headers, ...(token && { "actors-token": token }) };
  const response = await fetch(url, { ...options, headers });
  if (onTrial && response.status === 401) {
    offered = null;
    return signedFetch(url, options);
  }
  if (onTrial && response.ok && offered === onTrial && store("token", onTrial)) offered = null;
  return response;
}
