// The composer: Enter sends, the button says how many agents that will ask, and a draft outlives a reload.

import { find } from "./dom.js";
import { post } from "./forms.js";
import { recall, remember } from "./storage.js";

/** @param {HTMLFormElement} form */
export function enhanceComposer(form) {
  const box = find("textarea", HTMLTextAreaElement, form);
  const messageId = find("[name=message_id]", HTMLInputElement, form);
  const ask = find("#ask", HTMLButtonElement);
  const draftKey = draftKeyOf(location);
  /** @type {string[]} */
  let mentioned = [];
  let pending = 0;

  function describe() {
    const count = mentioned.length || form.querySelectorAll("[name=to]:checked").length;
    find("span", HTMLElement, ask).textContent = count ? `Ask ${count} agent${count > 1 ? "s" : ""}` : "Send";
    const textContent = `Asks ${mentioned.join(", ")}, as mentioned`;
    Object.assign(find("#mentioned", HTMLElement), { textContent, hidden: !mentioned.length });
  }

  // The server decides what counts as a mention, so that the button cannot disagree with it.
  async function preview() {
    const message = box.value;
    const { value } = message.includes("@")
      ? await post(form.dataset.preview ?? "", new URLSearchParams({ message }))
      : {};
    if (message !== box.value) return;
    mentioned = value ?? [];
    describe();
  }

  function changed() {
    remember("sessionStorage", draftKey, box.value);
    // The same text sent twice is stored once. Any edit makes it a new message.
    messageId.value = crypto.getRandomValues(new Uint32Array(3)).join("-");
    clearTimeout(pending);
    pending = setTimeout(preview, 80);
  }

  box.addEventListener("input", changed);
  box.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    if (box.value.trim()) form.requestSubmit(ask);
  });
  form.addEventListener("change", describe);
  document.addEventListener("patched", describe);
  form.addEventListener("sent", (event) => {
    const { detail } = /** @type {CustomEvent<{ fields: URLSearchParams, destination: URL }>} */ (event);
    const sent = detail.fields.get("message") ?? "";
    // The room forked instead of asking, so the question is put ready to be sent there.
    if (draftKeyOf(detail.destination) !== draftKey) remember("sessionStorage", draftKeyOf(detail.destination), sent);
    // Whatever was typed while it was on its way stays.
    if (box.value.startsWith(sent)) box.value = box.value.slice(sent.length);
    changed();
    box.focus();
  });

  box.value ||= recall("sessionStorage", draftKey) ?? "";
  preview();
  if (!location.hash && window.top === window) box.focus();
}

/**
 * By room and not by link, so that a draft also outlives the server's secret.
 * @param {{ pathname: string }} page
 * @returns {string}
 */
function draftKeyOf(page) {
  return `draft:${page.pathname.split("/").at(-1)}`;
}
