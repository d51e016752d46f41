// Buttons that copy a link. They are shown only where a script can do that.

import { find, showLines } from "./dom.js";

export function enhanceCopying() {
  for (const button of /** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll("[data-copy]"))) {
    const { textContent } = button;
    const link = new URL(button.dataset.copy ?? "", location.href).href;
    button.hidden = false;
    button.addEventListener("click", async () => {
      try {
        await navigator.clipboard.writeText(link);
      } catch {
        return showLines(find("#page-error", HTMLElement), [
          `This pane may not use the clipboard. The link is \`${link}\``,
        ]);
      }
      button.textContent = "Copied";
      setTimeout(() => Object.assign(button, { textContent }), 1500);
    });
  }
}
