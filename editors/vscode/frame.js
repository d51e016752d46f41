// Runs in the pane, between the extension and the atlas.

/** @type {{ postMessage(message: unknown): void }} */
const editor = Reflect.get(window, "acquireVsCodeApi")();
const [frame] = document.getElementsByTagName("iframe");
const [message] = document.getElementsByTagName("p");

function sendTheme() {
  const theme = document.body.dataset.vscodeThemeKind?.endsWith("light") ? "light" : "dark";
  frame.contentWindow?.postMessage({ theme }, "*");
}

addEventListener("message", ({ source, origin, data }) => {
  if (source === frame.contentWindow) {
    sendTheme();
    editor.postMessage({ convene: data.convene, page: data.page });
  } else if (origin === window.origin) {
    if (data.link) frame.src = data.link;
    frame.hidden = !data.link;
    message.textContent = data.problem ?? "";
  }
});
frame.addEventListener("load", sendTheme);
new MutationObserver(sendTheme).observe(document.body, { attributeFilter: ["data-vscode-theme-kind"] });
editor.postMessage({ convene: "ready" });
