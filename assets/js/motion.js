// The form of a vote: keeps the attempt budget in step with the seats and rounds, and says what the policy comes to.

import { find } from "./dom.js";

/** @param {HTMLFormElement} form */
export function enhanceMotion(form) {
  const budget = find("[name=max_attempts]", HTMLInputElement, form);
  let isOwnBudget = "own" in budget.dataset;

  function describe() {
    const fields = new FormData(form);
    const seats = fields.getAll("agent").length;
    const most = seats * Number(fields.get("rounds"));
    if (!isOwnBudget && most) budget.value = `${most}`;
    const rule = `${fields.get("quorum")}`.trim().toLowerCase();
    const [part, whole] = rule.split("/").map(Number);
    const quorum = rule === "all" ? seats : Math.ceil(whole ? (part * seats) / whole : part);
    const needed = quorum > 0 ? `${quorum} of ${seats} seats must agree. ` : "";
    find("#turns", HTMLElement).textContent = `${needed}Up to ${Math.min(most, Number(budget.value))} turns.`;
  }

  budget.addEventListener("input", () => {
    isOwnBudget = true;
  });
  form.addEventListener("input", describe);
  // Enter in a field is no confirmation.
  form.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && event.target instanceof HTMLInputElement) event.preventDefault();
  });
  describe();
}
