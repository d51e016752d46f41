// Sends forms without leaving the page, so that a refusal loses nothing that was typed.

import { find, showLines } from "./dom.js";

export function enhanceForms() {
  document.addEventListener("submit", (event) => {
    const { target: form, submitter } = event;
    if (!(form instanceof HTMLFormElement) || submitter?.getAttribute("formmethod") === "dialog") return;
    if (form.method === "get") return;
    event.preventDefault();
    for (const menu of form.querySelectorAll("div")) if (menu.matches(":popover-open")) menu.hidePopover();
    if (!form.hasAttribute("aria-busy")) submit(form, submitter);
  });
  // For browsers that do not know `commandfor` yet.
  document.addEventListener("click", ({ target }) => {
    const button = target instanceof Element && target.closest("[commandfor]");
    if (!button || "commandForElement" in HTMLButtonElement.prototype) return;
    const dialog = find(`#${button.getAttribute("commandfor")}`, HTMLDialogElement);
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
  form.setAttribute("aria-busy", "true");
  const { value, problem } = await post(submitter?.getAttribute("formaction") ?? form.action, fields);
  form.removeAttribute("aria-busy");
  showLines(find("#page-error", HTMLElement), []);
  showLines(errorBox(form), problem ?? []);
  if (problem) return;

  const destination = new URL(value.location, location.href);
  form.dispatchEvent(new CustomEvent("sent", { detail: { fields, destination }, bubbles: true }));
  form.closest("dialog")?.close();
  if (form.hasAttribute("data-clears")) form.reset();
  // On a live list, or the latest page of the same room, job, council or vote, the stream brings the result.
  const isSame = destination.pathname === location.pathname && document.getElementById("latest");
  const isShown = isSame || form.hasAttribute("data-stays");
  if (isShown && !form.hasAttribute("data-reloads") && !fields.get("message")?.startsWith("/rename ")) return;
  if (destination.href === location.href.split("#")[0]) location.reload();
  else location.assign(destination);
}

/**
 * @param {HTMLFormElement} form
 * @returns {HTMLElement}
 */
function errorBox(form) {
  const nearest = form.querySelector(".form-error") ?? document.querySelector(".composer .form-error");
  return nearest instanceof HTMLElement ? nearest : find("#page-error", HTMLElement);
}
