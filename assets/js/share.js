// A browser allows six connections to a host, and each visible page's stream takes one. So that pages and posts still
// get through, only the few that were used last keep their stream.

const STREAMS = 4;

/**
 * @param {() => void} giveUp Called when enough pages have opened a stream since this one did.
 * @returns {(isOpen: boolean) => void} Tells the other pages whether this one has a stream.
 */
export function shareStreams(giveUp) {
  const channel = new BroadcastChannel("streams");
  const self = Math.random();
  /** @type {Set<number>} */
  const newer = new Set();
  /** @type {number | null} */
  let since = null;

  channel.onmessage = (/** @type {MessageEvent<{ page: number, since: number | null }>} */ { data }) => {
    if (since !== null && data.since !== null && data.since > since) newer.add(data.page);
    else newer.delete(data.page);
    if (newer.size >= STREAMS) giveUp();
  };
  return (isOpen) => {
    newer.clear();
    since = isOpen ? Date.now() + self : null;
    channel.postMessage({ page: self, since });
  };
}
