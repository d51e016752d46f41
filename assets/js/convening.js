// The council form: says how many turns it will launch, and keeps what was typed while a panel is chosen or saved.

import { find } from "./dom.js";
import { requestKey, setRequestKey } from "./request-key.js";
import { recall, remember } from "./storage.js";

/**
 * @typedef {object} Draft
 * @property {string} question
 * @property {string} timeout
 * @property {boolean} pauses
 * @property {string[]} members
 * @property {string} chair
 * @property {boolean} review
 * @property {string} [requestKey] Of a request that may have reached the server, though no answer came back.
 */

/** @param {HTMLFormElement} form */
export function enhanceConvening(form) {
  const question = find("[name=question]", HTMLTextAreaElement, form);
  const timeout = find("[name=timeout]", HTMLInputElement, form);
  const pauses = find("[name=pauses]", HTMLInputElement, form);
  const review = find("[name=review]", HTMLInputElement, form);
  const chair = find("[name=chairman]", HTMLSelectElement, form);
  const members = [.../** @type {NodeListOf<HTMLInputElement>} */ (form.querySelectorAll("[name=agent]"))];
  const key = `council:${location.pathname.split("/").at(-2)}:${new FormData(form).get("room")}`;

  function count() {
    const fields = new FormData(form);
    const turns = fields.getAll("agent").length * (fields.has("review") ? 2 : 1) + 1;
    find("#turns", HTMLElement).textContent = `${turns} turn${turns > 1 ? "s" : ""}`;
  }

  form.addEventListener("change", count);
  let isSent = false;
  let isUnanswered = false;
  addEventListener("pagehide", () => {
    /** @type {Draft} */
    const draft = {
      question: question.value,
      timeout: timeout.value,
      pauses: pauses.checked,
      members: members.filter((member) => member.checked).map((member) => member.value),
      chair: chair.value,
      review: review.checked,
      requestKey: isUnanswered ? requestKey() : undefined,
    };
    remember("sessionStorage", key, isSent ? "" : JSON.stringify(draft));
  });
  form.addEventListener("submit", () => {
    isUnanswered = true;
  });
  form.addEventListener("sent", (event) => {
    const { destination } = /** @type {CustomEvent<{ destination: URL }>} */ (event).detail;
    isSent = destination.pathname !== location.pathname;
    isUnanswered = false;
  });
  // Enter in the panel's name saves it, and spends nothing.
  find("[name=panel]", HTMLInputElement, form).addEventListener("keydown", (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    form.requestSubmit(find("[value=save]", HTMLButtonElement, form));
  });

  /** @type {Draft | null} */
  const draft = JSON.parse(recall("sessionStorage", key) ?? "null");
  const isOnPanel = new URLSearchParams(location.search).has("panel");
  // A fresh visit from a room starts from that room's latest question, and not from an old draft.
  if (draft && (!question.value || isOnPanel || draft.requestKey)) {
    question.value = draft.question;
    timeout.value = draft.timeout;
    pauses.checked = draft.pauses;
    if (draft.question && !isOnPanel) {
      for (const member of members) member.checked = draft.members.includes(member.value);
      review.checked = draft.review;
      if ([...chair.options].some((option) => option.value === draft.chair)) chair.value = draft.chair;
    }
    if (draft.requestKey) {
      setRequestKey(draft.requestKey);
      isUnanswered = true;
    }
  }
  count();
}
