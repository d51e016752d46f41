// Applies the fragments that the server streams.

import { find } from "./dom.js";
import { keepingFocus } from "./focus.js";
import { highlight } from "./highlight.js";
import { morph } from "./morph.js";

/** @typedef {{ html: string, into?: string, announce?: string }} Patch */

/**
 * The newest form of each element that is waiting for the reader's selection to leave it.
 * @type {Map<string, Element>}
 */
const held = new Map();

document.addEventListener("selectionchange", () => {
  for (const next of [...held.values()]) keepingFocus(() => place(next, currentSelection()));
});

/** @param {Patch[]} patches */
export function applyPatches(patches) {
  document.dispatchEvent(new Event("patching"));
  // Reading the selection lays the page out, so it is read once, before anything has changed.
  const selection = currentSelection();
  keepingFocus(() => {
    for (const { html, into } of patches) {
      const template = document.createElement("template");
      template.innerHTML = html;
      highlight(template.content);
      const next = template.content.firstElementChild;
      if (next) place(next, selection, into);
    }
  });
  const news = patches.flatMap((patch) => patch.announce ?? []);
  if (news.length) find("#announcer", HTMLElement).replaceChildren(news.join(". "));
  document.dispatchEvent(new Event("patched"));
}

/**
 * @param {Element} next
 * @param {Selection | null} selection
 * @param {string} [into]
 */
function place(next, selection, into) {
  const current = document.getElementById(next.id);
  held.delete(next.id);
  if (!current) {
    const after = next.getAttribute("data-after");
    if (into) document.getElementById(into)?.append(next);
    else if (after) document.getElementById(after)?.after(next);
  } else if (selection?.containsNode(current, true)) {
    held.set(next.id, next);
  } else if (current.hasAttribute("data-once")) {
    // An exchange is sent without its answers, which come one by one. Only its note can have been amended.
    const note = current.querySelector(".note");
    const amended = next.querySelector(".note");
    if (note && amended) morph(note, amended);
  } else {
    morph(current, next);
  }
}

/** @returns {Selection | null} What the reader has selected, if anything. */
function currentSelection() {
  const selection = getSelection();
  return selection?.isCollapsed === false ? selection : null;
}
