// Sends forms without leaving the page, so that a refusal loses nothing that was typed.

import { find, showLines } from "./dom.js";
import { randomKey, requestKey, setRequestKey } from "./request-key.js";

export function enhanceForms() {
  document.addEventListener("submit", (event) => {
    const { target: form, submitter } = event;
    if (!(form instanceof HTMLFormElement) || submitter?.getAttribute("formmethod") === "dialog") return;
    if (form.method === "get") return;
    event.preventDefault();
    for (const menu of form.querySelectorAll("div")) if (menu.matches(":popover-open")) menu.hidePopover();
    // A question inside the form has been answered, and would cover any refusal.
    for (const question of form.querySelectorAll("dialog")) question.close();
    if (!form.hasAttribute("aria-busy")) submit(form, submitter);
  });
  // A form stays busy while its page is being left, and Back may bring that very page again.
  addEventListener("pageshow", ({ persisted }) => {
    if (persisted) for (const form of document.forms) form.removeAttribute("aria-busy");
  });
  // For browsers that do not know `commandfor` yet.
  document.addEventListener("click", ({ target }) => {
    const button = target instanceof Element && target.closest("[commandfor]");
    if (!button || "commandForElement" in HTMLButtonElement.prototype) return;
    const dialog = find(`#${CSS.escape(button.getAttribute("commandfor") ?? "")}`, HTMLDialogElement);
    if (button.getAttribute("command") === "close") dialog.close();
    else dialog.showModal();
  });
}

/**
 * @param {string} url
 * @param {URLSearchParams | File} body
 * @returns {Promise<{ value?: any, problem?: string[] }>}
 */
export async function post(url, body) {
  try {
    const response = await fetch(url, { method: "POST", body, headers: { accept: "application/json" } });
    if (response.status === 401) return { problem: ["This link no longer works. Run `convene open` for a new one."] };
    const value = await response.json();
    return response.ok ? { value } : { problem: [value.error, ...(value.hints ?? [])] };
  } catch {
    return { problem: ["The server did not answer. If it has stopped, run `convene` to start it."] };
  }
}

/**
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} submitter
 */
async function submit(form, submitter) {
  const fields = new URLSearchParams([...new FormData(form, submitter)].map(([name, value]) => [name, `${value}`]));
  if (fields.has("request_key")) fields.set("request_key", requestKey());
  form.setAttribute("aria-busy", "true");
  const { value, problem } = await post(submitter?.getAttribute("formaction") ?? form.action, fields);
  form.removeAttribute("aria-busy");
  showLines(find("#page-error", HTMLElement), []);
  showLines(errorBox(form), problem ?? []);
  if (problem) return;

  const destination = new URL(value.location, location.href);
  form.dispatchEvent(new CustomEvent("sent", { detail: { fields, destination }, bubbles: true }));
  form.closest("dialog")?.close();
  clearSentText(form, fields);
  // On a live list, or the latest page of the same room, job, council or vote, the stream brings the result.
  const isSame = destination.pathname === location.pathname && document.getElementById("latest");
  const stays = (isSame || form.hasAttribute("data-stays")) && !form.hasAttribute("data-reloads");
  const reloads = !stays && destination.href === location.href.split("#")[0];
  // Only text that is left behind can come back as a draft. After anything else, the same click is a new request.
  const leavesDraft = !stays && !reloads && form.querySelector("textarea:not([data-clears])");
  if (!leavesDraft) setRequestKey(randomKey());
  if (stays) {
    if (form.hasAttribute("data-sets-address")) history.replaceState(history.state, "", destination);
    return;
  }

  // A change of the fragment alone loads no page, and so would leave the form busy for good.
  const isLeaving = reloads || destination.href.split("#")[0] !== location.href.split("#")[0];
  if (isLeaving) form.setAttribute("aria-busy", "true");
  if (reloads) location.reload();
  else location.assign(destination);
}

/**
 * Empties the fields that hold a message. Whom it was for stays, and so does whatever was typed while it was on its way.
 * @param {HTMLFormElement} form
 * @param {URLSearchParams} sent
 */
function clearSentText(form, sent) {
  for (const field of form.querySelectorAll("[data-clears]")) {
    if (!(field instanceof HTMLTextAreaElement || field instanceof HTMLInputElement)) continue;
    const text = sent.get(field.name) ?? "";
    if (field.value.startsWith(text)) field.value = field.value.slice(text.length);
  }
}

/**
 * @param {HTMLFormElement} form
 * @returns {HTMLElement}
 */
export function errorBox(form) {
  const nearest = form.querySelector(".form-error") ?? document.querySelector(".composer .form-error");
  return nearest instanceof HTMLElement ? nearest : find("#page-error", HTMLElement);
}
