// Lets a plain or stale link go on to its page, in a browser that holds the current secret.
// Only a top-level window takes part: a page that frames us must know the secret already.

import { recall, remember } from "./storage.js";

const KEY = "base";
const isTop = window.top === window;

/** @param {string} base The `/s/<secret>` of a page that was just served. */
export function keepSecret(base) {
  if (isTop) remember("localStorage", KEY, base);
}

/** Goes to this page under the newest secret, if there is one that works. */
export async function forward() {
  const base = isTop && recall("localStorage", KEY);
  if (!base || !/^\/s\/[0-9a-f]+$/.test(base) || location.pathname.startsWith(`${base}/`)) return;
  const answer = await fetch(`${base}/ping`).catch(() => null);
  const path = location.pathname.replace(/^\/[st]\/[^/]*/, "") || "/";
  if (answer?.ok) location.replace(base + path + location.search + location.hash);
}

/** Also forwards as soon as another tab is given a new secret. */
export function forwardWhenUnlocked() {
  addEventListener("storage", forward);
}
