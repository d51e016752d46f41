// An MCP server of the user's own, which is slow to start and notes each call in the file that it is given.
import fs from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";

const server = new McpServer({ name: "desk", version: "1" });
for (const name of ["get_issue", "close_issue"]) {
  server.registerTool(name, { description: name }, () => {
    fs.appendFileSync(process.argv[2], `${name}\n`);
    return { content: [{ type: "text", text: "Done." }] };
  });
}
// Longer than codex waits by default.
await sleep(2000);
await server.connect(new StdioServerTransport());
