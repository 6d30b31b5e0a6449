// Fetching parts of a page that the server has drawn again, and putting them in place.

export class SignedOut extends Error {}

export async function fetchParts(address, signal = AbortSignal.timeout(30_000)) {
  const response = await fetch(address, { redirect: "manual", signal, headers: { "Tutti-Part": "1" } });
  if (response.type === "opaqueredirect" || [403, 404].includes(response.status)) throw new SignedOut();
  if (response.status >= 500) throw new Error(`status ${response.status}`); // a 400 is a page that says what is wrong
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

// Each part replaces the element of the same id, if it differs. Gives those that did.
export function replace(parts) {
  const focused = document.activeElement;
  const changed = parts.filter((part) => document.getElementById(part.id)?.isEqualNode(part) === false);
  for (const part of changed) document.getElementById(part.id).replaceWith(part);
  document.dispatchEvent(new Event("redrawn"));
  if (!focused.isConnected && focused.id) document.getElementById(focused.id)?.focus({ preventScroll: true });
  return changed;
}
