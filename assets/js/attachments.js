// Files for the next message, by paste, drop or picker. Each is stored at once, and the message names it.

import { find, showLines, withQuery } from "./dom.js";
import { post } from "./forms.js";

const LIMIT = 25_000_000;

/**
 * @param {HTMLFormElement} form
 * @param {string} address
 */
export function enhanceAttachments(form, address) {
  const picker = find("[type=file]", HTMLInputElement, form);

  /** @param {File[]} files */
  async function upload(files) {
    /** @type {string[]} */
    const problems = [];
    const list = find("#attached", HTMLElement);
    const note = Object.assign(document.createElement("span"), {
      className: "muted",
      textContent: "Uploading…",
      role: "status",
    });
    list.append(note);
    // A message must not leave without a file that is on its way.
    form.setAttribute("aria-busy", "true");
    for (const file of files) {
      const { value, problem = [] } =
        file.size > LIMIT
          ? { problem: [`\`${file.name}\` is over the limit of 25 MB.`] }
          : await post(withQuery(address, { name: file.name }), file);
      if (value) attach(form, value);
      problems.push(...problem);
    }
    note.remove();
    if (!list.querySelector("[role=status]")) form.removeAttribute("aria-busy");
    showLines(find(".form-error", HTMLElement, form), problems);
  }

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
