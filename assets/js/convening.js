// The council form: says how many turns it will launch, and keeps what was typed while a panel is chosen or saved.

import { find } from "./dom.js";
import { recall, remember } from "./storage.js";

/** @param {HTMLFormElement} form */
export function enhanceConvening(form) {
  const question = find("[name=question]", HTMLTextAreaElement, form);
  const timeout = find("[name=timeout]", HTMLInputElement, form);
  const pauses = find("[name=pauses]", HTMLInputElement, form);
  const key = `question:${location.pathname.split("/").at(-2)}:${new FormData(form).get("room")}`;

  function count() {
    const fields = new FormData(form);
    const turns = fields.getAll("agent").length * (fields.has("review") ? 2 : 1) + 1;
    find("#turns", HTMLElement).textContent = `${turns} turn${turns > 1 ? "s" : ""}`;
  }

  form.addEventListener("change", count);
  let isSent = false;
  addEventListener("pagehide", () =>
    remember("sessionStorage", key, isSent ? "" : JSON.stringify([question.value, timeout.value, pauses.checked])),
  );
  form.addEventListener("sent", (event) => {
    const { destination } = /** @type {CustomEvent<{ destination: URL }>} */ (event).detail;
    isSent = destination.pathname !== location.pathname;
  });
  // Enter in the panel's name saves it, and spends nothing.
  find("[name=panel]", HTMLInputElement, form).addEventListener("keydown", (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    form.requestSubmit(find("[value=save]", HTMLButtonElement, form));
  });

  // Only on the way back from a panel: a fresh visit from a room starts from that room's latest question.
  if (!question.value || new URLSearchParams(location.search).has("panel")) {
    const draft = recall("sessionStorage", key);
    if (draft) [question.value, timeout.value, pauses.checked] = JSON.parse(draft);
  }
  count();
}
