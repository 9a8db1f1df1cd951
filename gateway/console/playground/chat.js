// A conversation through /v1/chat/completions.

import { chunks, request } from "../shared/api.js";
import { $, fill, h } from "../shared/dom.js";
import { keep, recall } from "../shared/kept.js";
import { session } from "../shared/session.js";
import { build, hasModel, offerChatModels } from "./chat-options.js";
import { inspect } from "./inspector.js";
import { Reply } from "./reply.js";

const EXAMPLE = [{ role: "user", content: "Hello" }];
const transcript = $("transcript");
const prompt = $("prompt");

/** Each has what the user `said`, if anything, and the `reply`. */
let turns = (recall("turns") ?? []).map(({ said, reply }) => ({ said, reply: Reply.restore(reply, send) }));
/** The `body` and the `reply` of the last request, until the options or the key change. */
let last = null;
let running = null;

export function reset() {
  offerChatModels();
  last = null;
  removeUnsent();
  inspect(null);
  setRunning(running);
  requestAnimationFrame(() => (transcript.scrollTop = transcript.scrollHeight));
}

export function show() {
  if (!session.me || !hasModel()) return inspect(null);
  const hasNews = prompt.value.trim() || (!running && turns.at(-1)?.reply.hasCalls);
  if (hasNews) return inspect("Next request to Vertex AI", () => build(messages(prompt.value)));
  if (last) return inspect("Last request to Vertex AI", () => last.body, last.reply.record);
  if (!turns.length) return inspect("An example request", () => build(EXAMPLE));
  inspect("The last message, with these options", () => build(messages(turns.at(-1).said, turns.slice(0, -1))));
}

function messages(next, earlier = turns) {
  const user = (content) => (content.trim() ? [{ role: "user", content }] : []);
  return [...earlier.flatMap(({ said, reply }) => [...user(said), ...reply.messages()]), ...user(next)];
}

const elementsOf = ({ said, reply }) => [...(said.trim() ? [h("p.text.user", said)] : []), reply.element];
const joined = (...texts) => texts.filter((text) => text?.trim()).join("\n\n");

function showTurns() {
  const nothing = h("p.empty", "Talk to any chat model, and see what the gateway sends to Vertex AI for you.");
  fill(transcript, turns.length ? turns.map(elementsOf) : nothing);
  for (const { reply } of turns.slice(0, -1)) reply.lock();
}

function removeUnsent() {
  for (const stale of transcript.querySelectorAll(".unsent")) stale.remove();
}

function keepAll() {
  keep("draft", joined(running?.said, prompt.value));
  const kept = (withMedia) => turns.map(({ said, reply }) => ({ said, reply: reply.kept(withMedia) }));
  if (!keep("turns", kept(true))) keep("turns", kept(false));
}

function setRunning(turn) {
  const hadFocus = document.activeElement.matches("#send, #stop, .call input");
  running = turn;
  $("send").hidden = Boolean(running);
  $("send").disabled = !hasModel();
  $("stop").hidden = !running;
  $("send").textContent = turns.at(-1)?.reply.hasCalls ? "Send results" : "Send";
  if (hadFocus) prompt.focus({ preventScroll: true });
}

/** Keeps the end in view, unless the reader has scrolled away from it. */
function following(change) {
  const atEnd = transcript.scrollHeight - transcript.scrollTop - transcript.clientHeight < 40;
  change();
  if (atEnd) transcript.scrollTop = transcript.scrollHeight;
}

async function send() {
  const said = prompt.value;
  const before = turns.at(-1)?.reply;
  if (running || !hasModel() || !(said.trim() || before?.hasCalls)) return;
  const reply = new Reply(send);
  const turn = { said, reply, stopping: new AbortController() };
  const elements = elementsOf(turn);
  removeUnsent();
  transcript.querySelector(".empty")?.remove();
  transcript.append(...elements);
  transcript.scrollTop = transcript.scrollHeight;
  prompt.value = "";
  setRunning(turn);
  before?.lock();
  const failure = await stream(turn);
  if (running !== turn) return; // A new chat has begun.
  following(() => reply.end(failure));
  if (failure) {
    // The turn stays out of the history, and its words go back to be sent again, before any typed since.
    for (const element of elements) element.classList.add("unsent");
    prompt.value = joined(said, prompt.value);
    before?.lock(false);
  } else {
    turns.push(turn);
  }
  setRunning(null);
  keepAll();
  show();
}

/** Gives the failure, if there is one. */
async function stream({ said, reply, stopping: { signal } }) {
  try {
    last = { body: build(messages(said)), reply };
    show();
    const response = await request("v1/chat/completions", { body: last.body, signal });
    reply.headers = response.headers;
    for await (const chunk of chunks(response)) following(() => reply.add(chunk));
  } catch (error) {
    reply.headers = error.headers ?? reply.headers;
    return signal.aborted ? new Error("You stopped this reply.") : error;
  }
}

$("composer").onsubmit = (event) => {
  event.preventDefault();
  send();
};
prompt.onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  send();
};
$("options").addEventListener("input", () => (last = null));
$("chat-view").oninput = show;
$("stop").onclick = () => running?.stopping.abort();
$("clear").onclick = () => {
  running?.stopping.abort();
  [turns, last] = [[], null];
  showTurns();
  setRunning(null);
  keepAll();
  show();
};
// A phone may discard a tab that is out of sight, with no `pagehide`.
document.addEventListener("visibilitychange", keepAll);
addEventListener("pagehide", keepAll);

prompt.value = recall("draft") ?? "";
showTurns();
