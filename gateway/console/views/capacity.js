// Each target's health, learnt rate and queue, from /v1/capacity.

import { json } from "../shared/api.js";
import { $, badge, fill, h, paint, percent, styled, table } from "../shared/dom.js";
import { session } from "../shared/session.js";
import { count, duration, several } from "../shared/words.js";
import { followRetirements, resetRetirements } from "./retirements.js";

const SAMPLES = 60;
const STATES = {
  cooling_down: ["Resting", "bad", (row) => `${failures(row)}. The next try is in ${untilNextTry(row)}.`],
  no_quota: ["No quota", "bad", () => "It has never served a call. Ask Google for quota."],
  short: ["Short of room", "warn", () => "Calls are paced to what Vertex accepts."],
  failing: ["Failing", "warn", (row) => `${failures(row)}.`],
  healthy: ["Healthy", "good", () => null],
};

const failures = (row) => `${several(row.failures_in_a_row, "failure")} in a row`;
const untilNextTry = (row) => duration(Math.ceil(row.cool_down_seconds) * 1000);

/** The latest lengths of each queue, by worker and target. */
let queues = new Map();

export function reset() {
  queues = new Map();
  for (const id of ["targets", "worker"]) fill($(id));
  resetRetirements();
  $("capacity-barred").hidden = Boolean(session.me?.operator);
}

export const show = resetRetirements;

export async function refresh(signal) {
  followRetirements(); // It reads a month of usage, for which the targets must not wait.
  if (session.me.operator) showTargets(await json("v1/capacity", { signal }));
  return 1;
}

function showTargets({ worker, data }) {
  $("worker").textContent = `Live, as one worker sees it (process ${worker})`;
  const order = Object.keys(STATES);
  const rows = data.map((row) => {
    const name = JSON.stringify([worker, row.model, row.project, row.location]);
    queues.set(name, [...(queues.get(name) ?? Array(SAMPLES).fill(0)).slice(1), row.waiting]);
    return { ...row, lately: queues.get(name) };
  });
  rows.sort((a, b) => order.indexOf(a.state) - order.indexOf(b.state));
  const nothing = h("p.empty", "This worker has called no model yet. Try one in the playground.");
  paint($("targets"), rows, () => (rows.length ? table(COLUMNS, rows) : nothing));
}

const COLUMNS = [
  ["Target", ({ model, location, project }) => [h("b", model), h("p.muted", `${location} · ${project}`)]],
  ["Health", health],
  ["Learnt rate", learntRate, "figure.rate"],
  ["Waiting", queue, "figure.queue"],
  ["Queue, lately", ({ lately }) => sparkline(lately), "wide"],
];

function learntRate({ accepted_per_second: rate }) {
  return rate == null ? h("span.muted", "no limit met") : `${count(rate, 1)} a second`;
}

function queue({ waiting, waiting_in_batches: inBatches }) {
  return [count(waiting), inBatches > 0 && h("span.muted", `, and ${count(inBatches)} of batches`)];
}

function health(row) {
  const [words, tone, explain] = STATES[row.state];
  return [badge(words, tone), h("p.muted.wide", explain(row))];
}

function sparkline(lengths) {
  const most = Math.max(...lengths);
  const bars = lengths.map((length) => styled(h("span"), { height: percent(length, most) }));
  return h("div.sparkline", { role: "img", ariaLabel: `At most ${count(most)} waited` }, bars);
}
