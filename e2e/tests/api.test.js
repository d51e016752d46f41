// The HTTP API, as docs/reference/api.md gives it to a script.
import assert from "node:assert/strict";
import { test } from "node:test";
import { gate } from "../mock/server.js";
import { assertFields, world } from "../support/world.js";

async function withRoom(t) {
  const w = await world(t, { clis: [] });
  w.apiAgent("ash");
  const [base] = (await w.link()).split("/projects/");
  async function api(route, body) {
    const response = await fetch(
      `${base}/api/v1/rooms${route}`,
      body && { method: "POST", body: JSON.stringify(body) },
    );
    return { http: response.status, ...(await response.json()) };
  }
  return { w, api, room: await api("", { name: "plan", cwd: w.project, participants: ["ash"] }) };
}

test("a script opens a room, finds it by its project, asks it and pauses it", async (t) => {
  const { w, api, room } = await withRoom(t);
  await api("", { name: "plan", cwd: w.home });
  const within = `project=${room.project_id}`;
  assertFields(await api(`?${within}`), { rooms: [{ room_id: room.room_id }] });
  assertFields(await api(`/plan/turns?${within}`, { message: "@ash Hello." }), { status: "queued" });
  assertFields(await api(`/plan/answers?under=1&${within}`), { messages: [{ text: "Hello from the mock." }] });
  await api(`/${room.room_id}/pause`, {});
  assertFields(await api(`/${room.room_id}/continue`, {}), { http: 200, status: "idle" });
  assertFields(await w.ok("chat", "continue", "plan"), { status: "idle" });

  w.mock.script = () => ({ say: [gate()] });
  await api(`/${room.room_id}/turns`, { message: "@ash Slowly." });
  await api(`/${room.room_id}/pause`, {});
  assertFields(await api(`/${room.room_id}/continue`, {}), { status: "queued", answers: [{ author: "ash" }] });
});

test("a request that would be misread is refused, and nobody is asked", async (t) => {
  const { w, api } = await withRoom(t);
  await api("/plan/messages", { message: "First.", message_id: "k" });
  for (const [route, body, expected] of [
    ["/plan/turns", { message: "@ash Hi.", permision: "read-only" }, { http: 400, hints: /permission/ }],
    ["/plan/turns", { message: "@ash Hi.", env: [] }, { http: 400, error: /`env`/ }],
    ["/plan/cancel", { agent: "ash" }, { http: 400, error: /`agent`/ }],
    ["/plan/cancel", { hand_to: "ash" }, { http: 400, error: /`hand_to`/ }],
    ["/plan/pause", { participant: "ash" }, { http: 400, error: /`participant`/ }],
    ["", { cwd: "." }, { http: 400, error: /absolute/ }],
    ["/plan/answers?under=99", undefined, { http: 404 }],
    ["/plan/messages", { message: "Second.", message_id: "k" }, { http: 409 }],
    ["/plan/turns", { message: "@ash Second.", message_id: "k" }, { http: 409 }],
    ["/plan/messages", { message: "First.", message_id: "k" }, { http: 200, message: { number: 1 } }],
  ])
    assertFields(await api(route, body), expected);
  assert.equal(w.mock.requests.length, 0);
});
