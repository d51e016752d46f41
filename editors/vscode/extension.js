// Joins the editor to Convene: the pane, the selection, and the socket that `--browser ide` hands a link to.

const fs = require("node:fs");
const net = require("node:net");
const os = require("node:os");
const path = require("node:path");
const { text } = require("node:stream/consumers");
const vscode = require("vscode");
const { convene } = require("./convene.js");
const { Pane } = require("./pane.js");

/** @param {vscode.ExtensionContext} context */
exports.activate = (context) => {
  const pane = new Pane(context.extensionUri);
  context.subscriptions.push(
    vscode.window.registerWebviewViewProvider(Pane.ID, pane, { webviewOptions: { retainContextWhenHidden: true } }),
    vscode.commands.registerCommand("convene.reconnect", () => pane.connect()),
    vscode.commands.registerCommand("convene.sendSelection", () => sendSelection(pane).catch(complain)),
    listen(pane, context.environmentVariableCollection),
  );
};

/**
 * @param {Pane} pane
 * @param {vscode.EnvironmentVariableCollection} variables
 * @returns {vscode.Disposable}
 */
function listen(pane, variables) {
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), "convene-"));
  const server = net.createServer((socket) =>
    text(socket)
      .then((link) => (link ? pane.open(link) : undefined))
      .catch(complain),
  );
  server.on("error", complain).listen(path.join(folder, "ide"));
  variables.persistent = false;
  variables.replace("CONVENE_IDE", path.join(folder, "ide"));
  return new vscode.Disposable(() => {
    server.close();
    fs.rmSync(folder, { recursive: true, force: true });
  });
}

/** @param {Pane} pane */
async function sendSelection(pane) {
  const editor = vscode.window.activeTextEditor;
  if (!editor || editor.selection.isEmpty) throw new Error("Select some text first.");
  const { document, selection } = editor;
  const code = document.getText(selection).replace(/\n$/, "");
  const fence = "`".repeat((code.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 2) + 1);
  const lines = `${selection.start.line + 1}-${selection.start.line + code.split("\n").length}`;
  const message = `\`${vscode.workspace.asRelativePath(document.uri)}:${lines}\`\n${fence}${document.languageId}\n${code}\n${fence}`;

  /** @type {{ rooms: { title: string, session_id: string, room_id: string }[] }} */
  const { rooms } = await convene(["chat", "list"]);
  if (!rooms.length) throw new Error("This project has no room yet. Make one in the pane.");
  const choices = rooms.map((room) => ({ label: room.title, description: room.session_id, id: room.room_id }));
  const room = await vscode.window.showQuickPick(choices, { placeHolder: "Post the selection to which room?" });
  if (!room) return;
  await convene(["chat", "post", room.id, "--message-file", "-"], message);
  await pane.show(`/rooms/${room.id}`);
}

/** @param {Error} error */
function complain(error) {
  vscode.window.showErrorMessage(`Convene: ${error.message}`);
}
