// Calls to the server that gave this page.

let headers = {};

export function useToken(token) {
  headers = { Authorization: `Bearer ${token}` };
}

/** Posts `files`, an object of form fields; without it, gets. Throws an Error fit to show. */
export async function call(route, files, signal) {
  const body = files && new FormData();
  for (const [field, file] of Object.entries(files ?? {})) body.append(field, file);
  const request = { method: body ? "POST" : "GET", headers, body, signal };
  const response = await fetch(route, request).catch(() => {
    throw new Error("The server did not answer, or the file could not be opened.");
  });
  if (response.ok) return response;
  const { error = response.statusText } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(`Not checked: ${error}.`), { status: response.status });
}
