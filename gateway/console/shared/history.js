// The record of a request that this page has just made.

import { json } from "./api.js";

/** Another worker may have served it, and writes its records once a second. */
const PAUSES_MS = [0, 300, 1000, 1500];

/** Null if the history is off, or does not have it. */
export async function findRecord(headers) {
  const id = headers.get("x-request-id");
  for (const pause of id ? PAUSES_MS : []) {
    await new Promise((resume) => setTimeout(resume, pause));
    try {
      return await json(`v1/requests/${encodeURIComponent(id)}`);
    } catch (error) {
      if (error.code !== "request_not_found") break;
    }
  }
  return null;
}
