// The key that a form which spends is sent with. The server carries out the same fields under the same key only once.
//
// The key is kept with the page's entry in the history, because that is where a browser keeps what was typed: a form
// that comes back filled in after Back or a reload is then the same request, until it is edited.

/** @returns {string} */
export function randomKey() {
  return crypto.getRandomValues(new Uint32Array(3)).join("-");
}

/** @returns {string} */
export function requestKey() {
  if (!history.state?.requestKey) setRequestKey(randomKey());
  return history.state.requestKey;
}

/** @param {string} key */
export function setRequestKey(key) {
  history.replaceState({ requestKey: key }, "");
}
