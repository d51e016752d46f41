// The side pane: a frame around the atlas, which gets a new link when the server has a new secret.

const vscode = require("vscode");
const { convene } = require("./convene.js");

class Pane {
  static ID = "convene.atlas";

  /** @type {vscode.Webview | undefined} Set once its script is listening. */
  #webview;
  /** @type {string | undefined} A link that was handed over before that. */
  #waiting;
  /** The path that the atlas is showing, without its secret. */
  #page = "";
  #root;

  /** @param {vscode.Uri} root */
  constructor(root) {
    this.#root = root;
  }

  /** @param {vscode.WebviewView} view */
  resolveWebviewView(view) {
    const { webview } = view;
    webview.options = { enableScripts: true, enableForms: true, localResourceRoots: [this.#root] };
    webview.onDidReceiveMessage(({ convene: state, page }) => {
      if (typeof page === "string" && page.startsWith("/")) this.#page = page;
      if (state === "ready") this.#webview = webview;
      if (state === "ready" && this.#waiting) this.#load(this.#waiting);
      else if (state === "ready" || state === "locked") this.connect();
    });
    view.onDidDispose(() => {
      this.#webview = undefined;
    });
    webview.html = `<!doctype html>
      <meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src ${webview.cspSource};
        style-src 'unsafe-inline'; frame-src http://127.0.0.1:* http://localhost:*">
      <style>iframe { position: fixed; inset: 0; width: 100%; height: 100%; border: 0 }</style>
      <p role="status">Starting Convene…</p>
      <iframe title="Convene" allow="clipboard-write" hidden></iframe>
      <script src="${webview.asWebviewUri(vscode.Uri.joinPath(this.#root, "frame.js"))}"></script>`;
  }

  /** Starts the server if need be, and goes back to the same page. */
  async connect() {
    try {
      const { url } = await convene(["open", "--browser", "link"]);
      await this.#load(this.#page ? url.replace(/(\/s\/\w+).*/, "$1") + this.#page : url);
    } catch (error) {
      this.#webview?.postMessage({ problem: error instanceof Error ? error.message : `${error}` });
    }
  }

  /** @param {string} page */
  async show(page) {
    const isShown = this.#page === page;
    this.#page = page;
    if (this.#webview && !isShown) await this.connect();
    await vscode.commands.executeCommand(`${Pane.ID}.focus`);
  }

  /** @param {string} link A ticket, from `--browser ide`. */
  async open(link) {
    if (!/^http:\/\/127\.0\.0\.1:\d+\/t\/\w+$/.test(link)) throw new Error("That is no link to the atlas.");
    await this.#load(link);
    await vscode.commands.executeCommand(`${Pane.ID}.focus`);
  }

  /** @param {string} link */
  async #load(link) {
    this.#waiting = this.#webview ? undefined : link;
    // A remote editor forwards the port. One that proxies it under a path or another host cannot carry the atlas.
    const { origin } = new URL(link);
    const forwarded = new URL((await vscode.env.asExternalUri(vscode.Uri.parse(origin))).toString(true));
    const isUsable = forwarded.pathname === "/" && ["127.0.0.1", "localhost"].includes(forwarded.hostname);
    await this.#webview?.postMessage({ link: isUsable ? link.replace(origin, forwarded.origin) : link });
  }
}

exports.Pane = Pane;
