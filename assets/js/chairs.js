// Reads a council's list of chairs again when its dialog opens, since a vendor may have met its limit meanwhile.

/** @param {HTMLSelectElement} list */
export function refreshChairs(list) {
  document.addEventListener("click", async ({ target }) => {
    if (!(target instanceof Element && target.closest("[commandfor=chair-dialog]"))) return;
    const html = await fetch(location.href)
      .then((answer) => answer.text())
      .catch(() => "");
    const fresh = new DOMParser().parseFromString(html, "text/html").getElementById(list.id);
    if (!fresh || fresh.isEqualNode(list)) return;
    const { value } = list;
    list.replaceChildren(...fresh.childNodes);
    list.value = value;
  });
}
