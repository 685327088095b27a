// Calls to the server that gave this page.

let token = null;
let unlock = null;

export function useToken(given) {
  token = given;
}

/** `ask` shows the token form, and gives a promise of its being sent. */
export function whenLocked(ask) {
  unlock = ask;
}

/** Posts `fields`, whose values may be lists; without them, gets. Throws an Error fit to show. */
export async function call(route, fields, signal) {
  const body = fields && new FormData();
  for (const [name, values] of Object.entries(fields ?? {})) {
    for (const value of [values].flat()) if (value) body.append(name, value);
  }
  for (let tries = 0; ; tries++) {
    const headers = token ? { Authorization: `Bearer ${token}` } : {};
    const response = await fetch(route, { method: body ? "POST" : "GET", headers, body, signal }).catch(() => {
      throw new Error("The server did not answer, or the file could not be opened.");
    });
    if (response.ok) return response;
    if (response.status === 401) {
      await unlock(tries > 0);
      continue;
    }
    const answer = await response.json().catch(() => ({}));
    throw Object.assign(new Error(answer.error ?? response.statusText), { status: response.status, answer });
  }
}

/** The record, with each upload's digest noted on it. */
export async function judged(route, fields, uploads, signal) {
  const response = await call(route, fields, signal);
  const digests = response.headers.get("Earwitness-SHA256").split(", ");
  uploads.forEach((upload, n) => (upload.sha256 = digests[n]));
  return response.json();
}

export function openStream(query) {
  const address = new URL(`v1/stream?${new URLSearchParams(query)}`, location);
  address.protocol = address.protocol.replace("http", "ws");
  const spelt = token && [...token].map((c) => c.charCodeAt(0).toString(16)).join("");
  return new WebSocket(address, ["earwitness", ...(spelt ? [`bearer.${spelt}`] : [])]);
}
