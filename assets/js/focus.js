// Keeps the keyboard's place when a change to the page takes away the control that had the focus.

/** The focus never moves to one of these, since the next key would then operate something that nobody chose. */
const CONTROLS = "button, a, input, select, textarea, summary, dialog";

/**
 * Makes a change. If that removes or hides the focused element, the focus goes to the nearest part of the page that is
 * left, so that Tab goes on from there.
 * @param {() => void} change
 */
export function keepingFocus(change) {
  const focused = document.activeElement;
  const refuges = focused?.checkVisibility() ? partsAround(focused) : [];
  change();
  if (!focused || focused.checkVisibility()) return;
  // Parts are found again by id, because a card that moves to another list is a new element.
  const refuge = refuges
    .map((id) => document.getElementById(id))
    .find((part) => part?.checkVisibility() && !part.matches(CONTROLS));
  if (!refuge) return;
  if (!refuge.hasAttribute("tabindex")) refuge.tabIndex = -1;
  refuge.focus({ preventScroll: true });
}

/**
 * The ids of what holds an element, innermost first. Each is followed by its next sibling, which takes its place if it goes.
 * @param {Element} element
 * @returns {string[]}
 */
function partsAround(element) {
  const ids = [];
  for (let part = element.closest("[id]"); part; part = part.parentElement?.closest("[id]") ?? null) {
    ids.push(part.id);
    if (part.nextElementSibling?.id) ids.push(part.nextElementSibling.id);
  }
  return ids;
}
