// The form that starts a review: says how many turns it will launch.

import { find } from "./dom.js";

/** @param {HTMLFormElement} form */
export function enhanceReviewForm(form) {
  function count() {
    const reviewers = new FormData(form).getAll("agent").length;
    const turns = `${reviewers} turn${reviewers === 1 ? "" : "s"}`;
    const label = find("#turns", HTMLElement);
    const verifiers = Math.min(reviewers, Number(label.dataset.mostVerifiers));
    label.textContent = verifiers ? `${turns}, and up to ${verifiers} to verify` : turns;
  }
  form.addEventListener("change", count);
  // A browser restores the ticks after Back, and sends no event for that.
  addEventListener("pageshow", count);
}
