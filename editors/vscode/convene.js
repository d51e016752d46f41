// Runs the convene program in the workspace.

const { execFile } = require("node:child_process");
const vscode = require("vscode");

/**
 * @param {string[]} args
 * @param {string} [input]
 * @returns {Promise<any>} What it printed, as JSON.
 */
exports.convene = (args, input = "") =>
  new Promise((resolve, reject) => {
    const cwd = vscode.workspace.workspaceFolders?.[0]?.uri.fsPath;
    if (!cwd) return reject(new Error("Open a folder first."));
    const program = vscode.workspace.getConfiguration("convene").get("path", "convene");
    const child = execFile(program, [...args, "--json"], { cwd, maxBuffer: 64 << 20 }, (error, stdout) => {
      try {
        const printed = JSON.parse(stdout);
        if (error) reject(new Error([printed.error, ...(printed.hints ?? [])].join(" ")));
        else resolve(printed);
      } catch {
        reject(new Error(`Could not run ${program}. Install it, or set convene.path. ${error?.message ?? ""}`));
      }
    });
    child.stdin?.on("error", () => {}).end(input);
  });
