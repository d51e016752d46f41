// Buttons that copy a link or a text. They are shown only where a script can do that.

import { find, showLines } from "./dom.js";

export function enhanceCopying() {
  document.documentElement.classList.add("can-copy");
  document.addEventListener("click", async ({ target }) => {
    const button = target instanceof Element && target.closest("[data-copy], [data-copy-text]");
    if (!(button instanceof HTMLElement)) return;
    const text = button.dataset.copyText ?? new URL(button.dataset.copy ?? "", location.href).href;
    try {
      await navigator.clipboard.writeText(text);
    } catch {
      return showLines(find("#page-error", HTMLElement), [`This pane may not use the clipboard. It is \`${text}\``]);
    }
    const { textContent } = button;
    button.textContent = "Copied";
    if (textContent !== "Copied") setTimeout(() => Object.assign(button, { textContent }), 1500);
  });
}
