// A review's page: moves between findings, keeps the reader's place as they arrive, and says when the code has changed.

import { find } from "./dom.js";
import { highlightWhenNear } from "./highlight.js";

/** Asking costs the server a `git status`, so a window that is focused again and again asks only this often. */
const ASKING_INTERVAL_MS = 3000;

/** @param {HTMLElement} scroller */
export function enhanceReview(scroller) {
  highlightWhenNear(scroller.querySelectorAll(".file > .lines > tbody"), scroller);
  markCurrentFile(scroller);
  followUpdates(scroller);
  const notice = document.getElementById("code-changed");
  if (notice) watchForChanges(notice);

  document.addEventListener("keydown", (event) => {
    const isTyping = event.target instanceof Element && event.target.closest("input, textarea, select, dialog");
    if (isTyping || event.ctrlKey || event.metaKey || event.altKey || !["j", "k"].includes(event.key)) return;
    const finding = neighbour(scroller, event.key === "j");
    if (finding) reveal(finding);
  });
  document.addEventListener("click", ({ target }) => {
    const link = target instanceof Element && target.closest("#drawer a[href^='#']");
    const drawer = find("#drawer", HTMLElement);
    if (link && drawer.matches(":popover-open")) drawer.hidePopover();
  });
  // The `toggle` event comes too late to move the focus: the first letters of the reason would be lost.
  scroller.addEventListener("click", (event) => {
    const summary = event.target instanceof Element ? event.target.closest(".dismissal:not([open]) > summary") : null;
    if (!(summary?.parentElement instanceof HTMLDetailsElement)) return;
    event.preventDefault();
    summary.parentElement.open = true;
    find("[name=reason]", HTMLElement, summary.parentElement).focus();
  });
  // The form is about to go, and would take the keyboard's place with it.
  scroller.addEventListener("submit", ({ target }) => {
    const finding = target instanceof Element && target.closest(".finding");
    if (finding instanceof HTMLElement) finding.focus({ preventScroll: true });
  });
  addEventListener("hashchange", revealAddressed);
  revealAddressed();
}

/**
 * The open finding after or before the one in focus. If none is in focus on the screen, the screen is the place.
 * @param {HTMLElement} scroller
 * @param {boolean} isForward
 * @returns {Element | undefined}
 */
function neighbour(scroller, isForward) {
  const screen = scroller.getBoundingClientRect();
  const focused = document.activeElement?.closest(".finding")?.getBoundingClientRect();
  const isOnScreen = focused && focused.bottom > screen.top && focused.top < screen.bottom;
  const from = isOnScreen ? focused.top : screen.top;
  /** @param {Element} finding */
  const topOf = (finding) => (finding.closest(".file:not([open])") ?? finding).getBoundingClientRect().top;
  const findings = [...scroller.querySelectorAll(".finding:not([data-state=rejected], [data-state=dismissed])")];
  return isForward ? findings.find((it) => topOf(it) > from) : findings.findLast((it) => topOf(it) < from);
}

function revealAddressed() {
  const target = document.getElementById(location.hash.slice(1))?.closest(".finding, .card");
  if (target) reveal(target);
}

/** @param {Element} element */
function reveal(element) {
  element.closest("details")?.setAttribute("open", "");
  element.scrollIntoView();
  if (element instanceof HTMLElement) element.focus({ preventScroll: true });
}

/**
 * Removes the findings that have moved away, and keeps the line at the top of the screen where it is. Not every browser
 * does the latter by itself.
 * @param {HTMLElement} scroller
 */
function followUpdates(scroller) {
  /** @type {{ line: Element, top: number } | undefined} */
  let place;
  document.addEventListener("patching", () => {
    const { right, top } = scroller.getBoundingClientRect();
    const line = document.elementFromPoint(right - 60, top + 60)?.closest(".file > .lines > tbody > tr");
    place = line && scroller.scrollTop > 0 ? { line, top: line.getBoundingClientRect().top } : undefined;
  });
  document.addEventListener("patched", () => {
    const wanted = new Set(find("#latest", HTMLElement).dataset.insertions?.split(" "));
    for (const inserted of scroller.querySelectorAll("[data-after]")) if (!wanted.has(inserted.id)) inserted.remove();
    const shift = place?.line.isConnected ? place.line.getBoundingClientRect().top - place.top : 0;
    if (Math.abs(shift) >= 1) scroller.scrollTop += shift;
  });
}

/**
 * Marks, in the list of files, the one at the top of the screen.
 * @param {HTMLElement} scroller
 */
function markCurrentFile(scroller) {
  const files = [...scroller.querySelectorAll(".file")];
  function mark() {
    const { top } = scroller.getBoundingClientRect();
    const current = files.find((file) => file.getBoundingClientRect().bottom > top + 40);
    const link = scroller.querySelector(`.file-list [href="#${current?.id}"]`);
    if (link?.hasAttribute("aria-current")) return;
    scroller.querySelector(".file-list [aria-current]")?.removeAttribute("aria-current");
    link?.setAttribute("aria-current", "true");
  }
  scroller.addEventListener("scroll", mark);
  document.addEventListener("patched", mark);
  mark();
}

/**
 * Asks whether the code has changed once the page is shown, and whenever the reader comes back to it.
 * @param {HTMLElement} notice
 */
function watchForChanges(notice) {
  let askedAt = Number.NEGATIVE_INFINITY;
  async function ask() {
    if (document.hidden || performance.now() - askedAt < ASKING_INTERVAL_MS) return;
    askedAt = performance.now();
    const response = await fetch(notice.dataset.ask ?? "").catch(() => null);
    if (response?.ok) notice.hidden = !(await response.json());
  }
  addEventListener("focus", ask);
  document.addEventListener("visibilitychange", ask);
  // A review takes minutes, in which its owner may go on editing beside it.
  new MutationObserver(ask).observe(find("#latest", HTMLElement), { attributeFilter: ["data-state"] });
  ask();
}
