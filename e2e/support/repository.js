// The project of a world, as a git repository with a commit.
import { execFileSync } from "node:child_process";

export function git(w, ...args) {
  const author = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"];
  return execFileSync(`${w.root}/bin/git`, [...author, ...args], { cwd: w.project, env: w.env, encoding: "utf8" });
}

/** Writes these files, and commits everything. */
export function commit(w, files = {}) {
  for (const [file, contents] of Object.entries(files)) w.write(file, contents);
  git(w, "add", "-A");
  git(w, "commit", "-q", "--allow-empty", "-m", "Change");
}

/** Puts in claude's place an agent that runs its prompt's first line as a shell command, and answers with the output. */
export function shellAgent(w) {
  w.standIn(async ({ stdin, print, result, spawnSync }) => {
    // Instructions, if there are any, come on a line before the message.
    const lines = (await stdin()).trim().split("\n");
    const { content } = lines.map((line) => JSON.parse(line)).find(({ message }) => message).message;
    const prompt = typeof content === "string" ? content : content.at(-1).text;
    const { stdout, status } = spawnSync("sh", ["-c", prompt.split("\n")[0]], { input: prompt, encoding: "utf8" });
    if (status) process.exit(status);
    await print(result(stdout || "Done."));
  });
}
