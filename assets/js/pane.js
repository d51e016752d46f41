// Talks to an editor that frames the atlas: takes its theme, and tells it which page this is and whether it is live.
// Nothing that is sent holds a secret, and nothing that is taken does more than change the colours.

import { remember } from "./storage.js";

/** @param {string} state */
export function tellPane(state) {
  const page = location.pathname.replace(/^\/[st]\/[^/]*/, "") + location.search;
  if (window.parent !== window) window.parent.postMessage({ convene: state, page }, "*");
}

export function followPaneTheme() {
  addEventListener("message", ({ source, data }) => {
    if (source !== window.parent || !["light", "dark"].includes(data?.theme)) return;
    document.documentElement.dataset.theme = data.theme;
    remember("sessionStorage", "theme", data.theme);
  });
}
