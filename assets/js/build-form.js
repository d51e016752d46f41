// The form that starts an implementation: says how many turns it can take at most.

import { find } from "./dom.js";

/** @param {HTMLFormElement} form */
export function enhanceBuildForm(form) {
  function count() {
    const fields = new FormData(form);
    const label = find("#turns", HTMLElement);
    const attempts = fields.getAll("agent").length;
    const writes = Math.max(0, Number(fields.get("rounds"))) + 1;
    const retries = Number(find("[name=on_limit] :checked", HTMLElement).dataset.turns);
    const each = writes * Number(label.dataset.perWrite) + retries;
    const needed = attempts * each + (attempts > 1 ? Number(label.dataset.judge) : 0);
    const turns = Number(fields.get("turns")) || needed;
    label.textContent = `At most ${turns} turn${turns === 1 ? "" : "s"}`;
  }
  form.addEventListener("input", count);
  // A browser restores the fields after Back, and sends no event for that.
  addEventListener("pageshow", count);
}
