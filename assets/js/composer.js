// The composer: Enter sends, the button says how many agents that will ask, and a draft and its ticks outlive a reload.

import { find } from "./dom.js";
import { post } from "./forms.js";
import { recall, remember } from "./storage.js";

/** @param {HTMLFormElement} form */
export function enhanceComposer(form) {
  const box = find("textarea", HTMLTextAreaElement, form);
  const messageId = find("[name=message_id]", HTMLInputElement, form);
  const ask = find("#ask", HTMLButtonElement);
  const chips = () => [.../** @type {NodeListOf<HTMLInputElement>} */ (form.querySelectorAll("[name=to]"))];
  /** @type {string[]} */
  let mentioned = [];
  let pending = 0;

  function describe() {
    const count = mentioned.length || chips().filter((chip) => chip.checked).length;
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

  /** @param {{ pathname: string }} room */
  function save(room) {
    const unticked = chips().flatMap((chip) => (chip.checked ? [] : chip.value));
    remember("sessionStorage", draftKeyOf(room), JSON.stringify({ text: box.value, unticked }));
  }

  function changed() {
    save(location);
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
  form.addEventListener("change", () => {
    save(location);
    describe();
  });
  document.addEventListener("patched", describe);
  form.addEventListener("sent", (event) => {
    const { detail } = /** @type {CustomEvent<{ fields: URLSearchParams, destination: URL }>} */ (event);
    const sent = detail.fields.get("message") ?? "";
    // If the room forked instead of asking, this puts the question ready to be sent there.
    save(detail.destination);
    // Whatever was typed while it was on its way stays.
    if (box.value.startsWith(sent)) box.value = box.value.slice(sent.length);
    changed();
    box.focus();
  });

  /** @type {{ text?: string, unticked?: string[] }} */
  const draft = JSON.parse(recall("sessionStorage", draftKeyOf(location)) ?? "{}");
  box.value ||= draft.text ?? "";
  for (const chip of chips()) chip.checked = !draft.unticked?.includes(chip.value);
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
