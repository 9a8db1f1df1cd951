// Keeps the view that is showing up to date.

import { $, showError } from "./dom.js";

/** However long a refresh takes, the gateway gets this many times as long to rest, up to a minute. */
const REST = 10;
const LONGEST_REST_MS = 60_000;

let current = null;
let pending = null;
let timer = null;

/** A view's `refresh(signal)` may give the seconds until it wants the next. */
export function follow(view) {
  current = view;
  showError($("trouble"), null);
  $("loading").hidden = !view?.refresh;
  refresh();
}

export async function refresh() {
  pending?.abort();
  clearTimeout(timer);
  if (!current?.refresh) return;
  const { signal } = (pending = new AbortController());
  const started = performance.now();
  let seconds = 5;
  let failure = null;
  try {
    seconds = await current.refresh(signal);
  } catch (error) {
    failure = error;
  }
  if (signal.aborted) return;
  showError($("trouble"), failure);
  $("loading").hidden = true;
  const rest = Math.min(REST * (performance.now() - started), LONGEST_REST_MS);
  // A refusal would only be given again, and each one is logged.
  const isRefused = failure?.status < 500 && failure.status !== 429;
  if (seconds && !isRefused) timer = setTimeout(() => document.hidden || refresh(), Math.max(seconds * 1000, rest));
}

document.addEventListener("visibilitychange", () => document.hidden || refresh());
