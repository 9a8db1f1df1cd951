// One record of the history, with its attempts on a timeline.

import { h, percent, styled } from "./dom.js";
import { ENDINGS, outcome, toneOf } from "./outcomes.js";
import { count, dollars, duration, moment, spelt } from "./words.js";

const NOTABLE_WAIT_MS = 20;
const CLOCK_SLACK = 0.05;

export const recordView = (record) => h("div.record", timeline(record), facts(record));

/** A record has each attempt's wait and length, but not its start. So they follow each other, as far as they fit. */
function placed({ attempt_details = [], duration_ms: total }) {
  let end = 0;
  return attempt_details.map((attempt) => {
    const inTurn = end + attempt.wait_ms;
    const length = Math.min(attempt.duration_ms ?? Math.max(total - inTurn, 0), total);
    const start = Math.min(inTurn, total - length);
    end = start + length;
    return { attempt, start, length, overlaps: inTurn - start > CLOCK_SLACK * total };
  });
}

function timeline(record) {
  const steps = placed(record);
  if (!steps.length) return h("p.muted", "No call was made to Vertex AI.");
  const total = record.duration_ms;
  const span = (kind, start, length) =>
    styled(h(`span.${kind}`), { left: percent(start, total), width: percent(length, total) });
  const rows = steps.map(({ attempt, start, length }, place) => {
    const waited = Math.min(attempt.wait_ms, start);
    const remarks = [
      attempt.hedge && "a hedge",
      place > 0 && !attempt.hedge && failedBefore(steps[place - 1].attempt, attempt),
      attempt.wait_ms >= NOTABLE_WAIT_MS && `waited ${duration(attempt.wait_ms)}`,
      attempt.duration_ms != null && `took ${duration(attempt.duration_ms)}`,
    ];
    return h(
      "li",
      h("p.facts", h("span", h("b", attempt.model), ` in ${attempt.location}`), outcome(attempt),
        h("span.muted", remarks.filter(Boolean).join(", "))),
      h("div.track", waited >= NOTABLE_WAIT_MS && span("waiting", start - waited, waited),
        span(`calling.${toneOf(attempt)}`, start, length)),
    );
  });
  const unlisted = record.attempts - steps.length;
  return h(
    "div.timeline",
    h("ol", { ariaLabel: "Attempts" }, rows),
    h("p.axis", h("span", "0"), h("span", duration(total))),
    steps.some((step) => step.overlaps) && h("p.muted", "Some calls ran at the same time, so their starts are rough."),
    unlisted > 0 && h("p.muted", `Attempts that are not listed: ${count(unlisted)}.`),
  );
}

const failedBefore = (before, attempt) => before.error && (before.model === attempt.model ? "a retry" : "a fallback");

function facts(record) {
  const took = (ms) => ms && duration(ms);
  const code = (text) => text && h("code", text);
  const all = {
    Outcome: [outcome(record), ` status ${record.status}`, record.param && [", about ", code(record.param)]],
    Ended: moment(record.time, { second: "2-digit" }),
    Kind: spelt(record.operation) + (record.stream ? ", streamed" : ""),
    "Asked for": record.model,
    Key: record.caller,
    Team: record.team,
    User: record.user,
    Reply: ENDINGS[record.finish_reason],
    Tokens: "input_tokens" in record && tokens(record),
    Cost: "cost_usd" in record && dollars(record.cost_usd) + (record.estimated ? ", estimated" : ""),
    "First output": took(record.first_output_ms),
    "Wait for room": took(record.capacity_wait_ms),
    "Wait for budget": took(record.budget_wait_ms),
    Adjusted: code(record.adjusted?.join(", ")),
    "Request id": code(record.id),
    "Client's id": code(record.client_request_id),
    "Vertex's id": code(record.vertex_response_id),
    Trace: code(record.trace_id),
    Task: code(record.task_id),
  };
  const known = Object.entries(all).filter(([, value]) => value);
  return h("dl.pairs", known.map(([name, value]) => [h("dt", name), h("dd", value)]));
}

function tokens({ input_tokens, output_tokens, cache_read_tokens, reasoning_tokens }) {
  const part = (number, words) => (number ? ` (${count(number)} ${words})` : "");
  const sent = `${count(input_tokens)} in${part(cache_read_tokens, "cached")}`;
  return `${sent}, ${count(output_tokens)} out${part(reasoning_tokens, "reasoning")}`;
}
