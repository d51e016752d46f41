// Reply and Copy, under each message. Both use the message's own Markdown.

import { find, showLines } from "./dom.js";

const QUOTED = 300;

/** @param {HTMLTextAreaElement} box */
export function enhanceMessages(box) {
  document.addEventListener("click", async ({ target }) => {
    if (!(target instanceof HTMLButtonElement)) return;
    const { reply, copyFrom, to } = target.dataset;
    const address = reply ?? copyFrom;
    if (!address) return;
    try {
      const answer = await fetch(address);
      if (!answer.ok) throw new Error("The server did not give the message.");
      const text = await answer.text();
      if (reply) return quote(box, to ? `@${to} ` : "", text);
      await navigator.clipboard.writeText(text);
      target.textContent = "Copied";
      setTimeout(() => Object.assign(target, { textContent: "Copy" }), 1500);
    } catch (error) {
      showLines(find(".composer .form-error", HTMLElement), [
        `That did not work. ${error instanceof Error ? error.message : ""}`,
      ]);
    }
  });
}

/**
 * @param {HTMLTextAreaElement} box
 * @param {string} mention
 * @param {string} text
 */
function quote(box, mention, text) {
  const line = text.split("\n").find((line) => line.trim() && !/^\s*(```|~~~)/.test(line)) ?? "";
  const start = [...line].slice(0, QUOTED).join("");
  box.value = `> ${start}${start.length < text.trim().length - 8 ? " …" : ""}\n\n${mention}${box.value}`;
  box.focus();
  box.dispatchEvent(new Event("input"));
}
