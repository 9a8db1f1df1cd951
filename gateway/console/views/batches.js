// Batches: started from a file through /v1/files and /v1/batches, and followed there.

import { formOf, json, request } from "../shared/api.js";
import { CardList } from "../shared/cards.js";
import { $, onSubmit, showError } from "../shared/dom.js";
import * as live from "../shared/live.js";
import { saveFile } from "../shared/saving.js";
import { session } from "../shared/session.js";
import { BatchCard } from "./batch-card.js";

const MOST_LINE_BYTES = 16 << 20;
const CHAT = "/v1/chat/completions";
const form = $("batch-order");
const nothing = "This key has no batches yet. A batch goes on running if you close this page.";
const list = new CardList($("batches"), "v1/batches", () => new BatchCard(), nothing);

export function reset() {
  showError(form.querySelector(".error"), null);
  list.clear();
}

export async function refresh(signal) {
  await list.read(signal);
  return list.cards.some((card) => card.isRunning) ? 1 : 5;
}

/** A batch is for one route, which each line names. */
async function routeIn(file) {
  const [line] = (await file.slice(0, MOST_LINE_BYTES).text()).trimStart().split("\n", 1);
  try {
    return JSON.parse(line).url.trim();
  } catch {
    throw new Error("Each line of the file must be a JSON object with a url and a body. Download the example to see.");
  }
}

async function start() {
  const [file] = form.elements.file.files;
  const { signal } = session;
  const endpoint = await routeIn(file);
  const { id } = await json("v1/files", { body: formOf({ purpose: "batch", file }), signal });
  try {
    const metadata = { name: file.name };
    await json("v1/batches", { body: { input_file_id: id, endpoint, completion_window: "24h", metadata }, signal });
  } catch (error) {
    // No batch has the file, which would otherwise take up the key's room.
    if (error.status < 500) await request(`v1/files/${id}`, { method: "DELETE" }).catch(() => {});
    throw error;
  }
  form.reset();
  await live.refresh();
}

function example() {
  const line = (city) => {
    const body = { model: "gemini-3.8-flash", messages: [{ role: "user", content: `Describe ${city} in a sentence.` }] };
    return `${JSON.stringify({ custom_id: city, method: "POST", url: CHAT, body })}\n`;
  };
  return new Blob(["Oslo", "Lima", "Accra"].map(line));
}

onSubmit(form, start);
$("batch-example").onclick = () => saveFile(example(), "example-batch.jsonl");
