// The key, and which view is showing.

import * as chat from "./playground/chat.js";
import * as pictures from "./playground/pictures.js";
import * as speech from "./playground/speech.js";
import * as transcription from "./playground/transcription.js";
import * as video from "./playground/video.js";
import { viewName } from "./shared/address.js";
import { getKey, setKey } from "./shared/api.js";
import { $, badge, fill, showError } from "./shared/dom.js";
import { follow } from "./shared/live.js";
import { connect, session } from "./shared/session.js";
import * as batches from "./views/batches.js";
import * as capacity from "./views/capacity.js";
import * as keys from "./views/keys.js";
import * as requests from "./views/requests.js";
import * as usage from "./views/usage.js";

// A view has `reset()`, for when the key changes. It may have `show()`, and `refresh(signal)` to stay up to date.
const playground = { chat, pictures, speech, transcription, video };
const reports = { usage, requests, capacity, keys };
const views = { ...playground, batches, ...reports };

function navigate() {
  const current = Object.hasOwn(views, viewName()) ? viewName() : "chat";
  const isPlayground = current in playground;
  // With no key, the conversation stays in sight. All else belongs to a key.
  for (const name of Object.keys(views)) $(`${name}-view`).hidden = name !== current || !(session.me || name === "chat");
  for (const link of document.querySelectorAll("nav a")) {
    const isCurrent = link.id === "playground" ? isPlayground : link.hash === `#${current}`;
    link.ariaCurrent = isCurrent ? "page" : null;
  }
  if (isPlayground) $("playground").hash = current;
  $("modes").hidden = !isPlayground;
  $("made-up").hidden = !(session.me?.demo && session.me.operator && current in reports);
  if (session.me) views[current].show?.();
  follow(session.me && views[current]);
}

async function signIn() {
  follow(null);
  try {
    await connect();
    showError($("notice"), null);
  } catch (error) {
    if (error.name === "AbortError") return;
    showError($("notice"), error);
    $("key").focus();
  }
  const { me } = session;
  fill($("who"), me?.demo && badge("demo", "warn"), me?.authenticated && badge(me.name, me.operator ? "accent" : ""));
  for (const view of Object.values(views)) view.reset();
  navigate();
}

$("key").value = getKey();
$("key-form").onsubmit = (event) => {
  event.preventDefault();
  setKey($("key").value);
  signIn();
};
// The second click of a double click would land on whichever button has taken the first one's place.
addEventListener(
  "click",
  (event) => {
    if (event.detail < 2 || !event.target.closest("button")) return;
    event.preventDefault();
    event.stopPropagation();
  },
  { capture: true },
);
addEventListener("hashchange", navigate);
// The link to the view that is showing starts it afresh.
for (const link of document.querySelectorAll("nav a[href^='#']")) {
  link.addEventListener("click", () => link.hash === location.hash && navigate());
}
signIn();
