// Enter sends from every box in which one writes to an agent, and Shift+Enter starts a new line.

import { showLines } from "./dom.js";
import { errorBox } from "./forms.js";

/** The boxes outside a room, whose composer has more to do before it sends. */
const MESSAGE_BOXES = "textarea[name=message][data-clears]";

/**
 * @param {KeyboardEvent} event
 * @returns {boolean}
 */
export function isSendKey(event) {
  return event.key === "Enter" && !event.shiftKey && !event.isComposing;
}

export function enhanceMessageBoxes() {
  /**
   * What each box's button did when its draft was begun.
   * @type {WeakMap<HTMLTextAreaElement, string>}
   */
  const intents = new WeakMap();

  document.addEventListener("beforeinput", ({ target }) => {
    const box = messageBoxOf(target);
    if (box && !box.value) intents.set(box, sendButtonOf(box)?.value ?? "");
  });
  document.addEventListener("keydown", (event) => {
    const box = messageBoxOf(event.target);
    const button = box && sendButtonOf(box);
    if (!box?.form || !button || !isSendKey(event)) return;
    event.preventDefault();
    if (!box.value.trim()) return;
    // A job that ends while one types turns Steer into Resume, which pays for a turn.
    const intent = intents.get(box) ?? button.value;
    intents.set(box, button.value);
    if (intent === button.value) box.form.requestSubmit(button);
    else showLines(errorBox(box.form), [`The button is now ${button.textContent}. Press Enter again to go on.`]);
  });
}

/**
 * @param {EventTarget | null} target
 * @returns {HTMLTextAreaElement | null}
 */
function messageBoxOf(target) {
  return target instanceof HTMLTextAreaElement && target.matches(MESSAGE_BOXES) ? target : null;
}

/**
 * @param {HTMLTextAreaElement} box
 * @returns {HTMLButtonElement | null}
 */
function sendButtonOf(box) {
  const button = box.form?.querySelector("button.primary");
  return button instanceof HTMLButtonElement ? button : null;
}
