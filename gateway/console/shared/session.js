// Who the key belongs to, and the models that it may use.

import { json } from "./api.js";
import { h, offer } from "./dom.js";

let ending = new AbortController();

/** `me` is null until a key is accepted. `signal` aborts when another is entered. */
export const session = { me: null, models: [], signal: ending.signal };

export async function connect() {
  ending.abort();
  const { signal } = (ending = new AbortController());
  Object.assign(session, { me: null, models: [], signal });
  const [me, models] = await Promise.all([json("v1/me", { signal }), json("v1/models", { signal })]);
  Object.assign(session, { me, models: models.data });
}

/** Fills a form's menu of models. If the key has none that suits, the form says so and cannot be sent. */
export function offerModels(form, suits, purpose, ...preferred) {
  const names = session.models.filter(suits).map((model) => model.id);
  offer(form.elements.model, names, ...preferred);
  form.querySelector(".no-models")?.remove();
  for (const control of [form.elements.model, ...form.querySelectorAll(".primary")]) control.disabled = !names.length;
  if (names.length || !session.me) return;
  const reason = `This key has no model for ${purpose}. Its list of models, or the gateway's locations, leave them out.`;
  form.prepend(h("p.note.whole.no-models", reason));
}
