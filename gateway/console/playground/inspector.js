// The pane beside the chat: what goes to Vertex AI, what became of it, and the request as a curl command.

import { getKey, json } from "../shared/api.js";
import { asCurl } from "../shared/curl.js";
import { $, badge, fill, h } from "../shared/dom.js";
import { recordView } from "../shared/record.js";
import { copy } from "../shared/saving.js";
import { count } from "../shared/words.js";

const PAUSE_MS = 150;
const LONG_BASE64 = /(?<=[",])[\w+/=-]{200,}(?=")/g;

let currentBody = null;
let pending = null;

/** `makeBody` may throw. For a request that has ended, `finding` is a promise of its record. */
export function inspect(title, makeBody, finding) {
  pending?.abort();
  const { signal } = (pending = new AbortController());
  $("copied").textContent = "";
  $("copy").disabled = true;
  if (!title) return fill($("explanation"));
  try {
    currentBody = makeBody();
  } catch (error) {
    return fill($("explanation"), h("p.error", error.message));
  }
  $("copy").disabled = false;
  setTimeout(async () => {
    const record = await finding;
    const view = await (record ? attempted(currentBody, record, signal) : explained(currentBody, signal));
    if (signal.aborted) return;
    $("inspector-title").textContent = title;
    const unknown = finding && !record && h("p.muted", "The history has no record of it. This is its first attempt.");
    fill($("explanation"), unknown, view);
  }, PAUSE_MS);
}

/** The gateway keeps no bodies, so each model's is built again. */
async function attempted(body, record, signal) {
  const models = [...new Set(record.attempt_details?.map((attempt) => attempt.model))];
  const bodies = models.map(async (model, place) => [
    h("h3", `The first request for ${model}`),
    place > 0 && h("p.muted", "It is built as if you had asked for this model, so it lacks any defaults of an alias."),
    await explained(place ? { ...body, model } : body, signal),
  ]);
  return [recordView(record), await Promise.all(bodies)];
}

async function explained(body, signal) {
  try {
    return render(await json("v1/explain?api=chat", { body, signal }));
  } catch (error) {
    return h("p.error", error.message);
  }
}

function render({ method, url, headers, body, adjusted, emulated, fallbacks, notes }) {
  const changes = (label, reasons) =>
    Object.entries(reasons).map(([name, reason]) =>
      h("p.change", badge(label, "warn"), " ", h("code", name), `: ${reason}`));
  const others = fallbacks.map(({ model, location }) => `${model} in ${location}`).join(", ");
  return [
    h("pre.address", h("b", method), ` ${url}`, Object.entries(headers).map(([name, value]) => `\n${name}: ${value}`)),
    changes("adjusted", adjusted),
    changes("emulated", emulated),
    [...notes, ...(others ? [`Falls back to ${others}.`] : [])].map((note) => h("p.muted", note)),
    h("pre.body", highlighted(body)),
  ];
}

function highlighted(body) {
  const shorten = (data) => `${data.slice(0, 32)}… (${count(data.length)} characters)`;
  const pieces = JSON.stringify(body, null, 2).replace(LONG_BASE64, shorten).split(/^( *"[\w$-]+")(?=:)/m);
  return pieces.map((piece, place) => (place % 2 ? h("span.json-name", piece) : piece));
}

$("copy").onclick = async () => {
  const command = asCurl("v1/chat/completions", currentBody, getKey());
  const isCopied = await copy(command);
  if (!isCopied) {
    pending.abort();
    getSelection().selectAllChildren(fill($("explanation"), h("pre", command)));
  }
  const advice = getKey() ? " Set KEY to your API key before you run it." : "";
  $("copied").textContent = (isCopied ? "Copied." : "Copy the selected text.") + advice;
};
