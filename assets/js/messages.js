// Reply and Copy, under each message.

import { find, showLines } from "./dom.js";

/** How much of a message Reply quotes, unless the reader has selected a part of it. */
const QUOTED_LINES = 6;
const QUOTED_CHARACTERS = 500;

/** @param {HTMLTextAreaElement} box */
export function enhanceMessages(box) {
  document.addEventListener("click", ({ target }) => {
    if (!(target instanceof HTMLButtonElement)) return;
    const { reply, copyFrom, to } = target.dataset;
    if (reply) quote(box, to ? `@${to} ` : "", find(`#m-${reply} .prose`, HTMLElement));
    if (copyFrom) copy(target, copyFrom);
  });
}

/**
 * Copies the message's own Markdown.
 * @param {HTMLButtonElement} button
 * @param {string} address
 */
async function copy(button, address) {
  try {
    const answer = await fetch(address);
    if (!answer.ok) throw new Error("The server did not give the message.");
    await navigator.clipboard.writeText(await answer.text());
    button.textContent = "Copied";
    setTimeout(() => Object.assign(button, { textContent: "Copy" }), 1500);
  } catch (error) {
    showLines(find(".composer .form-error", HTMLElement), [
      `That did not work. ${error instanceof Error ? error.message : ""}`,
    ]);
  }
}

/**
 * Quotes the words as the page shows them: what is selected in the message, or else its opening.
 * @param {HTMLTextAreaElement} box
 * @param {string} mention
 * @param {HTMLElement} prose
 */
function quote(box, mention, prose) {
  const selection = getSelection();
  const selected = selection?.containsNode(prose, true) ? `${selection}`.trim() : "";
  // biome-ignore lint/performance/useDomNodeTextContent: only the rendered text has a table's rows as lines.
  const lines = (selected || openingOf(prose.innerText)).split("\n");
  box.value = `${lines.map((line) => `> ${line}`.trimEnd()).join("\n")}\n\n${mention}${box.value}`;
  box.focus();
  box.dispatchEvent(new Event("input"));
}

/**
 * @param {string} text
 * @returns {string}
 */
function openingOf(text) {
  const lines = text.split("\n").filter((line) => line.trim());
  const opening = [...lines.slice(0, QUOTED_LINES).join("\n")].slice(0, QUOTED_CHARACTERS).join("");
  return opening === lines.join("\n") ? opening : `${opening} …`;
}
