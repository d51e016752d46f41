// Files for the next message, by paste, drop or picker. Each is stored at once, and the message names it.

import { find, showLines, withQuery } from "./dom.js";
import { post } from "./forms.js";

const LIMIT = 25_000_000;
const UPLOADING = "Uploading…";

/** @returns {boolean} */
export function isUploading() {
  return uploadNotes().length > 0;
}

/** @returns {Element[]} One for each batch of files that is on its way. */
function uploadNotes() {
  return [...document.querySelectorAll("#attached [role=status]")];
}

/**
 * @param {HTMLFormElement} form
 * @param {string} address
 */
export function enhanceAttachments(form, address) {
  const picker = find("[type=file]", HTMLInputElement, form);

  /**
   * A message that was sent during an upload, and waits for its files.
   * @type {SubmitEvent | null}
   */
  let waiting = null;

  /** @param {SubmitEvent | null} submission */
  function setWaiting(submission) {
    waiting = submission;
    for (const note of uploadNotes()) note.textContent = waiting ? "Uploading, and then sending…" : UPLOADING;
  }

  /** @param {File[]} files */
  async function upload(files) {
    /** @type {string[]} */
    const problems = [];
    const list = find("#attached", HTMLElement);
    const note = Object.assign(document.createElement("span"), {
      className: "muted",
      textContent: UPLOADING,
      role: "status",
    });
    list.append(note);
    for (const file of files) {
      const { value, problem = [] } =
        file.size > LIMIT
          ? { problem: [`\`${file.name}\` is over the limit of 25 MB.`] }
          : await post(withQuery(address, { name: file.name }), file);
      if (value) attach(form, value);
      problems.push(...problem);
    }
    note.remove();
    showLines(find(".form-error", HTMLElement, form), problems);
    // A message must not leave without a file that was meant to go with it.
    if (problems.length) setWaiting(null);
    if (waiting && !isUploading()) {
      const { submitter } = waiting;
      setWaiting(null);
      form.requestSubmit(submitter);
    }
  }

  form.addEventListener("submit", (event) => {
    if (!isUploading()) return;
    event.preventDefault();
    event.stopPropagation();
    setWaiting(event);
  });
  // Whoever goes on typing has not finished the message after all.
  find("textarea", HTMLTextAreaElement, form).addEventListener("input", () => setWaiting(null));

  /**
   * @param {Event} event
   * @param {DataTransfer | null} data
   */
  function take(event, data) {
    if (!data?.files.length) return;
    event.preventDefault();
    upload([...data.files]);
  }

  const button = find("#attach", HTMLButtonElement);
  button.hidden = false;
  button.addEventListener("click", () => picker.click());
  picker.addEventListener("change", () =>
    upload([...(picker.files ?? [])]).then(() => Object.assign(picker, { value: "" })),
  );
  // Office programs put a picture of the copied text beside the text.
  form.addEventListener(
    "paste",
    (event) => event.clipboardData?.types.includes("text/rtf") || take(event, event.clipboardData),
  );
  addEventListener("dragover", (event) => event.dataTransfer?.types.includes("Files") && event.preventDefault());
  addEventListener("drop", (event) => take(event, event.dataTransfer));
}

/**
 * @param {HTMLFormElement} form
 * @param {string} line What the server gave for the file.
 */
export function attach(form, line) {
  const name = line.split("/").at(-1);
  const chip = Object.assign(document.createElement("button"), {
    type: "button",
    className: "chip",
    ariaLabel: `Remove ${name}`,
  });
  const label = Object.assign(document.createElement("span"), { className: "clip", textContent: name });
  chip.append(
    label,
    "×",
    Object.assign(document.createElement("input"), { type: "hidden", name: "attachment", value: line }),
  );
  chip.addEventListener("click", async () => {
    chip.remove();
    find("textarea", HTMLTextAreaElement, form).focus();
    form.dispatchEvent(new Event("change"));
    const { problem } = await post(
      `${form.dataset.room}/attachments/remove`,
      new URLSearchParams({ attachment: line }),
    );
    if (problem) showLines(find(".form-error", HTMLElement, form), [`\`${name}\` could not be deleted.`, ...problem]);
  });
  find("#attached", HTMLElement).append(chip);
  form.dispatchEvent(new Event("change"));
}
