// Keeps the time of each live turn, the time to a deadline, and the age of what is recent running between updates.

export function runClocks() {
  setInterval(tick, 500);
  setInterval(age, 30_000);
  document.addEventListener("visibilitychange", age);
}

/** What the server gave a day or a date keeps it. */
function age() {
  for (const label of /** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll("[data-ago]"))) {
    const minutes = Math.floor((Date.now() - Number(label.dataset.ago)) / 60_000);
    if (minutes < 1 || !/(now|ago)$/.test(label.textContent ?? "")) continue;
    label.textContent = minutes < 60 ? `${minutes} min ago` : `${Math.floor(minutes / 60)} h ago`;
  }
}

function tick() {
  if (document.getElementById("link-state")?.dataset.state !== "live") return;
  for (const clock of /** @type {NodeListOf<HTMLElement>} */ (
    document.querySelectorAll("[data-since], [data-until]")
  )) {
    const { since, until } = clock.dataset;
    const seconds = Math.floor((until ? Number(until) - Date.now() : Date.now() - Number(since)) / 1000);
    if (seconds > 0) clock.textContent = display(seconds);
  }
}

/**
 * @param {number} seconds
 * @returns {string}
 */
function display(seconds) {
  if (seconds < 60) return `${seconds} s`;
  const parts = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60, seconds % 60].slice(seconds < 3600 ? 1 : 0);
  return parts.map((part, index) => `${part}`.padStart(index ? 2 : 1, "0")).join(":");
}
