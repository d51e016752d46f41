// OpenAI's Responses API, as codex calls it for gpt-5.5.

export function read(body) {
  const asked = body.input.findLast((item) => item.role === "user");
  return {
    from: "codex",
    prompt: asked.content.map((part) => part.text ?? "").join("\n"),
    afterTool: body.input.slice(body.input.indexOf(asked)).some((item) => item.type?.endsWith("_output")),
  };
}

export async function write({ id, send, chunks }, { say, tool }) {
  send({ type: "response.created", response: { id: `resp_${id}` } });
  if (say) {
    const item = { type: "message", id: `msg_${id}`, role: "assistant", content: [] };
    send({ type: "response.output_item.added", item });
    let text = "";
    for await (const delta of chunks()) {
      text += delta;
      send({ type: "response.output_text.delta", item_id: item.id, delta });
    }
    send({ type: "response.output_item.done", item: { ...item, content: [{ type: "output_text", text }] } });
  }
  if (tool) send({ type: "response.output_item.done", item: { call_id: `call_${id}`, ...call(tool) } });
  const usage = { input_tokens: 120, input_tokens_details: { cached_tokens: 20 }, output_tokens: 7, total_tokens: 127 };
  send({ type: "response.completed", response: { id: `resp_${id}`, usage } });
}

function call(tool) {
  const { name, namespace } = tool;
  if (name) return { type: "function_call", name, namespace, arguments: JSON.stringify(tool.args) };
  if (tool.write) {
    const added = tool.content.replace(/\n$/, "").replaceAll("\n", "\n+");
    const input = `*** Begin Patch\n*** Add File: ${tool.write}\n+${added}\n*** End Patch\n`;
    return { type: "custom_tool_call", name: "apply_patch", input };
  }
  const escalation = tool.asks && { sandbox_permissions: "require_escalated", justification: "It has to write." };
  const args = { cmd: tool.shell ?? `cat ${tool.read}`, ...escalation, ...tool.extra };
  return { type: "function_call", name: "exec_command", arguments: JSON.stringify(args) };
}
