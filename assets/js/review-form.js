// The form that starts a review: says how many turns it will launch.

import { find } from "./dom.js";

/** @param {HTMLFormElement} form */
export function enhanceReviewForm(form) {
  function count() {
    const reviewers = new FormData(form).getAll("agent").length;
    const turns = `${reviewers} turn${reviewers === 1 ? "" : "s"}`;
    find("#turns", HTMLElement).textContent = reviewers
      ? `${turns}, and up to ${Math.min(reviewers, 2)} to verify`
      : turns;
  }
  form.addEventListener("change", count);
  // A browser restores the ticks after Back, and sends no event for that.
  addEventListener("pageshow", count);
}
