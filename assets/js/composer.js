// The composer: Enter sends, the button says how many agents that will ask, and a draft and its ticks outlive a reload.

import { attach, enhanceAttachments, isUploading } from "./attachments.js";
import { enhanceCompletion } from "./completion.js";
import { find } from "./dom.js";
import { isSendKey } from "./enter.js";
import { post } from "./forms.js";
import { enhanceMessages } from "./messages.js";
import { randomKey } from "./request-key.js";
import { recall, remember } from "./storage.js";

/** @param {HTMLFormElement} form */
export function enhanceComposer(form) {
  const box = find("textarea", HTMLTextAreaElement, form);
  const messageId = find("[name=message_id]", HTMLInputElement, form);
  const ask = find("#ask", HTMLButtonElement);
  const chips = () => [.../** @type {NodeListOf<HTMLInputElement>} */ (form.querySelectorAll("[name=to]"))];
  /** @type {string[]} */
  let mentioned = [];
  /** @type {string | null} */
  let command = null;
  let pending = 0;
  const attached = () => new FormData(form).getAll("attachment").map(String);

  enhanceCompletion(box, `${form.dataset.room}/completions`);
  enhanceAttachments(form, `${form.dataset.room}/attachments`);
  enhanceMessages(box);

  function describe() {
    const count = mentioned.length || chips().filter((chip) => chip.checked).length;
    const turns = { "round-robin": count, debate: 4, merge: 1 }[command ?? ""];
    const asking = count ? `Ask ${count} agent${count > 1 ? "s" : ""}` : "Send";
    const running = `Run /${command}${turns ? ` · ${turns} turn${turns > 1 ? "s" : ""}` : ""}`;
    find("span", HTMLElement, ask).textContent = command ? running : asking;
    const textContent = `Asks ${mentioned.join(", ")}, as mentioned`;
    Object.assign(find("#mentioned", HTMLElement), { textContent, hidden: !mentioned.length });
  }

  // The server decides what counts as a mention, so that the button cannot disagree with it.
  async function preview() {
    const message = box.value;
    const { value } = /@|^\//.test(message)
      ? await post(`${form.dataset.room}/preview`, new URLSearchParams({ message }))
      : {};
    if (message !== box.value) return;
    ({ mentioned = [], command = null } = value ?? {});
    describe();
  }

  /** @param {{ pathname: string }} room */
  function save(room) {
    const unticked = chips().flatMap((chip) => (chip.checked ? [] : chip.value));
    const draft = { id: messageId.value, text: box.value, unticked, attached: attached() };
    remember("sessionStorage", draftKeyOf(room), JSON.stringify(draft));
  }

  function changed() {
    // The same text sent twice is stored once. Any edit makes it a new message.
    messageId.value = randomKey();
    save(location);
    clearTimeout(pending);
    pending = setTimeout(preview, 80);
  }

  box.addEventListener("input", changed);
  box.addEventListener("keydown", (event) => {
    if (!isSendKey(event)) return;
    event.preventDefault();
    if (box.value.trim() || attached().length || isUploading()) form.requestSubmit(ask);
  });
  form.addEventListener("change", ({ target }) => {
    if (target !== box) changed();
    save(location);
    describe();
  });
  document.addEventListener("patched", describe);
  form.addEventListener("sent", (event) => {
    const { detail } = /** @type {CustomEvent<{ fields: URLSearchParams, destination: URL }>} */ (event);
    const sent = detail.fields.get("message") ?? "";
    // If the room forked instead of asking, this puts the question ready to be sent there, as a new message.
    messageId.value = randomKey();
    if (!sent.startsWith("/fork")) save(detail.destination);
    for (const chip of find("#attached", HTMLElement).querySelectorAll("input")) {
      if (detail.fields.getAll("attachment").includes(chip.value)) chip.parentElement?.remove();
    }
    // Whatever was typed while it was on its way stays.
    if (box.value.startsWith(sent)) box.value = box.value.slice(sent.length);
    changed();
    box.focus();
  });

  /** @type {{ id?: string, text?: string, unticked?: string[], attached?: string[] }} */
  const draft = JSON.parse(recall("sessionStorage", draftKeyOf(location)) ?? "{}");
  box.value ||= draft.text ?? "";
  for (const chip of chips()) chip.checked = !draft.unticked?.includes(chip.value);
  for (const line of draft.attached ?? []) attach(form, line);
  // The draft may have reached the server just before the page went, so it is still the same message.
  if (draft.id && box.value === draft.text) {
    messageId.value = draft.id;
    save(location);
  }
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
