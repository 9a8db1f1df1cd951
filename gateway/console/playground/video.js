// Video tasks: made through /v1beta/interactions, and followed through /v1/tasks.

import { json } from "../shared/api.js";
import { CardList } from "../shared/cards.js";
import { $, onSubmit, showError } from "../shared/dom.js";
import { keep, recall } from "../shared/kept.js";
import * as live from "../shared/live.js";
import { offerModels, session } from "../shared/session.js";
import { TaskCard } from "./task-card.js";

const form = $("order");
const order = form.elements;
const makeCard = (id) => new TaskCard(id, own.prompts[id], justMade.delete(id));
const nothing = "No tasks yet. A video goes on being made if you close this page.";
const list = new CardList($("tasks"), "v1/tasks", makeCard, nothing);
const justMade = new Set();

/** This caller's `draft`, the `prompts` of its tasks, and any `attempt` that got no answer. The gateway keeps no prompt. */
let own = null;
const keepOwn = (kept = own) => keep(kept.name, kept);

export function reset() {
  const name = `video.${session.me?.name}`;
  own = recall(name) ?? { name, draft: "", prompts: {} };
  order.input.value = own.draft;
  offerModels(form, (model) => model.purpose === "video", "video", order.model.value);
  showError($("video-error"), null);
  list.clear();
}

export async function refresh(signal) {
  await list.read(signal);
  const running = list.cards.filter((card) => card.isRunning);
  running.toSorted((a, b) => a.checkedAt - b.checkedAt)[0]?.check();
  return running.length ? 1 : 5;
}

async function create() {
  const body = {
    model: order.model.value,
    input: order.input.value,
    response_format: { type: "video", aspect_ratio: order.aspect.value, duration: order.duration.value },
    background: true,
  };
  if (!body.input.trim()) throw new Error("Describe the video first.");
  // If the answer is lost and the button is pressed again, the same key keeps the video from being bought twice.
  const wish = JSON.stringify(body);
  const asker = own;
  if (asker.attempt?.wish !== wish) asker.attempt = { wish, key: crypto.getRandomValues(new Uint32Array(4)).join("-") };
  keepOwn();
  try {
    const headers = { "idempotency-key": asker.attempt.key };
    const { id } = await json("v1beta/interactions", { body, headers, signal: session.signal });
    justMade.add(id);
    Object.assign(asker, { attempt: null, prompts: { ...asker.prompts, [id]: body.input } });
    list.cards.find((card) => card.id === id)?.name(body.input);
    if (order.input.value === body.input) order.input.value = asker.draft = "";
  } catch (error) {
    if (error.status < 500) asker.attempt = null;
    throw error;
  } finally {
    keepOwn(asker);
  }
  await live.refresh();
}

onSubmit(form, create);
order.input.oninput = () => {
  own.draft = order.input.value;
  keepOwn();
};
