// Past requests, from /v1/requests.

import { filtersOf, followFilters, showFilters } from "../shared/address.js";
import { json } from "../shared/api.js";
import { $, arrange, badge, h, working } from "../shared/dom.js";
import { outcome } from "../shared/outcomes.js";
import { recordView } from "../shared/record.js";
import { session } from "../shared/session.js";
import { dollars, duration, moment, spelt } from "../shared/words.js";

const PAGE = 50;
/** A search for something rare gives empty pages. After this many, the reader decides whether to go on. */
const MOST_PAGES = 10;
/** What reads or manages the gateway, as this page does, and would crowd out the calls to models. */
const UPKEEP = [
  "console", "docs", "me", "models", "usage", "keys", "explain", "requests", "capacity",
  "tasks.list", "tasks.get", "tasks.content", "batches.list", "batches.get", "batches.results",
  "files.list", "files.get", "files.content", "captures.list", "speech_options",
];
const OUTCOMES = { failed: { failed: "true" }, answered: { failed: "false" }, 429: { status: 429 } };
const form = $("request-filters");
const list = $("requests");

let rows = new Map();
let next = null;
let isPagedBack = false;

export function reset() {
  [rows, next, isPagedBack] = [new Map(), null, false];
  arrange(list, []);
  $("older-requests").hidden = true;
  $("own-requests").hidden = Boolean(session.me?.operator);
}

export function show() {
  showFilters(form);
  reset();
}

export async function refresh(signal) {
  const isBeingRead = isPagedBack || list.querySelector("[open]");
  $("requests-state").textContent = isBeingRead ? "Paused while you read" : "Live";
  if (!isBeingRead) display(await find(null, signal), []);
  return 3;
}

async function find(after, signal) {
  const { id, ended, kinds, before, ...fields } = filtersOf(form);
  if (/^(req|task)_[0-9a-f]+$/.test(id)) return byId(id, signal);
  const filters = {
    ...fields,
    ...OUTCOMES[ended],
    to: before && new Date(before).toISOString(),
    except_operation: !kinds && UPKEEP.join(),
  };
  if (!id) return pages(filters, after, signal);
  const found = await pages({ client_request_id: id }, after, signal);
  return found.records.length || !/^[0-9a-f]{32}$/i.test(id) ? found : pages({ trace_id: id }, after, signal);
}

async function byId(id, signal) {
  try {
    return { records: [await json(`v1/requests/${id}`, { signal })] };
  } catch (error) {
    if (error.code !== "request_not_found") throw error;
    return pages({ client_request_id: id }, null, signal);
  }
}

async function pages(filters, after, signal) {
  const records = [];
  for (let page = 0; page < MOST_PAGES; page++) {
    const found = await json("v1/requests", { query: { ...filters, after, limit: PAGE - records.length }, signal });
    records.push(...found.data);
    after = found.next;
    if (!after || records.length >= PAGE) break;
  }
  return { records, after };
}

function display({ records, after }, earlier) {
  rows = new Map([...earlier, ...records.map((record) => [record.id, rows.get(record.id) ?? row(record)])]);
  next = after;
  const nothing = h("p.empty", next ? "None of the latest requests match." : "No request in the history matches.");
  arrange(list, rows.size ? [...rows.values()] : [nothing]);
  $("older-requests").hidden = !next;
  if (form.elements.id.value && rows.size === 1) list.firstChild.open = true;
}

function row(record) {
  const { time, caller, user, model, served_model, operation, attempts, attempt_details = [], duration_ms } = record;
  const isFallback = attempt_details.some((attempt) => attempt.model !== attempt_details[0].model);
  const summary = h(
    "summary",
    h("span.when.muted", moment(time, { second: "2-digit" })),
    h("span.what", served_model ?? model ?? spelt(operation)),
    h("span.who", caller, user && h("span.muted", ` ${user}`)),
    h("span.how", outcome(record), attempts > 1 && badge(isFallback ? "fallback" : `${attempts} calls`)),
    h("span.figure.wide", duration(duration_ms)),
    h("span.figure.cost", "cost_usd" in record && dollars(record.cost_usd)),
  );
  const details = h("details.row.request", summary);
  details.addEventListener("toggle", () => details.append(recordView(record)), { once: true });
  return details;
}

followFilters(form);
$("older-requests").onclick = ({ target }) =>
  working(target, $("trouble"), async () => {
    isPagedBack = true;
    const earlier = rows;
    const found = await find(next, session.signal);
    if (isPagedBack) display(found, earlier); // Or the filters have changed.
  });
