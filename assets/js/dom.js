// Typed access to the page, and our own messages as elements.

/**
 * Finds an element that the page is known to have.
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} type
 * @param {ParentNode} [within]
 * @returns {T}
 */
export function find(selector, type, within = document) {
  const element = within.querySelector(selector);
  if (element instanceof type) return element;
  throw new Error(`The page has no ${selector}`);
}

/**
 * Shows one paragraph for each line, with `backticks` as code. With no lines, hides the box.
 * @param {HTMLElement} box
 * @param {string[]} lines
 */
export function showLines(box, lines) {
  const paragraphs = lines.map((line) => {
    const paragraph = document.createElement("p");
    line.split("`").forEach((part, index) => {
      paragraph.append(index % 2 ? Object.assign(document.createElement("code"), { textContent: part }) : part);
    });
    return paragraph;
  });
  box.replaceChildren(...paragraphs);
  box.hidden = lines.length === 0;
}

/**
 * Adds to the query of an address, which may have one already.
 * @param {string} address
 * @param {Record<string, string>} fields
 * @returns {string}
 */
export function withQuery(address, fields) {
  return `${address}${address.includes("?") ? "&" : "?"}${new URLSearchParams(fields)}`;
}
