// The Chat Completions API, as the openai-compat backend calls it.

export function read(body) {
  return { from: "api", prompt: body.messages.at(-1).content, afterTool: false };
}

export async function write({ send, raw, chunks }, { cost }) {
  const model = "served-model";
  for await (const content of chunks()) send({ model, choices: [{ delta: { content } }] });
  send({ model, choices: [{ delta: {}, finish_reason: "stop" }] });
  send({ model, choices: [], usage: { prompt_tokens: 120, completion_tokens: 7, total_tokens: 127, cost } });
  raw("data: [DONE]\n\n");
}
