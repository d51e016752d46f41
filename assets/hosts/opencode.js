// Gives an opencode session its mail from Convene. `convene install opencode` writes this file.

import { execFile } from "node:child_process";

const CONVENE = { program: "convene", server: "convene", env: {} };

/**
 * @param {string} event
 * @param {string} session
 * @param {unknown} [result] The tool's result that the text would be added to.
 * @returns {Promise<string | undefined>} What the model is to be told.
 */
function hook(event, session, result) {
  return new Promise((resolve) => {
    const options = { env: { ...process.env, ...CONVENE.env }, maxBuffer: 16 << 20 };
    const child = execFile(CONVENE.program, ["hook", "opencode", event], options, (error, stdout, stderr) => {
      if (error) return resolve(error.code === 2 && event === "Wait" ? stderr : undefined);
      const reply = JSON.parse(stdout || "{}");
      resolve(reply.reason ?? reply.hookSpecificOutput?.additionalContext);
    });
    child.stdin?.on("error", () => {}).end(JSON.stringify({ session_id: session, tool_response: result }));
  });
}

/** @param {{ client: any }} opencode */
export const Convene = async ({ client }) => {
  /** The sessions of opencode's own subagents. */
  const nested = new Set();
  /** @type {(event: string, session: string, result?: unknown) => Promise<string | undefined>} */
  const ask = async (event, session, result) => (nested.has(session) ? undefined : hook(event, session, result));

  /** @param {string} id */
  async function whenIdle(id) {
    const text = (await ask("Stop", id)) ?? (await ask("Wait", id));
    if (text) await client.session.promptAsync({ path: { id }, body: { parts: [{ type: "text", text }] } });
  }

  return {
    /** @param {{ event: any }} happened */
    async event({ event: { type, properties } }) {
      // A subagent that is continued after a restart is only updated.
      if (/^session\.(created|updated)$/.test(type) && properties.info.parentID) nested.add(properties.info.id);
      if (type === "session.idle") whenIdle(properties.sessionID);
    },
    /** @type {(input: { sessionID: string }, output: { parts: any[] }) => Promise<void>} */
    "chat.message": async ({ sessionID }, { parts }) => {
      const part = parts.find(({ type }) => type === "text");
      const text = part && (await ask("UserPromptSubmit", sessionID));
      if (text) part.text += `\n\n${text}`;
    },
    /** @type {(input: { tool: string, sessionID: string }, call: { args: any }) => Promise<void>} */
    "tool.execute.before": async ({ tool, sessionID }, { args }) => {
      if (nested.has(sessionID) && tool.startsWith(`${CONVENE.server}_`)) args.from_subagent = true;
    },
    /** @type {(input: { sessionID: string }, result: { output?: string, content?: unknown[] }) => Promise<void>} */
    "tool.execute.after": async ({ sessionID }, result) => {
      const text = await ask("PostToolUse", sessionID, result.content ?? result.output);
      if (text && result.content) result.content.push({ type: "text", text });
      else if (text) result.output += `\n\n${text}`;
    },
  };
};
