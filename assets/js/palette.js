// Search from anywhere: Ctrl+K or ⌘K, type, and choose with the arrows.

import { find } from "./dom.js";

/** @param {HTMLDialogElement} dialog */
export function enhancePalette(dialog) {
  const input = find("input", HTMLInputElement, dialog);
  const list = find(".hits", HTMLElement, dialog);
  const link = find("#search-link", HTMLAnchorElement);
  /** @type {Promise<void>} */
  let latest = Promise.resolve();

  /** @param {Event} event */
  function open(event) {
    event.preventDefault();
    if (!dialog.open) dialog.showModal();
    input.select();
  }

  async function search() {
    const [url, typed] = [new URL(link.href), input.value];
    url.searchParams.set("q", typed);
    const html = await fetch(url).then(
      (answer) => answer.text(),
      () => "",
    );
    const hits = new DOMParser().parseFromString(html, "text/html").getElementById("hits");
    if (typed === input.value) list.replaceChildren(...(hits?.children ?? ["The server did not answer."]));
  }

  link.addEventListener("click", open);
  find("kbd", HTMLElement, link).textContent = navigator.userAgent.includes("Mac") ? "⌘K" : "Ctrl K";
  addEventListener("keydown", (event) => event.key === "k" && (event.ctrlKey || event.metaKey) && open(event));
  input.addEventListener("input", () => {
    latest = search();
  });
  dialog.addEventListener("click", ({ target }) => {
    if (target === dialog || (target instanceof Element && target.closest("a"))) dialog.close();
  });
  dialog.addEventListener("keydown", async (event) => {
    if (event.isComposing) return;
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) {
      event.preventDefault();
      /** @type {HTMLElement[]} */
      const stops = [input, ...list.querySelectorAll("a")];
      stops.at((stops.findIndex((stop) => stop.matches(":focus")) + step) % stops.length)?.focus();
    } else if (event.key === "Enter" && event.target === input) {
      await latest;
      list.querySelector("a")?.click();
    }
  });
}
