// Anthropic's Messages API, as claude calls it.

export function read(body) {
  const { content } = body.messages.findLast((message) => message.role === "user");
  const blocks = typeof content === "string" ? [{ type: "text", text: content }] : content;
  return {
    from: "claude",
    prompt: blocks.map((block) => block.text ?? "").join("\n"),
    afterTool: blocks.some((block) => block.type === "tool_result"),
  };
}

export async function write({ id, send, chunks }, { say, tool }) {
  const usage = { input_tokens: 100, cache_read_input_tokens: 20, output_tokens: 1 };
  const message = { id: `msg_${id}`, type: "message", role: "assistant", model: "served-model", content: [], usage };
  send({ type: "message_start", message });
  let index = 0;
  if (say) {
    send({ type: "content_block_start", index, content_block: { type: "text", text: "" } });
    for await (const text of chunks())
      send({ type: "content_block_delta", index, delta: { type: "text_delta", text } });
    send({ type: "content_block_stop", index: index++ });
  }
  if (tool) {
    const [name, input] = call(tool);
    const delta = { type: "input_json_delta", partial_json: JSON.stringify(input) };
    send({
      type: "content_block_start",
      index,
      content_block: { type: "tool_use", id: `tool_${id}`, name, input: {} },
    });
    send({ type: "content_block_delta", index, delta });
    send({ type: "content_block_stop", index });
  }
  send({ type: "message_delta", delta: { stop_reason: tool ? "tool_use" : "end_turn" }, usage: { output_tokens: 7 } });
  send({ type: "message_stop" });
}

function call(tool) {
  if (tool.name) return [tool.name, tool.args];
  if (tool.write) return ["Write", { file_path: tool.write, content: tool.content }];
  if (tool.read) return ["Read", { file_path: tool.read }];
  return ["Bash", { command: tool.shell }];
}
