// How a request or an attempt ended, in plain words.

import { badge } from "./dom.js";
import { spelt } from "./words.js";

const ERRORS = {
  budget_held: "Budget all held",
  cancelled: "Cancelled",
  client_disconnected: "Client left",
  context_length_exceeded: "Prompt too long",
  daily_quota: "Daily quota spent",
  first_output_timeout: "Too slow to begin",
  insufficient_quota: "Budget spent",
  internal: "Error at Vertex",
  api_error: "Error at Vertex",
  internal_error: "Error in the gateway",
  invalid_api_key: "Key not valid",
  invalid_argument: "Refused by Vertex",
  invalid_request_error: "Refused by Vertex",
  operator_only: "For operators only",
  other: "Failed",
  overloaded_error: "Vertex overloaded",
  rate_limit_error: "No room at Vertex",
  rate_limit_exceeded: "Over its rate limit",
  resource_exhausted: "No room at Vertex",
  unavailable: "Vertex unavailable",
  upstream_authentication_failed: "Google refused the credentials",
  upstream_disconnected: "Connection broke",
  upstream_error: "Error at Vertex",
  upstream_timeout: "Vertex went silent",
  upstream_unreachable: "Vertex out of reach",
  zero_quota: "No quota",
};
const CLIENT_LEFT = 499;

export const ENDINGS = { length: "Cut at the token limit", content_filter: "Stopped by a content filter" };

export function toneOf({ status }) {
  if (!status || status === CLIENT_LEFT) return "";
  return status < 400 ? "good" : status < 500 ? "warn" : "bad";
}

export function outcome(ended) {
  const { status, error } = ended;
  const words = !status ? "Still running" : status < 400 ? "Answered" : (ERRORS[error] ?? spelt(error ?? "failed"));
  return badge(words, toneOf(ended));
}
