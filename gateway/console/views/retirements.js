// The models that have an end date, and who still calls them.

import { linkTo } from "../shared/address.js";
import { json } from "../shared/api.js";
import { $, badge, fill, h, table } from "../shared/dom.js";
import { session } from "../shared/session.js";
import { count, fromNow, toDate, utcDay } from "../shared/words.js";

const SOON_MS = 45 * 86_400_000;
const MOST_ROWS = 20;
const FRESH_MS = 300_000;
const RETRY_MS = 15_000;
const COLUMNS = [
  ["Key", ({ caller, model }) => h("a", { href: linkTo("requests", { caller, model }) }, caller)],
  ["Team", ({ team }) => team, "wide"],
  ["Requests", ({ requests }) => count(requests), "figure"],
  ["Last used", ({ last_used }) => utcDay(last_used), "figure"],
];

let dueAt = 0;

export function resetRetirements() {
  dueAt = 0;
  fill($("retirements"));
}

/** Reads them again if it is time. */
export async function followRetirements() {
  if (Date.now() < dueAt) return;
  dueAt = Date.now() + FRESH_MS;
  try {
    showRetirements(await json("v1/usage/retirements", { signal: session.signal }));
  } catch (error) {
    if (error.name === "AbortError") return;
    dueAt = Date.now() + RETRY_MS;
    fill($("retirements"), h("p.error", error.message));
  }
}

function showRetirements({ data }) {
  const called = Map.groupBy(data, (row) => row.model);
  const unused = session.models
    .filter(({ id, upstream_model, retires }) => retires && id === upstream_model && !called.has(id))
    .sort((a, b) => a.retires.localeCompare(b.retires))
    .map(({ id, retires }) => `${id} (${utcDay(retires)})`);
  const nothing = h("p.card.empty", "No model with an end date was called in the last 31 days.");
  fill(
    $("retirements"),
    called.size ? [...called.values()].map(retirement) : nothing,
    unused.length > 0 && h("p.muted", `These retire too, and were not called: ${unused.join(", ")}.`),
  );
}

function retirement(rows) {
  const [{ model, retires, successor }] = rows;
  const left = toDate(retires) - Date.now();
  const when = badge(`${left < 0 ? "Retired" : "Retires"} ${fromNow(retires)}`, left < SOON_MS ? "bad" : "warn");
  return h(
    "article.card.retirement",
    h("p.facts", h("b", model), when, h("span.muted", utcDay(retires), successor && `. Its successor is ${successor}.`)),
    table(COLUMNS, rows.toSorted((a, b) => b.requests - a.requests).slice(0, MOST_ROWS)),
    rows.length > MOST_ROWS &&
      h("p.empty", `These called it most, of ${count(rows.length)} keys. GET /v1/usage/retirements has them all.`),
  );
}
