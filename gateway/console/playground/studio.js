// What the views for pictures, speech and transcription share: a form, and its results from the newest.

import { linkTo } from "../shared/address.js";
import { gatewayHeaders, request } from "../shared/api.js";
import { button, h, onSubmit, showError } from "../shared/dom.js";
import { findRecord } from "../shared/history.js";
import { keepForm, recall } from "../shared/kept.js";
import { saveFile } from "../shared/saving.js";
import { offerModels } from "../shared/session.js";
import { dollars, duration } from "../shared/words.js";

/** `make(fields)` gives the cards of the results. What was typed stays, to be sent again. It gives the view's `reset`. */
export function studio(form, { suits, purpose, usualModel, make }) {
  const results = form.nextElementSibling;
  keepForm(form);
  onSubmit(form, async () => {
    const cards = await make(form.elements);
    results.querySelector(".empty")?.remove();
    results.prepend(...cards);
  });
  return () => {
    offerModels(form, suits, purpose, recall(form.id)?.model, usualModel);
    showError(form.querySelector(".error"), null);
  };
}

/** Gives what `read` makes of the reply, and `facts(detail, results)`, which writes a line on what it took. */
export async function call(path, body, read) {
  const started = performance.now();
  const response = await request(path, { body });
  const reply = await read(response);
  const ms = performance.now() - started;
  const [model, cost, adjusted] = gatewayHeaders(response.headers, "model", "cost", "adjusted");
  // Speech is streamed, so its headers are sent before its cost is known.
  const paid = cost ? Number(cost) : (await findRecord(response.headers))?.cost_usd;
  const facts = (detail, results = 1) =>
    h("p.facts.muted", [model, detail, duration(ms)].map((fact) => fact && h("span", fact)),
      h("b", paid == null ? "price unknown" : dollars(paid), results > 1 && ` for ${results}`),
      adjusted && h("span.warn", `adjusted: ${adjusted}`),
      h("a", { href: linkTo("requests", { id: response.headers.get("x-request-id") }) }, "Its record"));
  return { reply, facts };
}

export function required(field, advice) {
  if (!field.value.trim()) throw new Error(advice);
  return field.value;
}

export const downloadButton = (file) => button("Download", () => saveFile(file, file.name));
