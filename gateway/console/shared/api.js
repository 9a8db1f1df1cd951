// The gateway's public routes. Paths are relative, so a proxy may serve it under a prefix.

import { duration, plain } from "./words.js";

const KEY = "vertex-gateway.key";

// Session storage ends with the tab.
export const getKey = () => sessionStorage.getItem(KEY) ?? "";
export const setKey = (key) => sessionStorage.setItem(KEY, key.trim());

/** Parameters that are empty are left out. */
export const search = (parameters) => new URLSearchParams(Object.entries(parameters).filter(([, value]) => value));

/** A list gives a field for each of its values. Empty ones are left out. */
export function formOf(fields) {
  const form = new FormData();
  for (const [name, values] of Object.entries(fields)) {
    for (const value of [values].flat().filter(Boolean)) form.append(name, value);
  }
  return form;
}

/** `body` is sent as JSON, unless it is a FormData. An error has the reply's `status`, `code` and `headers`. */
export async function request(path, { query, body, method = body ? "POST" : "GET", headers = {}, signal } = {}) {
  const key = getKey();
  if (/[^ -~]/.test(key)) throw new Error("The API key has a character that no key has. Paste it again.");
  const isJson = body && !(body instanceof FormData);
  const sending = fetch(query ? `${path}?${search(query)}` : path, {
    method,
    signal,
    cache: "no-store",
    body: isJson ? JSON.stringify(body) : body,
    headers: {
      ...(isJson && { "content-type": "application/json" }),
      ...(key && { authorization: `Bearer ${key}` }),
      ...headers,
    },
  });
  const response = await orSay(sending, "The gateway did not answer. Is it still running?");
  if (response.ok) return response;
  throw await refusal(response, key);
}

async function refusal(response, key) {
  const { status, headers } = response;
  const error = [await response.json().catch(() => null)].flat()[0]?.error;
  let message = plain(error?.message ?? `The gateway answered ${status}.`);
  if (status === 401) message = key ? message.split(" Send ")[0] : "This gateway needs an API key. Enter one above.";
  const wait = Number(headers.get("retry-after"));
  if (wait && !/again in/.test(message)) message += ` Try again in ${duration(wait * 1000)}.`;
  return Object.assign(new Error(message), { status, code: error?.code, headers });
}

/** Each browser has words of its own for a failure of the network, and none of them helps. */
async function orSay(promise, message) {
  try {
    return await promise;
  } catch (error) {
    throw error.name === "AbortError" ? error : new Error(message);
  }
}

export const gatewayHeaders = (headers, ...names) => names.map((name) => headers.get(`x-gateway-${name}`));
export const whole = (reading) => orSay(reading, "The connection to the gateway broke before the reply was complete.");
export const json = async (path, options) => whole((await request(path, options)).json());
export const blob = async (path, options) => whole((await request(path, options)).blob());

/** The first items of a list that is paged by `after`, and whether it has more. */
export async function firstItems(path, most, signal, { cursor = "id", pageSize = 100 } = {}) {
  const items = [];
  for (;;) {
    const query = { limit: Math.min(most - items.length, pageSize), after: items.at(-1)?.[cursor] };
    const { data, has_more } = await json(path, { query, signal });
    items.push(...data);
    if (!has_more || !data.length || items.length >= most) return { items, hasMore: has_more };
  }
}

/** The chunks of a chat stream, with null for a keep-alive. It throws at an error, and if the stream is cut short. */
export async function* chunks(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let partial = "";
  for (let read; !(read = await whole(reader.read())).done; ) {
    const lines = read.value.split("\n");
    lines[0] = partial + lines[0];
    partial = lines.pop();
    for (const line of lines.filter(Boolean)) {
      if (line === "data: [DONE]") return;
      const chunk = line.startsWith("data: ") ? JSON.parse(line.slice("data: ".length)) : null;
      if (chunk?.error) throw new Error(plain(chunk.error.message));
      yield chunk;
    }
  }
  throw new Error("The reply was cut off.");
}
