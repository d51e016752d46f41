// Colours code blocks that name their language.

import hljs from "../vendor/highlight/highlight.min.js";

/** A longer block is left plain, because it is coloured again on every update while it streams. */
const LIMIT = 30_000;

/** @param {ParentNode} root */
export function highlight(root) {
  for (const block of root.querySelectorAll('pre > code[class^="language-"]')) {
    const language = block.className.slice("language-".length).split(/[,:]/)[0];
    const code = block.textContent ?? "";
    // highlight.js escapes the text that it is given.
    if (code.length <= LIMIT && hljs.getLanguage(language)) block.innerHTML = hljs.highlight(code, { language }).value;
  }
}
