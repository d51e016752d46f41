// Keeps the time of each live turn running between updates.

export function runClocks() {
  setInterval(tick, 500);
}

function tick() {
  if (document.getElementById("link-state")?.dataset.state !== "live") return;
  for (const clock of document.querySelectorAll("[data-since]")) {
    const seconds = Math.floor((Date.now() - Number(clock.getAttribute("data-since"))) / 1000);
    const minutes = `${Math.floor(seconds / 60)}:${`${seconds % 60}`.padStart(2, "0")}`;
    if (seconds > 0) clock.textContent = seconds < 60 ? `${seconds} s` : minutes;
  }
}
