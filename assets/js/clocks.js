// Keeps the time of each live turn, and the time to a deadline, running between updates.

export function runClocks() {
  setInterval(tick, 500);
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
