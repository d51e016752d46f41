// Google's Gemini API, as gemini calls it.

export function read(body) {
  const isAsked = ({ role, parts }) => role === "user" && !parts.some((part) => part.functionResponse);
  const asked = body.contents.findLastIndex(isAsked);
  return {
    from: "gemini",
    prompt: body.contents[asked].parts.map((part) => part.text ?? "").join("\n"),
    afterTool: body.contents.slice(asked).some(({ parts }) => parts.some((part) => part.functionResponse)),
  };
}

export const failure = (code) => ({ code });

export async function write({ send, chunks }, { tool, finish }) {
  const piece = (parts, more) => ({
    modelVersion: "served-model",
    candidates: [{ content: { role: "model", parts }, ...more }],
  });
  for await (const text of chunks()) send(piece([{ text }]));
  send({
    ...piece([tool ? { functionCall: call(tool) } : { text: "" }], { finishReason: finish ?? "STOP" }),
    usageMetadata: {
      promptTokenCount: 120,
      cachedContentTokenCount: 20,
      candidatesTokenCount: 7,
      totalTokenCount: 127,
    },
  });
}

function call({ name, args, write, content, read, shell }) {
  if (name) return { name, args };
  if (write) return { name: "write_file", args: { file_path: write, content } };
  if (read) return { name: "read_file", args: { file_path: read } };
  return { name: "run_shell_command", args: { command: shell } };
}

/** The same API as a Google login reaches it, with each request and reply inside an envelope. */
export const codeAssist = {
  failure,
  read: (body) => read(body.request),
  write: (stream, reply) => write({ ...stream, send: (response) => stream.send({ response }) }, reply),
};
