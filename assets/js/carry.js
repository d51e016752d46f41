// Takes what was typed in the composer on to the full form that "More options" opens. Their fields have the same names.

import { recall, remember } from "./storage.js";

const KEY = "carried";

/** @typedef {{ path: string, fields: Record<string, string[]> }} Carried */

/** @param {HTMLFormElement} form */
export function carryFields(form) {
  const data = new FormData(form);
  const names = [...form.querySelectorAll("[name]:not([type=hidden])")].map(
    (field) => field.getAttribute("name") ?? "",
  );
  const fields = Object.fromEntries(names.map((name) => [name, data.getAll(name).map(String)]));
  remember("sessionStorage", KEY, JSON.stringify({ path: new URL(form.action).pathname, fields }));
  // The text moves, and must not come back as a draft once the full form has been sent.
  for (const box of /** @type {NodeListOf<HTMLTextAreaElement>} */ (form.querySelectorAll("[data-clears]"))) {
    addEventListener("pagehide", () => Object.assign(box, { value: "" }), { capture: true, once: true });
  }
}

export function receiveCarriedFields() {
  /** @type {Carried | null} */
  const carried = JSON.parse(recall("sessionStorage", KEY) ?? "null");
  remember("sessionStorage", KEY, "");
  const form = document.querySelector("main form");
  if (carried?.path !== location.pathname || !(form instanceof HTMLFormElement)) return;
  for (const field of /** @type {NodeListOf<HTMLInputElement>} */ (form.querySelectorAll("[name]"))) {
    const values = carried.fields[field.name];
    if (!values) continue;
    if (["checkbox", "radio"].includes(field.type)) field.checked = values.includes(field.value);
    else if (values[0]) field.value = field.type === "text" ? values[0].replaceAll("\n", " ") : values[0];
    if (field.checked) field.closest("details")?.setAttribute("open", "");
  }
  for (const event of ["input", "change"]) form.dispatchEvent(new Event(event));
}
